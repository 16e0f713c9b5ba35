"""`nightowl quarantine`: known faults that do not turn the night red."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.history_options import BranchOption, OrderRepoOption
from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption, MatrixOption
from harness.cli.output import print_json, say
from nightowl_base.errors import InputError
from nightowl_base.streams import tell

if TYPE_CHECKING:
    from flaky_tracker.quarantine import Quarantine
    from flaky_tracker.quarantine.proposals import FaultHistory

CheckArgument = Annotated[str, typer.Argument(metavar="CHECK", help="The check.")]
EntryLane = Annotated[
    str | None, typer.Option("--lane", help="The lane, if the check has several.")
]
EntrySignature = Annotated[
    str | None,
    typer.Option(
        "--signature",
        metavar="ID",
        help="The fault's id in `nightowl status`, if the check has several.",
    ),
]


def register(app: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True)(overview)
    group.command("list")(list_entries)
    for command in (propose, add, remove):
        group.command()(command)
    app.add_typer(group, name="quarantine", rich_help_panel=HISTORY_PANEL)


def overview(
    context: typer.Context,
    branch: BranchOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: MatrixOption = None,
) -> None:
    """Keep a known fault from turning the night red, until a date and up to a rate.

    Entries live in quarantine.yaml, beside the matrix.

    Example: nightowl quarantine propose
    """
    if context.invoked_subcommand is None:
        list_entries(branch, as_json, home, matrix)
    elif branch or as_json or home or matrix:
        raise InputError(f"put the options after `{context.invoked_subcommand}`")


def list_entries(
    branch: BranchOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: MatrixOption = None,
) -> None:
    """Say whether each entry still covers its fault.

    Example: nightowl quarantine list
    """
    from flaky_tracker.records import now

    with _opened(matrix, home, branch) as (quarantine, evidence):
        standings = [evidence.standing(entry, now().date()) for entry in quarantine.entries]
        unrun = [entry for entry in quarantine.entries if not len(evidence.seen(*entry.key))]
    for entry in unrun:
        tell(f'warning: {quarantine.path}: "{entry.check}" has no attempts on "{entry.lane}"')
    entries = [
        {**found.entry.model_dump(), "standing": found.standing, "sentence": found.sentence}
        for found in standings
    ]
    lines = [found.sentence for found in standings] or [
        f"Nothing is quarantined in {quarantine.path}. Try `nightowl quarantine propose`."
    ]
    _answer(as_json, {"file": quarantine.path, "entries": entries}, lines)


def propose(
    write: Annotated[bool, typer.Option("--write", help="Make the changes in the file.")] = False,
    branch: BranchOption = None,
    repo: OrderRepoOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: MatrixOption = None,
) -> None:
    """Suggest entries for steady flakes, and the removal of those whose fault is gone.

    Example: nightowl quarantine propose --write
    """
    from flaky_tracker.quarantine import proposals
    from flaky_tracker.quarantine.entries import save_quarantine
    from flaky_tracker.states.survey import survey

    with _opened(matrix, home, branch) as (quarantine, evidence):
        history = survey(evidence.store, branch=branch, repo=repo, recent=0)
        found = proposals.propose(quarantine, history, evidence)
    lines = [proposal.sentence for proposal in found] or ["Nothing to add or to remove."]
    if found and write:
        removed = [proposal.entry for proposal in found if proposal.action == "remove"]
        added = [proposal.entry for proposal in found if proposal.action == "add"]
        save_quarantine(quarantine, [e for e in quarantine.entries if e not in removed] + added)
        lines.append(f"Changed {quarantine.path}; review it and commit it.")
    elif found:
        lines.append(f"Make these changes in {quarantine.path} with --write.")
    listed = [{"action": p.action, **p.entry.model_dump(), "sentence": p.sentence} for p in found]
    result = {"file": quarantine.path, "proposals": listed, "written": bool(found and write)}
    _answer(as_json, result, lines)


def add(
    check: CheckArgument,
    reason: Annotated[
        str, typer.Option("--reason", help="Why it is quarantined. Link the fault's ticket here.")
    ],
    lane: EntryLane = None,
    signature: EntrySignature = None,
    days: Annotated[
        int | None,
        typer.Option(
            "--days", min=0, max=3650, help="How many days the entry lasts.", show_default="30"
        ),
    ] = None,
    branch: BranchOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: MatrixOption = None,
) -> None:
    """Quarantine a fault at the rate that it has now, or renew its entry.

    Example: nightowl quarantine add gsm8k-qwen1.5-moe --lane l4 --reason "Marlin kernel race"
    """
    from flaky_tracker.quarantine.editing import new_entry
    from flaky_tracker.quarantine.entries import entry_text, save_quarantine
    from flaky_tracker.states.survey import survey

    with _opened(matrix, home, branch) as (quarantine, evidence):
        history = survey(evidence.store, branch=branch, recent=0)
        entry = new_entry((check, lane, signature), reason, days, history, evidence)
    save_quarantine(quarantine, [*(e for e in quarantine.entries if e.key != entry.key), entry])
    lines = [entry_text(entry).rstrip(), f"Added to {quarantine.path}; review it and commit it."]
    _answer(as_json, {"file": quarantine.path, "entry": entry.model_dump()}, lines)


def remove(
    check: CheckArgument,
    lane: EntryLane = None,
    signature: EntrySignature = None,
    as_json: JsonOption = False,
    home: Annotated[Path | None, typer.Option("--home", hidden=True)] = None,
    matrix: MatrixOption = None,
) -> None:
    """Take an entry out of the file.

    Example: nightowl quarantine remove gsm8k-qwen1.5-moe --lane l4
    """
    from flaky_tracker.quarantine.editing import choose_key
    from flaky_tracker.quarantine.entries import load_quarantine, quarantine_path, save_quarantine
    from harness.matrix import matrix_path

    quarantine = load_quarantine(quarantine_path(matrix_path(matrix)))
    entries = {entry.key: entry for entry in quarantine.entries}
    key = choose_key(list(entries), (check, lane, signature), f"entry in {quarantine.path}")
    removed = entries.pop(key)
    save_quarantine(quarantine, list(entries.values()))
    lines = [f"Removed {key[2]} in {key[0]} on {key[1]} from {quarantine.path}."]
    _answer(as_json, {"file": quarantine.path, "entry": removed.model_dump()}, lines)


@contextmanager
def _opened(
    matrix: Path | None, home: Path | None, branch: str | None
) -> Iterator[tuple["Quarantine", "FaultHistory"]]:
    from flaky_tracker.home import Home
    from flaky_tracker.quarantine import load_quarantine, quarantine_path
    from flaky_tracker.quarantine.proposals import FaultHistory
    from flaky_tracker.store import open_store
    from harness.matrix import matrix_path

    quarantine = load_quarantine(quarantine_path(matrix_path(matrix)))
    with open_store(Home.locate(home)) as store:
        yield quarantine, FaultHistory(store, branch)
    for problem in store.problems:
        tell(f"warning: {problem}")


def _answer(as_json: bool, result: object, lines: list[str]) -> None:
    if as_json:
        print_json(result)
    else:
        say("\n".join(lines))
