"""The options of the commands that judge the history."""

from pathlib import Path
from typing import Annotated

import typer

BranchOption = Annotated[
    str | None,
    typer.Option(
        "--branch",
        metavar="NAME",
        help="The tracked branch.",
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
