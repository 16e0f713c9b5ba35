"""`nightowl keys`"""

import textwrap
from typing import Annotated

import typer

from harness.cli.options import SETUP_PANEL, HomeOption, JsonOption, MatrixOption
from harness.cli.output import print_json, say
from nightowl_base.errors import InputError

_WIDTH = 74


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SETUP_PANEL, epilog="Example: nightowl keys throughput")(keys)


def keys(
    topic: Annotated[
        str | None,
        typer.Argument(
            metavar="[TOPIC]",
            help="A part of the matrix, such as lane, check or ci, or a kind of check.",
            show_default="list the topics",
        ),
    ] = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Explain the keys that a matrix can have, with their defaults."""
    from harness.checks import KINDS
    from harness.matrix.key_reference import key_topics

    topics = key_topics()
    if topic is not None and topic not in topics:
        raise InputError(f'there is no topic "{topic}"; choose one of {", ".join(topics)}')
    if as_json:
        print_json({topic: topics[topic]} if topic else topics)
    elif topic is None:
        say(f"Parts of a matrix: {', '.join(name for name in topics if name not in KINDS)}")
        say(f"Kinds of check: {', '.join(KINDS)}")
        say("For the keys of one, run `nightowl keys TOPIC`.")
    else:
        for group in topics[topic]:
            say(f"{group.title}:" + ("" if group.keys else " it has no keys of its own."))
            for each in group.keys:
                default = f"  [default: {each.default}]" if each.default else ""
                say(f"  {each.key}{'  [required]' if each.required else default}")
                say(textwrap.indent(textwrap.fill(each.meaning, _WIDTH), " " * 6))
