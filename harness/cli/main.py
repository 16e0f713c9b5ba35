"""The entry point: gathers the commands, and turns errors and signals into exit statuses."""

import errno
import gc
import importlib
import inspect
import io
import os
import pkgutil
import signal
import sys
from itertools import takewhile
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup
from typer.main import get_command_name
from typer.models import CommandInfo

from harness.cli import commands
from harness.cli.options import PANELS
from harness.cli.output import print_json, say
from harness.process.signals import on_ending_signals
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit, exit_for_error
from nightowl_base.secrets import without_credentials
from nightowl_base.streams import tell
from nightowl_base.wording import printable


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"nightowl {version('nightowl')}")
        raise typer.Exit


class _CommandList(TyperGroup):
    """Lists commands under their headings, and cuts no summary short."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {name: [] for name in PANELS}
        for name, command in self.commands.items():
            if not command.hidden:
                heading = getattr(command, "rich_help_panel", None) or "Commands"
                summary = (command.help or "").partition("\n\n")[0]
                sections.setdefault(heading, []).append((name, summary))
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def build_app(command: str | None = None) -> typer.Typer:
    """With that one command if there is such a one, since each costs start-up time; else all."""
    app = typer.Typer(
        name="nightowl",
        cls=_CommandList,
        context_settings={"max_content_width": 100},
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # drawing help in boxes doubles its time
    )

    @app.callback()
    def nightowl(
        version: Annotated[
            bool,
            typer.Option(
                "--version", callback=_show_version, is_eager=True, help="Show the version."
            ),
        ] = False,
    ) -> None:
        """Find crashes, wrong answers and slowdowns in LLM inference engines, and their causes.

        The matrix (ci/matrix.yaml) lists the checks, and the lanes that run them. A lane is a kind
        of hardware, such as l4 or cpu, and an attempt is one execution of a check. A hunt repeats a
        check to answer a question about a failure.

        To begin: nightowl init && nightowl run
        """

    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [name for name in names if name.removesuffix("_") == command] or names:
        importlib.import_module(f"{commands.__name__}.{name}").register(app)
    for group in app.registered_groups:
        group.cls = _CommandList
    if command == "--help":
        for info in app.registered_commands:
            _drop_options(info)
    return app


def _drop_options(info: CommandInfo) -> None:
    """The list of commands shows none of their options, which are most of its cost."""
    if info.callback:
        info.name = info.name or get_command_name(info.callback.__name__)
        info.help = info.help or inspect.getdoc(info.callback)
        info.callback = lambda: None


def _fail(message: str, status: Exit) -> NoReturn:
    tell(f"error: {message}")
    if "--json" in takewhile(lambda argument: argument != "--", sys.argv):
        print_json({"error": printable(without_credentials(message))})
    sys.exit(status)


def main() -> None:
    # Imports and surveys make many objects and few cycles. At Python's default of 700, looking for
    # cycles takes a quarter of a large `status`.
    gc.set_threshold(50_000)
    # A cancelled CI job or a closed terminal cleans up and saves, as Ctrl-C does.
    on_ending_signals(signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)()
    except (InputError, InfraError) as error:
        _fail(str(error), exit_for_error(error))
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except UnicodeEncodeError as error:
        _fail(f"{error.object[:80]!r} is not valid UTF-8", Exit.BAD_INPUT)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            place = f" at {error.filename}" if error.filename else ""
            _fail(f"the disk is full{place}; free some space and run again", Exit.INCOMPLETE)
        if error.filename is None or error.errno is None:
            raise
        _fail(f"{error.filename}: {os.strerror(error.errno)}", Exit.BAD_INPUT)
