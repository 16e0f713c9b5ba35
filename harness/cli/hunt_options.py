"""The options that hunts share."""

from pathlib import Path
from typing import Annotated

import typer

TargetArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="CHECK | TRACE | -- COMMAND...",
        help="A check of the matrix, a trace's path, or any command.",
        show_default=False,
    ),
]
NameOption = Annotated[
    str | None,
    typer.Option("--name", help="The check name to record a command under.", show_default=False),
]
WorkersOption = Annotated[
    int, typer.Option("-j", "--jobs", min=1, max=256, help="Attempts at a time.")
]
TimeoutOption = Annotated[
    str | None,
    typer.Option(
        "--timeout",
        metavar="TIME",
        help="An attempt that takes longer has failed: 90, 10m or 2h.",
        show_default="the check's, or 1h",
    ),
]
MaxTimeOption = Annotated[
    str | None,
    typer.Option("--max-time", metavar="TIME", help="Begin no run after this long: 90, 10m or 2h."),
]
MaxRunsOption = Annotated[
    int | None, typer.Option("--max-runs", metavar="N", min=1, help="The budget, in runs.")
]
WarmOption = Annotated[
    bool, typer.Option("--warm", help="Keep the engine between attempts; hides start-up faults.")
]
SignatureOption = Annotated[
    str | None,
    typer.Option(
        "--signature",
        metavar="FAULT",
        help="The fault to chase: a signature, a failure kind, or `any`.",
        show_default="the recorded failure, or what shows up",
    ),
]
FreshOption = Annotated[
    bool,
    typer.Option("--fresh", help="Do not resume, and try again the builds that failed before."),
]
RepoOption = Annotated[
    Path | None,
    typer.Option(
        "--repo",
        metavar="DIR",
        help="The git repository. It is only read.",
        show_default="$NIGHTOWL_REPO, the matrix's, or this one",
    ),
]
BuildOption = Annotated[
    str | None,
    typer.Option("--build", metavar="CMD", help="A shell command that builds a checkout."),
]
BuildFromOption = Annotated[
    str | None,
    typer.Option(
        "--build-from",
        metavar="SOURCE",
        help="vLLM for each commit: `wheel`, `python` (its files over the installed engine), "
        "`release` (the ends are then versions), or "
        "an image's name with {commit} in it.",
        show_default="python",
    ),
]
UrlOption = Annotated[
    str | None,
    typer.Option(
        "--url",
        help="The root of a running server. Its key, if any, goes in NIGHTOWL_API_KEY.",
        show_default="start one",
    ),
]
ServerArgsOption = Annotated[
    str,
    typer.Option("--server-args", metavar="TEXT", help="Server options that replace the trace's."),
]


MetricOption = Annotated[
    str | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="Follow a number: a check's metric, `seconds`, or a command's line NAME=NUMBER.",
    ),
]
