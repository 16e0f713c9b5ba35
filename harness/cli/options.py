"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON object on standard output, and nothing else.")
]
HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home",
        metavar="DIR",
        help="The folder that keeps all results and logs.",
        show_default="$NIGHTOWL_HOME, or ./.nightowl",
    ),
]
MatrixOption = Annotated[
    Path | None,
    typer.Option(
        "--matrix",
        metavar="FILE",
        help="The file that lists the lanes and the checks.",
        show_default="ci/matrix.yaml",
    ),
]
LaneOption = Annotated[
    str | None,
    typer.Option(
        "--lane",
        help="The lane (kind of hardware in the matrix) whose checks and settings apply.",
        show_default="the one that this host matches",
    ),
]
CommitOption = Annotated[
    str | None,
    typer.Option(
        "--commit",
        metavar="SHA",
        help="The engine's commit, as it is recorded. Nothing is checked out.",
        show_default="the engine's own",
    ),
]
EngineOption = Annotated[
    str | None,
    typer.Option(
        "--engine",
        metavar="PATH",
        help="Your own vLLM: a Python that has it, that Python's environment, or a `vllm` program.",
        show_default="$NIGHTOWL_ENGINE, or the matrix's",
    ),
]
JunitOption = Annotated[
    Path | None,
    typer.Option("--junit", metavar="FILE", dir_okay=False, help="Also write JUnit XML there."),
]


class Place(StrEnum):
    LOCAL = "local"
    SLURM = "slurm"


OnOption = Annotated[
    Place,
    typer.Option(
        "--on", case_sensitive=False, help="Run the attempts on this host, or as Slurm jobs."
    ),
]
JobsOption = Annotated[
    int | None,
    typer.Option(
        "-j",
        "--jobs",
        min=1,
        max=256,
        help="How many attempts run at a time, each on its own devices.",
        show_default="1; on Slurm, the lane's max_jobs",
    ),
]

# The panels of `nightowl --help`.
RUN_PANEL = "Run"
HUNT_PANEL = "Hunt"
HISTORY_PANEL = "History"
SETUP_PANEL = "Set up"
PANELS = (RUN_PANEL, HUNT_PANEL, HISTORY_PANEL, SETUP_PANEL)
