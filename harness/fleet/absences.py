"""Why a lane gave no result. Whoever sees a cause leaves it among the results, for the report."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.bundle import missing_attempts
from flaky_tracker.home import Home
from harness.fleet.build_plan import PLAN, RESULTS, BuildPlan, shard_name
from nightowl_base.errors import InfraError, InputError
from nightowl_base.secrets import without_credentials
from nightowl_base.wording import printable

_MOST_CHARACTERS = 500
_MOST_CAUSES = 3
_UNTOLD = "its job ended in silence, as when an image cannot be pulled; see the job's log"


def causes_folder(lane: str) -> Path:
    return RESULTS / shard_name(lane, "setup") / "causes"


def note_cause(lane: str, cause: str) -> None:
    causes_folder(lane).mkdir(parents=True, exist_ok=True)
    (causes_folder(lane) / f"{uuid.uuid4().hex[:12]}.txt").write_text(printable(cause), "utf-8")


@contextmanager
def noting_cause(lane: str) -> Iterator[None]:
    try:
        yield
    except (InfraError, InputError) as error:
        with suppress(OSError):
            note_cause(lane, str(error))
        raise


def cause_of(plan: BuildPlan, lane: str) -> str:
    noted = (path.read_text("utf-8", "replace") for path in sorted(causes_folder(lane).glob("*")))
    causes = filter(None, [plan.unpublished.get(lane), *noted])
    lines = (without_credentials(" ".join(cause.split()))[:_MOST_CHARACTERS] for cause in causes)
    return printable("; ".join(list(dict.fromkeys(lines))[:_MOST_CAUSES])) or _UNTOLD


def record_absences(plan: BuildPlan, recorded_ids: set[str]) -> list[str]:
    """Record what never reported as `missing`, with its cause. Returns a sentence for each lane."""
    lanes = []
    if plan.hunt:
        answered = (RESULTS / shard_name(lane, 0) / "answers" for lane in plan.shards)
        lanes = [lane for lane, at in zip(plan.shards, answered, strict=True) if not at.exists()]
    for bundle in Home(PLAN).bundles():
        missing = missing_attempts(bundle.plan(), recorded_ids)
        causes = {lane: cause_of(plan, lane) for lane in {attempt.lane for attempt in missing}}
        noted = {attempt.id for attempt in bundle.attempts()}
        bundle.append(
            replace(attempt, message=f"{attempt.message}: {causes[attempt.lane]}")
            for attempt in missing
            if attempt.id not in noted
        )
        lanes += sorted(causes)
    return [f"{lane} owes a result: {cause_of(plan, lane)}" for lane in lanes]
