import json
import shutil

import pytest

from flaky_tracker.bundle import Due
from flaky_tracker.home import Home
from flaky_tracker.renames import load_renames, record_rename
from tests.support.records import attempt, record


@pytest.fixture
def other(tmp_path):
    return Home(tmp_path / "artifacts" / "l4" / ".nightowl")


def logged(bundle, attempt_id):
    (bundle.log_folder(attempt_id) / "output.log").write_text(f"log of {attempt_id}")
    logs = {"output": f"logs/{attempt_id}/output.log"}
    bundle.append([attempt("failed", id=attempt_id, logs=logs)], durable=False)


def test_a_bundle_keeps_its_plan_and_logs_and_gains_later_attempts(importing, other):
    bundle = record(other, [], [Due(id=id_, check="maths", lane="l4") for id_ in "ab"])
    logged(bundle, "a")
    with bundle.attempts_path.open("a") as stream:
        stream.write('{"id": "torn')
    earlier = shutil.copytree(bundle.folder, importing.folder / "earlier")
    assert importing.paths(earlier).attempts_added == 1
    assert {a.id: a.outcome for a in importing.attempts()} == {"a": "failed", "b": "missing"}

    logged(bundle, "b")
    tally = importing.paths(bundle.folder, earlier)
    assert (tally.attempts_added, tally.duplicates) == (1, 2)
    assert [importing.log(found) for found in importing.attempts()] == ["log of a", "log of b"]
    assert len(importing.home.bundles()) == 1


def test_a_folder_of_homes_brings_their_history_but_no_index_or_report(importing, other):
    record(other, [attempt()])
    record_rename(other, "old", "maths")
    for name in ("hunts/h1/hunt.jsonl", "report/table.csv", "index.sqlite", "../build.log"):
        (other.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (other.folder / name).write_text("one\n")
    tally = importing.paths(importing.folder / "artifacts")
    assert (tally.errors, tally.attempts_added, tally.history_files) == ([], 1, 2)
    assert load_renames(importing.home).current("old") == "maths"
    assert not importing.home.report_folder.exists()

    for theirs, kept in (("one\ntwo\n", "one\ntwo\n"), ("another\n", "one\ntwo\n")):
        (other.hunts_folder / "h1/hunt.jsonl").write_text(theirs)
        importing.paths(other.folder)
        assert (importing.home.hunts_folder / "h1/hunt.jsonl").read_text() == kept


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 99}, "upgrade Nightowl"), ({"id": "../outside"}, "is not a folder name")],
)
def test_a_bad_plan_is_refused(importing, other, change, cause):
    bundle = record(other, [attempt()])
    bundle.plan_path.write_text(json.dumps(json.loads(bundle.plan_path.read_text()) | change))
    assert cause in str(importing.paths(bundle.folder).errors[0])
    assert importing.attempts() == []


def test_a_log_outside_the_bundle_refuses_it_whole(importing, other):
    bundle = record(other, [attempt(), attempt(logs={"output": "../../private"})])
    assert "attempts.jsonl:2: the log" in str(importing.paths(bundle.folder).errors[0])
    assert importing.attempts() == []


def test_links_are_not_followed(importing, other, tmp_path):
    bundle = record(other, [attempt()])
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "file").write_text("private")
    (bundle.folder / "logs").symlink_to(tmp_path / "private")
    assert "left out" in importing.paths(bundle.folder).warnings[0]
    (copy,) = importing.home.bundles()
    assert sorted(path.name for path in copy.folder.iterdir()) == ["attempts.jsonl", "plan.json"]


def test_a_folder_without_results_is_an_error(importing, other):
    other.folder.mkdir(parents=True)
    assert "holds no results" in str(importing.paths(other.folder).errors[0])


def test_an_imported_bundle_is_masked(importing, other, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "SECRET-of-this-host")
    command = ["curl", "-H", "X-Api-Key: SECRET-in-a-header"]
    fields = {"command": command, "config": {"command": command}, "check": " ".join(command)}
    failure = attempt("failed", id="a", message="SECRET-of-this-host", **fields)
    bundle = record(other, [failure], [Due(id="a", check=failure.check, lane="l4")])
    (bundle.log_folder("a") / "output.log").write_bytes(b"\xff sent SECRET-in-a-header\n")
    (other.hunts_folder).mkdir()
    (other.hunts_folder / "draft.md").write_text(" ".join(command))
    assert importing.paths(other.folder).attempts_added == 1
    again = importing.paths(other.folder)
    assert (again.errors, again.warnings, again.duplicates) == ([], [], 1)
    kept = b"".join(p.read_bytes() for p in importing.home.folder.rglob("*") if p.is_file())
    assert b"\xff sent ***\n" in kept
    assert b"SECRET" not in kept
