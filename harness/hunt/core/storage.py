"""What a hunt keeps in the home: its bundle, its record and its issue draft."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from flaky_tracker.bundle import Bundle, new_plan
from flaky_tracker.drafts import hunt_draft
from flaky_tracker.home import Home
from flaky_tracker.hunts import FORMAT_VERSION, Fault, Hunt, Kind, load_hunts
from flaky_tracker.records import Attempt
from harness.attempt.provenance import ci_job, inherited_environment
from harness.hunt.core.target import Target
from nightowl_base.textfile import write_atomically

_MOST_FAULTS = 100


def unfinished_hunt(home: Home, kind: Kind, question: str, max_runs: int | None) -> Hunt | None:
    """The latest hunt with that question, if it stopped short and nothing is running it."""
    asked = [hunt for hunt in load_hunts(home, kind)[0] if hunt.question == question]
    if not asked or not (hunt := asked[-1]).resume or hunt.runs >= (max_runs or math.inf):
        return None
    bundle = home.bundle(hunt.id)
    return hunt if bundle.plan_path.exists() and not bundle.is_running() else None


def begin_hunt(
    home: Home,
    kind: Kind,
    question: str,
    target: Target,
    command: str,
    repo: Path | None,
    branch: str | None = None,
) -> Hunt:
    ci, host = ci_job(inherited_environment()), target.lane.host.name
    plan = new_plan(
        kind, host=host, branch=branch or ci.branch or target.branch, pull_request=ci.pull_request
    )
    home.create()
    Bundle.create(home.bundles_folder, plan)
    return Hunt(
        format=FORMAT_VERSION,
        id=plan.id,
        kind=kind,
        check=target.job.name,
        lane=target.job.lane,
        started_at=plan.created_at,
        updated_at=plan.created_at,
        status="running",
        question=question,
        command=command,
        folder=str(target.job.folder),
        host=host,
        repo=str(repo) if repo else None,
    )


def discard(bundle: Bundle) -> None:
    """A hunt that was refused before it began leaves nothing behind."""
    bundle.plan_path.unlink()
    bundle.attempts_path.unlink()
    bundle.folder.rmdir()


def draft_path(home: Home, hunt: Hunt) -> Path:
    return home.hunts_folder / f"{hunt.id}.md"


def write_draft(home: Home, hunt: Hunt) -> None:
    write_atomically(draft_path(home, hunt), hunt_draft(hunt).as_markdown())


def faults_among(attempts: Sequence[Attempt]) -> list[Fault]:
    failed = [(a.id, a.diagnosis) for a in attempts if a.outcome == "failed" and a.diagnosis]
    first = {found.signature: (attempt_id, found) for attempt_id, found in reversed(failed)}
    faults = []
    for signature, count in Counter(d.signature for _, d in failed).most_common(_MOST_FAULTS):
        attempt_id, found = first[signature]
        faults.append(
            Fault(
                signature=signature,
                kind=found.kind,
                title=found.title,
                failures=count,
                attempt=attempt_id,
                excerpt=found.excerpt,
                kernel=found.kernel,
            )
        )
    return faults
