"""The cases of a `pytest` check, each as an attempt of its own."""

from datetime import UTC, datetime

from msgspec.structs import replace

from flaky_tracker.diagnosis import diagnose_failure
from flaky_tracker.importers.recording import RecordedCase
from flaky_tracker.records import INFRA_KINDS, Attempt


def case_attempt(whole: Attempt, case: RecordedCase) -> Attempt:
    """It is named `CHECK::test`, and replays alone."""
    outcome, message, diagnosis = case.outcome, case.message, None
    if outcome == "missing":
        outcome, message, diagnosis = whole.outcome, "pytest ended during it", whole.diagnosis
    elif outcome == "failed":
        text = f"{case.output}\n{case.message}"
        diagnosis = replace(diagnose_failure(text, fallback_title="the test failed"), line=None)
        outcome = "infra" if diagnosis.kind in INFRA_KINDS else outcome
    return replace(
        whole,
        id=f"{whole.id}-{case.id[-8:]}",
        check=f"{whole.check}::{case.node_id}",
        outcome=outcome,
        started_at=datetime.fromtimestamp(case.started, UTC),
        duration_seconds=case.duration_seconds,
        config=whole.config | {"tests": [case.node_id]},
        timings={},
        metrics={},
        message=message,
        diagnosis=diagnosis,
    )


def is_case(attempt: Attempt) -> bool:
    """Tell one case of a run from a whole run, even from the replay of that case alone."""
    is_pytest = attempt.config.get("kind") == "pytest"
    return is_pytest and "::" in attempt.check and "-" in attempt.id and not attempt.metrics
