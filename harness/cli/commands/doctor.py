"""`nightowl doctor`: this host's hardware, its lane, and what is missing."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import SETUP_PANEL, EngineOption, JsonOption, MatrixOption
from harness.cli.output import print_json, say
from nightowl_base.wording import counted

if TYPE_CHECKING:
    from harness.matrix.checkup import Checkup
    from harness.matrix.source_check import SourceCheckup


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SETUP_PANEL)(doctor)


def doctor(
    engine: EngineOption = None,
    as_json: JsonOption = False,
    matrix: MatrixOption = None,
    home: Annotated[Path | None, typer.Option("--home", hidden=True)] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Name whatever the matrix relies on and this source tree of vLLM lacks, such as "
            "an option or a test.",
        ),
    ] = None,
) -> None:
    """Show this host's hardware, which lane it matches and why, and what is missing.

    Example: nightowl doctor --matrix ci/matrix.yaml
    """
    from harness.matrix.checkup import examine
    from harness.matrix.load import DEFAULT_PATH, load_matrix_if_any, matrix_path
    from harness.matrix.source_check import check_source

    has_matrix = matrix is not None or matrix_path(None) != DEFAULT_PATH or DEFAULT_PATH.exists()
    loaded = load_matrix_if_any(matrix)
    fit = check_source(loaded, source.expanduser()) if source else None
    lanes = loaded.lanes if has_matrix else {}
    checkup = replace(examine(lanes, engine or os.environ.get("NIGHTOWL_ENGINE")), source=fit)
    if as_json:
        print_json(checkup)
    elif fit:
        _print_source(fit)
    else:
        _print(checkup)


def _print(checkup: "Checkup") -> None:
    facts = [(name.replace("_", " "), value) for name, value in checkup.facts.items()]
    _section("Host", [("name", checkup.host), ("platform", checkup.platform), *facts])
    _section("Probes", [(result.probe, result.detail) for result in checkup.probes])
    _section("GPUs", [(row.device.id, str(row.device), row.state) for row in checkup.gpus])
    lanes = [(row.name, "yes" if row.matches else "no", row.reason) for row in checkup.lanes]
    _section("Lanes", lanes or [("There is no ci/matrix.yaml here; `nightowl init` writes one.",)])
    _section("Warnings", [(warning,) for warning in checkup.warnings])
    say(checkup.verdict)
    if checkup.lane_to_add:
        say(f"To use the GPU, add this under `lanes` in the matrix:\n\n  {checkup.lane_to_add}")


def _print_source(fit: "SourceCheckup") -> None:
    pythons = [("Python", fit.pythons), ("Python of ROCm's wheels", fit.rocm_python)]
    _section("Source", [("folder", str(fit.folder)), *((k, v) for k, v in pythons if v)])
    _section("Mismatches", [(mismatch.kind, str(mismatch)) for mismatch in fit.mismatches])
    found = f"{len(fit.mismatches) or 'no'} mismatch{'' if len(fit.mismatches) == 1 else 'es'}"
    say(f"Found {found} between this source, Nightowl and {counted(fit.checks, 'check')} of vLLM.")


def _section(title: str, rows: Sequence[Sequence[str]]) -> None:
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say(title)
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        say(f"  {'  '.join(cells)}".rstrip())
    say()
