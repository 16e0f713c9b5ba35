"""The options that hunts share."""

from pathlib import Path
from typing import Annotated

import typer

TargetArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="CHECK | TRACE | -- COMMAND...",
        help="What to run: a check of the matrix, a trace (a failure's saved requests), or any "
        "command after `--`.",
        show_default=False,
    ),
]
NameOption = Annotated[
    str | None,
    typer.Option(
        "--name",
        help="The check name to record a command under; by default, its command line. An imported "
        "test's name continues that test's history.",
        show_default=False,
    ),
]
WorkersOption = Annotated[
    int,
    typer.Option(
        "-j",
        "--jobs",
        min=1,
        max=256,
        help="How many attempts run at a time, each on its own devices.",
    ),
]
TimeoutOption = Annotated[
    str | None,
    typer.Option(
        "--timeout",
        metavar="TIME",
        help="Count an attempt as failed if it takes longer than this, such as 90, 10m or 2h.",
        show_default="the check's, or 1h",
    ),
]
MaxTimeOption = Annotated[
    str | None,
    typer.Option(
        "--max-time",
        metavar="TIME",
        help="Start no more runs after this long, such as 90, 10m or 2h.",
    ),
]
MaxRunsOption = Annotated[
    int | None,
    typer.Option(
        "--max-runs",
        metavar="N",
        min=1,
        help="The most runs to make, judged or not. The default is 2,000 for bisect, 1,000 for "
        "shrink, 600 for verify, and 150 a switch for isolate.",
    ),
]
WarmOption = Annotated[
    bool,
    typer.Option(
        "--warm",
        help="Keep the engine running between attempts at one commit. That is quicker, but hides "
        "faults of start-up.",
    ),
]
SignatureOption = Annotated[
    str | None,
    typer.Option(
        "--signature",
        metavar="FAULT",
        help="Count only this fault: its signature (the id that `status` and `diagnose` show), a "
        "failure kind such as segfault, or `any`.",
        show_default="the recorded failure, or what shows up",
    ),
]
FreshOption = Annotated[
    bool,
    typer.Option(
        "--fresh", help="Start over instead of resuming, and retry the builds that failed before."
    ),
]
RepoOption = Annotated[
    Path | None,
    typer.Option(
        "--repo",
        metavar="DIR",
        help="The git repository. It is only read.",
        show_default="$NIGHTOWL_REPO, else the matrix's hunt.repo, else this folder",
    ),
]
BuildOption = Annotated[
    str | None,
    typer.Option(
        "--build",
        metavar="CMD",
        help="A shell command that builds a commit, run in that commit's checkout.",
    ),
]
BuildFromOption = Annotated[
    str | None,
    typer.Option(
        "--build-from",
        metavar="SOURCE",
        help="Where each commit's vLLM comes from: `python` (the commit's Python files over the "
        "installed engine), `wheel` (vLLM's own), `release` (the two ends are then "
        "versions), or a container image's name with {commit} in it.",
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
        help="Follow a number instead of failures: a check's metric, `seconds`, or what a command "
        "prints as NAME=NUMBER.",
    ),
]
