"""`nightowl diagnose`: say which fault a log shows."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import HUNT_PANEL, JsonOption
from harness.cli.output import print_json, say
from nightowl_base.errors import InputError

if TYPE_CHECKING:
    from flaky_tracker.records import Diagnosis


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=HUNT_PANEL)(diagnose)


def diagnose(
    log: Annotated[
        str, typer.Argument(metavar="LOG", help="A log, plain or gzipped; - is standard input.")
    ],
    rules: Annotated[
        list[Path] | None,
        typer.Option(
            "--rules", metavar="FILE", help="Your own rules, tried before those of $NIGHTOWL_RULES."
        ),
    ] = None,
    as_json: JsonOption = False,
    home: Annotated[Path | None, typer.Option("--home", hidden=True)] = None,
    matrix: Annotated[Path | None, typer.Option("--matrix", hidden=True)] = None,
) -> None:
    """Say which fault a log shows, and which line proves it.

    It gives the fault's kind, and its signature: an id that stays the same across hosts and runs.
    It exits 0 whatever it finds, and 2 if the log or a rules file cannot be read.

    Example: kubectl logs my-pod | nightowl diagnose -
    """
    from flaky_tracker.diagnosis import diagnose_file, diagnose_stream
    from flaky_tracker.diagnosis.showing import diagnosis_as_json, masked
    from nightowl_base.secrets import Masker

    if log != "-":
        name, found = log, diagnose_file(Path(log), rules=rules or ())
    elif sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped to standard input; pipe a log in, or name a file")
    else:
        name = "standard input"
        found = diagnose_stream(sys.stdin.buffer, name, rules=rules or ())
    if as_json:
        print_json(diagnosis_as_json(found))
    elif found:
        _explain(masked(found, Masker(os.environ)), name)
    else:
        say(f"none: {name} shows no failure.")


def _explain(found: "Diagnosis", name: str) -> None:
    say(f"{found.kind}: {found.title}")
    caveat = " (a symptom: other faults can look the same)" if found.symptom else ""
    say(f"Signature {found.signature}{caveat}, from line {found.line} of {name}:\n")
    lines = list(enumerate(found.excerpt.split("\n"), found.excerpt_start or 1))
    width = len(str(lines[-1][0]))
    for number, text in lines:
        say(f"{'>' if number == found.line else ' '} {number:{width}} | {text}".rstrip())
    say(f"\n{_next_step(found)}")


def _next_step(found: "Diagnosis") -> str:
    from flaky_tracker.records import INFRA_KINDS

    if found.kind in INFRA_KINDS:
        return "The surroundings are at fault, so this counts as infra. Mend them and run again."
    if found.kind == "unknown":
        return "The log states no cause that a rule knows. If it has one, add a rule: --rules FILE."
    if found.kind == "build_error":
        return "The build failed, so no test has run on it. Mend it and run again."
    if found.kind == "illegal_memory_access" and not found.kernel:
        return (
            "The stack shows where it was noticed. For the kernel, see `nightowl isolate --help`."
        )
    return "To measure how often it happens, see `nightowl repro --help`."
