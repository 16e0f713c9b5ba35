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
        help="Where bundles and the index live.",
        show_default="$NIGHTOWL_HOME, or ./.nightowl",
    ),
]
MatrixOption = Annotated[
    Path | None,
    typer.Option("--matrix", metavar="FILE", help="The matrix.", show_default="ci/matrix.yaml"),
]
LaneOption = Annotated[
    str | None, typer.Option("--lane", help="The lane to run as.", show_default="this host's")
]
CommitOption = Annotated[
    str | None,
    typer.Option(
        "--commit", metavar="SHA", help="The commit to record.", show_default="the engine's own"
    ),
]
EngineOption = Annotated[
    str | None,
    typer.Option(
        "--engine",
        metavar="PATH",
        help="Your own vLLM: a Python that has it, or a `vllm` program.",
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
    Place, typer.Option("--on", case_sensitive=False, help="On this host, or as Slurm jobs.")
]
JobsOption = Annotated[
    int | None,
    typer.Option(
        "-j",
        "--jobs",
        min=1,
        max=256,
        help="Attempts at a time.",
        show_default="1; on Slurm, the lane's max_jobs",
    ),
]

# The panels of `nightowl --help`.
RUN_PANEL = "Run"
HUNT_PANEL = "Hunt"
HISTORY_PANEL = "History"
SETUP_PANEL = "Set up"
PANELS = (RUN_PANEL, HUNT_PANEL, HISTORY_PANEL, SETUP_PANEL)
