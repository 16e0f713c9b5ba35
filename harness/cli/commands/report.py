"""`nightowl report`: the dashboard, and the same verdict as Markdown, as JSON and by webhook."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.history_options import BranchOption, OrderRepoOption
from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption, MatrixOption
from harness.cli.output import finish, print_json, say
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit, exit_for
from nightowl_base.streams import tell


def register(app: typer.Typer) -> None:
    example = "Example: nightowl report --out site --check"
    app.command(rich_help_panel=HISTORY_PANEL, epilog=example)(report)


def report(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write it.", show_default="HOME/report"),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Exit by the night's verdict: 0 passed, 1 failed, 3 incomplete."
        ),
    ] = False,
    run_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The night to judge.", show_default="the latest"),
    ] = None,
    lanes: Annotated[
        list[str] | None,
        typer.Option(
            "--expect-lane",
            metavar="LANE",
            help="A lane that was due. Repeatable.",
            show_default="those that usually report",
        ),
    ] = None,
    title: Annotated[str, typer.Option(metavar="TEXT", help="The site's name.")] = "Nightowl",
    site_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where DIR will be served, to link to it.")
    ] = None,
    notify: Annotated[
        bool, typer.Option("--notify", help="Post changes of state to $NIGHTOWL_WEBHOOK_URL.")
    ] = False,
    branch: BranchOption = None,
    repo: OrderRepoOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    night: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", help="Report the night that began on this day, as it was known then."
        ),
    ] = None,
) -> None:
    """Write the dashboard: a static site, with the night's verdict as Markdown and JSON."""
    from dataclasses import replace

    from flaky_tracker.home import Home
    from flaky_tracker.markup import web_url
    from flaky_tracker.report import webhook
    from harness.run.reporting import options_for, report_lines, write

    if site_url and not web_url(site_url):
        raise InputError(f'--site-url "{site_url}" should begin with https:// or http://')
    if night and run_id:
        raise InputError("--night and --run-id each name a night; give one")
    webhook_url = webhook.webhook_url() if notify else None
    located = Home.locate(home)
    options = replace(
        options_for(matrix, lanes or (), located.folder),
        run_id=run_id or None,
        night=night or None,
        branch=branch,
        repo=repo,
        title=title.strip() or "Nightowl",
        site_url=site_url or None,
    )
    written = write(located, out.expanduser().absolute() if out else located.report_folder, options)
    status = exit_for(written.findings.verdict.word) if check else Exit.PASSED
    notified = None
    if webhook_url:
        try:
            notified = webhook.notify(written.findings, located, webhook_url)
        except InfraError as error:
            tell(f"error: {error}")
            notified, status = False, status or Exit.INCOMPLETE
    if as_json:
        print_json(written.as_json() | {"notified": notified})
    else:
        say("\n".join(report_lines(written)))
    finish(status)
