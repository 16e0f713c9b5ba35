"""What was recorded of a target before the hunt began, as far as it is evidence."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from flaky_tracker.home import Home
from flaky_tracker.records import INFRA_KINDS, UNNAMED_KINDS, Attempt, Diagnosis
from flaky_tracker.scope import COUNTED_PURPOSES
from harness.attempt.preparation import load_inputs
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Session
from harness.hunt.evidence import ANY, Lead, could_be_same, family
from harness.matrix.job import Job
from nightowl_base.counts import Counts

_SHORTEST_HASH = 7
_HASH = re.compile(rf"[0-9a-fA-F]{{{_SHORTEST_HASH},64}}")
_TAG = re.compile(r"v\d[\w.+-]*")


@dataclass(frozen=True)
class PriorAttempts:
    by_commit: Mapping[str, Sequence[Attempt]] = field(default_factory=dict)  # oldest commit first

    @classmethod
    def of(cls, session: Session, repo: Repository, commits: Sequence[str]) -> "PriorAttempts":
        """As it was when the hunt first began, so that a resumed hunt weighs the same."""
        home, job = session.options.home, session.target.job
        if len(home.bundles()) < 2:  # only the hunt's own
            return cls()
        attempts = recorded_attempts(home, job, session.hunt.started_at)
        full = full_hashes({attempt.commit for attempt in attempts}, commits, repo)
        by_commit = defaultdict(list)
        for attempt in attempts:
            if attempt.commit in full:
                by_commit[full[attempt.commit]].append(attempt)
        return cls({commit: by_commit[commit] for commit in commits if commit in by_commit})

    def trigger(self, commits: Iterable[str]) -> Attempt | None:
        """The failure that a hunt is taken to be about: the latest of the commonest signature."""
        attempts = (a for commit in commits for a in self.by_commit.get(commit, ()))
        failed = sorted(filter(_has_failed, attempts), key=lambda a: a.started_at, reverse=True)
        times = Counter(a.diagnosis.signature for a in failed if a.diagnosis)
        return max(
            failed, key=lambda a: times[a.diagnosis.signature if a.diagnosis else ""], default=None
        )

    def counts(self, lead: Lead, without: str | None) -> dict[str, Counts]:
        """By commit, less the attempt `without`.

        Dropping a failure that may be the fault in other words would make its commit look clean,
        and so would the passes around it. Then only the commits before the first such are kept.
        """
        if lead.wanted in INFRA_KINDS or (lead.example and lead.example.kind in INFRA_KINDS):
            return {}  # history holds the passes, and not the `infra` attempts between them
        counts = {}
        for commit, attempts in self.by_commit.items():
            failed = [a for a in attempts if _has_failed(a) and a.id != without]
            others = [a.diagnosis for a in failed if not _shows(a, lead)]
            if any(
                not found or not lead.example or could_be_same(found, lead.example)
                for found in others
            ):
                break
            matching = len(failed) - len(others)
            passes = sum(attempt.outcome == "passed" for attempt in attempts)
            counts[commit] = Counts(passes + matching, matching)
        return {commit: found for commit, found in counts.items() if found.attempts}


def recorded_fault(trigger: Attempt | None) -> Diagnosis | None:
    """An imported failure of no known kind is worded by its source, so no run would match it."""
    if trigger is None or (trigger.purpose == "import" and trigger.kind in UNNAMED_KINDS):
        return None
    return trigger.diagnosis


def recorded_attempts(home: Home, job: Job, before: datetime) -> list[Attempt]:
    """Judged attempts of the job's check, lane and configuration, outside hunts' experiments.

    An import does not know its configuration, and is taken at its check's name.
    """
    from flaky_tracker.store import open_store

    config_hash = job.config_hash(load_inputs(job).dataset)
    with open_store(home) as store:
        return [
            attempt
            for attempt in store.attempts(
                check=job.name, lane=job.lane, outcomes=["passed", "failed"]
            )
            if attempt.purpose in COUNTED_PURPOSES
            and attempt.config_hash in (None, config_hash)
            and not attempt.modified
            and not attempt.pull_request  # which runs merged with its base
            and attempt.started_at < before
        ]


def full_hashes(names: Iterable[str], commits: Iterable[str], repo: Repository) -> dict[str, str]:
    """Those of the recorded names, abbreviated hashes and release tags, that mean one commit."""
    by_prefix = defaultdict(list)
    for commit in commits:
        by_prefix[commit[:_SHORTEST_HASH]].append(commit)
    found = {}
    for name in names:
        start = resolve_recorded(repo, name) if _TAG.fullmatch(name) else name.lower()
        if start and _HASH.fullmatch(start):
            meant = [c for c in by_prefix.get(start[:_SHORTEST_HASH], ()) if c.startswith(start)]
            if len(meant) == 1:
                found[name] = meant[0]
    return found


def resolve_recorded(repo: Repository, name: str) -> str | None:
    """A hash or a release's tag. A branch would name another commit today than it did then."""
    if _TAG.fullmatch(name):
        return repo.find(f"refs/tags/{name}")
    return repo.find(name) if _HASH.fullmatch(name) else None


def _has_failed(attempt: Attempt) -> bool:
    return attempt.outcome == "failed"


def _shows(failure: Attempt, lead: Lead) -> bool:
    if failure.diagnosis is None:
        return False
    if recorded_fault(failure) is None and lead.example:
        return lead.wanted == ANY or family(failure.diagnosis) == family(lead.example)
    return lead.matches(failure.diagnosis)
