"""The options of the commands that judge the history."""

from pathlib import Path
from typing import Annotated

import typer

from nightowl_base.errors import InputError

BranchOption = Annotated[
    str | None,
    typer.Option(
        "--branch",
        metavar="NAME",
        help="The branch whose history is judged.",
        show_default="$NIGHTOWL_BRANCH, or main and master",
    ),
]
OrderRepoOption = Annotated[
    Path | None,
    typer.Option(
        "--repo",
        metavar="DIR",
        help="The engine's git repository, to order commits by.",
        show_default="$NIGHTOWL_REPO, or by time",
    ),
]
HiddenMatrixOption = Annotated[Path | None, typer.Option("--matrix", hidden=True)]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Show what would be posted, and post nothing.")
]


def queue_lanes(pairs: list[str]) -> dict[str, str]:
    lanes = {}
    for pair in pairs:
        queue, _, lane = (part.strip() for part in pair.partition("="))
        if not queue or not lane:
            raise InputError(f'--queue "{pair}" is not QUEUE=LANE, as gpu_1_queue=l4')
        lanes[queue] = lane
    return lanes
