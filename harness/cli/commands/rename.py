"""`nightowl rename`: let a renamed check keep its history."""

from typing import Annotated

import typer

from harness.cli.history_options import HiddenMatrixOption
from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption
from harness.cli.output import print_json, say
from nightowl_base.errors import InputError, suggestion
from nightowl_base.streams import tell


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=HISTORY_PANEL)(rename)


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The name that the history has.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The name that the check has now.")],
    undo: Annotated[bool, typer.Option("--undo", help="Take this rename back.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: HiddenMatrixOption = None,
) -> None:
    """Count a check's attempts under its new name. No attempt is rewritten.

    Example: nightowl rename gsm8k-moe gsm8k-qwen1.5-moe
    """
    from flaky_tracker.home import Home
    from flaky_tracker.renames import load_renames, record_rename, undo_rename
    from flaky_tracker.store import open_store

    located = Home.locate(home)
    if undo:
        undo_rename(located, old, new)
        sentence = f"{old} has a history of its own again."
    else:
        with open_store(located) as store:
            known = {series.check for series in store.columns().words.series}
        for problem in store.problems:
            tell(f"warning: {problem}")
        known |= set(load_renames(located).new_names.values())
        if old not in known:
            raise InputError(f'no attempt has the check "{old}"{suggestion(old, known)}')
        record_rename(located, old, new)
        sentence = f"The attempts of {old} now count as those of {new}."
    if as_json:
        print_json({"old": old, "new": new, "undone": undo})
    else:
        say(sentence)
