"""`nightowl issues`: one issue for each fault."""

from typing import Annotated

import typer

from harness.cli.history_options import (
    BranchOption,
    DryRunOption,
    HiddenMatrixOption,
    OrderRepoOption,
)
from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption
from harness.cli.output import finish, print_json, say
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit, exit_for_error
from nightowl_base.streams import tell


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=HISTORY_PANEL)(issues)


def issues(
    signatures: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SIGNATURE]...",
            help="The faults, by their ids in `nightowl status`.",
            show_default="regressed, failing and flaky faults",
        ),
    ] = None,
    github: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/REPO", help="Post the issues to this repository. Needs $GITHUB_TOKEN."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most new issues to file.")] = 10,
    dry_run: DryRunOption = False,
    branch: BranchOption = None,
    repo: OrderRepoOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: HiddenMatrixOption = None,
) -> None:
    """Draft an issue for each fault; on request, file, update or reopen it on GitHub.

    Example: nightowl issues --github vllm-project/vllm --dry-run
    """
    from dataclasses import replace

    from flaky_tracker.github.api import GitHubApi
    from flaky_tracker.github.upkeep import Upkeep, keep_issues
    from flaky_tracker.home import Home
    from flaky_tracker.report.findings import gather
    from flaky_tracker.report.wanted_issues import wanted_issues
    from flaky_tracker.store import open_store
    from harness.cli.upkeep_view import upkeep_lines
    from harness.run.reporting import options_for

    api = GitHubApi(github) if github else None
    with open_store(Home.locate(home)) as store:
        findings = gather(store, replace(options_for(matrix, ()), branch=branch, repo=repo))
        wanted = wanted_issues(findings, store, signatures or ())
    if api and findings.simulated and not dry_run:
        raise InputError("this history holds the simulated nights of `nightowl demo`")
    for warning in findings.warnings:
        tell(f"warning: {warning}")
    drafts = (
        Upkeep(action="draft", signature=w.signatures[0], title=w.draft.title, body=w.draft.body)
        for w in wanted
    )
    done, error = [], None
    try:
        for step in keep_issues(api, wanted, limit, dry_run=dry_run) if api else drafts:
            done.append(step)
            if not as_json:
                say("\n".join(upkeep_lines(step, dry_run=dry_run)))
    except (InputError, InfraError) as trouble:  # what was posted before it is still told
        tell(f"error: {(error := trouble)}")
    if as_json:
        result = {"issues": done, "dry_run": dry_run or not api}
        print_json(result | ({"error": str(error)} if error else {}))
    elif not wanted:
        say("No fault is regressed, failing or flaky. Name a signature to draft its issue anyway.")
    finish(exit_for_error(error) if error else Exit.PASSED)
