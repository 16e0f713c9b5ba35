"""`nightowl eval`"""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import (
    RUN_PANEL,
    CommitOption,
    EngineOption,
    HomeOption,
    JsonOption,
    JunitOption,
    LaneOption,
    MatrixOption,
)
from harness.cli.output import finish
from nightowl_base.exits import Exit


def register(app: typer.Typer) -> None:
    example = "Example: nightowl eval configs/small.yaml --url http://127.0.0.1:8000"
    app.command("eval", rich_help_panel=RUN_PANEL, epilog=example)(evaluate)


def evaluate(
    config: Annotated[
        Path,
        typer.Argument(
            metavar="CONFIG", help="One of vLLM's GSM8K or lm-eval configs, or a list of them."
        ),
    ],
    url: Annotated[
        str | None,
        typer.Option(
            help="The root of a running server. Its key, if any, goes in NIGHTOWL_API_KEY.",
            show_default="start one",
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The check's name in the history.", show_default="the file's")
    ] = None,
    server_args: Annotated[
        str, typer.Option(metavar="TEXT", help="More options for the server, such as '-tp 4'.")
    ] = "",
    lane: LaneOption = None,
    engine: EngineOption = None,
    commit: CommitOption = None,
    junit: JunitOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure accuracy with one of vLLM's GSM8K or lm-eval configs. It needs no matrix."""
    from harness.cli.verdicts import announce
    from harness.run.evaluation import order_evaluation, run_in_turn
    from harness.run.order import RunOptions
    from harness.run.session import carry_out

    options = RunOptions(home, lane, engine, commit, purpose="eval")
    verdict = carry_out(
        order_evaluation(config, url, name, server_args, matrix, options), run_in_turn
    )
    announce(verdict, as_json=as_json, junit=junit)
    finish(Exit(verdict.exit_status))
