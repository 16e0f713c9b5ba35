"""`nightowl triage`: is this failure mine?"""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.history_options import (
    BranchOption,
    DryRunOption,
    HiddenMatrixOption,
    OrderRepoOption,
    queue_lanes,
)
from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption
from harness.cli.output import finish, print_json, say
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import exit_for, exit_for_error
from nightowl_base.streams import tell


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=HISTORY_PANEL)(triage)


def triage(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="The pull request's results, and those of its reruns: JUnit XML, job logs, or "
            "anything else that `import` reads.",
            show_default="the newest run of a pull request",
        ),
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="Judge this recorded run, with its reruns at the same commit."
        ),
    ] = None,
    buildkite: Annotated[
        str | None,
        typer.Option(
            metavar="ORG/PIPELINE#N",
            help="Judge this build's jobs, retries included. Needs $BUILDKITE_API_TOKEN.",
        ),
    ] = None,
    queues: Annotated[
        list[str] | None,
        typer.Option(
            "--queue",
            metavar="QUEUE=LANE",
            help="The lane of a Buildkite queue, as for `import`. Repeatable.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            metavar="CHECK", help="Read each PATH as the log of a failed job with this name."
        ),
    ] = None,
    lane: Annotated[
        str | None,
        typer.Option(help="The lane of files that name none, or the one lane of a run to judge."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="SHA",
            help="The commit of main that the pull request is based on. With --repo, git places "
            "it between two nights.",
            show_default="git's merge base, or else main's newest history",
        ),
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the answer as Markdown too.")
    ] = None,
    comment: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/REPO#N",
            help="Keep the answer up to date in one comment on this pull request. None is posted "
            "while nothing fails. Needs $GITHUB_TOKEN.",
        ),
    ] = None,
    dry_run: DryRunOption = False,
    branch: BranchOption = None,
    repo: OrderRepoOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: HiddenMatrixOption = None,
) -> None:
    """Say which of a pull request's failures are its own, and which main has too.

    Example: nightowl triage results/*.xml --lane l4 --base 3f2a9c1
    """
    from msgspec.structs import asdict

    from flaky_tracker.github.upkeep import keep_comment, pull_request_of
    from flaky_tracker.home import Home
    from flaky_tracker.triage.asking import TriageQuestion, answer_triage
    from flaky_tracker.triage.showing import triage_lines, triage_markdown
    from harness.cli.upkeep_view import upkeep_lines
    from harness.matrix.load import declare_matrix_secrets
    from nightowl_base.textfile import write_atomically

    declare_matrix_secrets(matrix)
    place = pull_request_of(comment) if comment else None
    asked = TriageQuestion(
        paths=paths or (),
        run_id=run_id,
        buildkite=buildkite,
        queue_lanes=queue_lanes(queues or []),
        name=name,
        lane=lane,
        base=base,
        branch=branch,
        repo=repo,
    )
    found = answer_triage(asked, Home.locate(home))
    for warning in found.warnings:
        tell(f"warning: {warning}")
    text, status, posted = triage_markdown(found), exit_for(found.verdict), None
    if markdown:
        markdown.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(markdown, text)
    if place:
        try:
            posted = keep_comment(*place, text, has_news=found.verdict != "passed", dry_run=dry_run)
        except (InfraError, InputError) as error:  # it must not hide the verdict
            tell(f"error: {error}")
            status = status or exit_for_error(error)
    if as_json:
        print_json(asdict(found) | {"markdown": text, "comment": posted})
    else:
        told = upkeep_lines(posted, dry_run=dry_run) if posted else ()
        say("\n".join([*triage_lines(found), *told]))
    finish(status)
