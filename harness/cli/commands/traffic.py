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
        typer.Option(
            help="Keep starting new rounds of requests for this long.",
            show_default="play each round once",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(help="The same seed sends the same requests.", show_default="a new one"),
    ] = None,
    server_args: Annotated[
        str, typer.Option(metavar="TEXT", help="More options for the server, such as '-tp 4'.")
    ] = "",
    expect: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIGNATURE",
            help="A known fault, by its id. It is shown, but does not fail the run. Repeatable.",
        ),
    ] = None,
    risky: Annotated[
        bool,
        typer.Option(
            "--risky", help="With --url, also send the requests that have killed engines."
        ),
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
    """Send a server many kinds of request at once, and check each answer.

    The answers are held to rules that any correct engine keeps with any model, such as: a stream
    equals the whole answer. So no reference run is needed.
    """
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
