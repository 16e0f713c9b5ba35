import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from flaky_tracker.bundle import Due, missing_attempts
from flaky_tracker.home import Home
from nightowl_base.errors import InputError
from tests.support.records import attempt, record


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def test_a_line_torn_at_any_byte_costs_only_itself(home):
    first, torn, later = attempt(), attempt(message="é" * 20), attempt()
    bundle = record(home, [first, torn])
    whole = bundle.attempts_path.read_bytes()
    for cut in range(whole.index(b"\n") + 1, len(whole)):
        bundle.attempts_path.write_bytes(whole[:cut])
        assert bundle.attempts() == [first]
        bundle.append([later], durable=False)
        assert bundle.attempts() == [first, later]


def test_writers_at_once_lose_nothing(home):
    bundle = record(home, [])
    attempts = [attempt(message="x" * 20_000) for _ in range(200)]
    with ThreadPoolExecutor(16) as writers:
        list(writers.map(lambda one: bundle.append([one], durable=False), attempts))
    assert sorted(a.id for a in bundle.attempts()) == sorted(a.id for a in attempts)


def test_missing_is_the_plan_less_the_attempts(home):
    due = [Due(id=name, check="maths", lane="l4") for name in "ab"]
    plan = record(home, [attempt(id="a")], due).plan()
    assert [(a.id, a.outcome) for a in missing_attempts(plan, {"a"})] == [("b", "missing")]


def test_a_newer_format_and_a_damaged_line_are_named(home):
    bundle = record(home, [attempt()])
    bundle.plan_path.write_text(json.dumps({"format": 99}))
    with bundle.attempts_path.open("a") as lines:
        lines.write('{"id": 3}\n')
    with pytest.raises(InputError, match=r"has format 99.*upgrade"):
        bundle.plan()
    with pytest.raises(InputError, match=r"attempts.jsonl:2: is not an attempt"):
        bundle.attempts()


def test_a_log_cannot_point_outside_its_bundle(home):
    (home.folder / "private").write_text("x")
    outside = attempt(logs={"engine": "../../private"})
    assert record(home, [outside]).log_path(outside, "engine") is None
