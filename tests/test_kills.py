"""SIGKILL at random moments: what was reported survives, nothing doubles, the next call works."""

import random
import subprocess
from collections import Counter

import pytest

from flaky_tracker.home import Home
from tests.support.cli import checked
from tests.support.engines import write_matrix

pytestmark = pytest.mark.parametrize("kills", [3, pytest.param(200, marks=pytest.mark.full)])


def recorded(nightowl):
    attempts = [a for bundle in Home(nightowl.home).bundles() for a in bundle.attempts()]
    assert len({attempt.id for attempt in attempts}) == len(attempts)
    return attempts


def counted_by_status(nightowl):
    status = nightowl("status", "--json")
    assert (status.status, status.json["warnings"]) == (0, [])
    return {row["check"]: row["attempts"] for row in status.json["rows"] if row["attempts"]}


def kill_at_random(kills, nightowl, call):
    """Yields each killed call. `call` gives the arguments, and may prepare for them."""
    moments, whole = random.Random(kills), nightowl.fork(*call())
    whole.wait(kill_after=120)
    seconds = whole.seconds
    while kills:
        forked = nightowl.fork(*call())
        result = checked(*forked.wait(kill_after=moments.uniform(0, seconds)))
        seconds = seconds if forked.was_killed else forked.seconds
        kills -= forked.was_killed
        yield result


@pytest.mark.slow
def test_a_run(nightowl, tmp_path, kills):
    write_matrix(tmp_path, {"smoke": {"kind": "command", "command": ["true"], "repeat": 12}})
    before = 12
    for run in kill_at_random(kills, nightowl, lambda: ["run"]):
        now, reported = len(recorded(nightowl)), run.err.count(": passed")
        assert now - before in (reported, reported + 1)
        assert counted_by_status(nightowl) == {"smoke": now}
        before = now


def test_an_import(nightowl, tmp_path, kills):
    for name in "abc":
        rows = (
            f"{name},l4,c{n},passed,2026-01-01T00:{n // 60:02}:{n % 60:02}Z\n" for n in range(400)
        )
        (tmp_path / f"{name}.csv").write_text(
            "check,lane,commit,outcome,started_at\n" + "".join(rows)
        )
    arguments, homes = ["import", "a.csv", "b.csv", "c.csv", "--json"], iter(range(10_000))

    def into_a_new_home():
        nightowl.env["NIGHTOWL_HOME"] = str(tmp_path / f"home-{next(homes)}")
        return arguments

    for _ in kill_at_random(kills, nightowl, into_a_new_home):
        kept = Counter(attempt.check for attempt in recorded(nightowl))
        assert set(kept.values()) <= {400}, "a file was half imported"
        assert nightowl(*arguments).json["duplicates"] == kept.total()
        assert counted_by_status(nightowl) == dict.fromkeys("abc", 400)


@pytest.mark.slow
def test_a_bisect(nightowl, tmp_path, kills):
    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd=tmp_path / "r", text=True)

    (tmp_path / "r").mkdir()
    git("init", "-q")
    for number in range(7):
        (tmp_path / "r" / "number").write_text(str(number))
        git("add", ".")
        git("commit", "-qm", str(number))
    runs, homes = tmp_path / "runs", iter(range(10_000))
    script = 'echo >> "$0"; test "$(cat number)" -lt 4'
    arguments = ["bisect", "--repo", "r", "--good", "HEAD~6", "--bad", "HEAD", "--json"]
    arguments += ["--", "sh", "-c", script, runs]

    def afresh():
        number = next(homes)
        nightowl.env["NIGHTOWL_HOME"] = str(tmp_path / f"home-{number}")
        nightowl.env["NIGHTOWL_CACHE"] = str(tmp_path / f"cache-{number}")
        runs.write_text("")
        return arguments

    for _ in kill_at_random(kills, nightowl, afresh):
        kept = recorded(nightowl)
        resumed = nightowl(*arguments)
        assert resumed.json["commit"] == git("rev-parse", "HEAD~2").strip()
        assert {a.id for a in kept} <= {a.id for a in recorded(nightowl)}
        # Only the run that the kill cut short may be spent twice.
        assert len(runs.read_text()) - len(recorded(nightowl)) in (0, 1)
