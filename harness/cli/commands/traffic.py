"""`nightowl traffic`"""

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
from nightowl_base.calls import TrafficCall
from nightowl_base.exits import Exit


def register(app: typer.Typer) -> None:
    example = "Example: nightowl traffic --url http://127.0.0.1:8000"
    app.command(rich_help_panel=RUN_PANEL, epilog=example)(traffic)


def traffic(
    model: Annotated[
        str | None,
        typer.Argument(metavar="[MODEL]", help="The model to serve.", show_default="the server's"),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            help="The root of a running server. Its key, if any, goes in NIGHTOWL_API_KEY.",
            show_default="start one",
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(help="Begin new rounds for this long.", show_default="one of each kind"),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="The traffic's seed.", show_default="a new one")
    ] = None,
    server_args: Annotated[
        str, typer.Option(metavar="TEXT", help="More options for the server, such as '-tp 4'.")
    ] = "",
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="SIGNATURE", help="A known fault, which fails nothing. Repeatable."),
    ] = None,
    risky: Annotated[
        bool, typer.Option("--risky", help="Send --url the requests that have killed engines, too.")
    ] = False,
    name: Annotated[str, typer.Option(help="The check's name in the history.")] = "traffic",
    lane: LaneOption = None,
    engine: EngineOption = None,
    commit: CommitOption = None,
    junit: JunitOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a server mixed traffic, and judge each answer by rules that need no baseline."""
    from harness.cli.verdicts import announce
    from harness.run.traffic import run_traffic

    call = TrafficCall(
        model,
        url=url,
        seconds=seconds,
        seed=seed,
        server_args=server_args,
        expect=expect or (),
        risky=risky,
        name=name,
        commit=commit,
        lane=lane,
        engine=engine,
        matrix=matrix,
        home=home,
    )
    verdict = run_traffic(call)
    announce(verdict, as_json=as_json, junit=junit)
    finish(Exit(verdict.exit_status))
