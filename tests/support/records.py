"""Made-up attempts and bundles."""

from datetime import UTC, datetime, timedelta

from flaky_tracker.bundle import Bundle, new_plan
from flaky_tracker.records import Attempt, new_attempt_id

START = datetime(2026, 1, 1, tzinfo=UTC)


def attempt(outcome="passed", hour=0, **fields):
    defaults = {"id": new_attempt_id(), "check": "maths", "lane": "l4", "commit": "c0"}
    defaults |= {"purpose": "nightly", "started_at": START + timedelta(hours=hour)}
    return Attempt(outcome=outcome, **(defaults | fields))


def record(home, attempts, due=()):
    bundle = Bundle.create(home.bundles_folder, new_plan("nightly", due))
    bundle.append(attempts, durable=False)
    return bundle
