import os
from contextlib import closing

from flaky_tracker.home import Home
from flaky_tracker.records import now
from harness.hunt.builds.cache import BuildCache, Receipt
from tests.support.records import attempt, record


def test_old_logs_and_builds_go_and_the_counts_stay(nightowl, monkeypatch):
    monkeypatch.setenv("NIGHTOWL_CACHE", nightowl.env["NIGHTOWL_CACHE"])
    home = Home(nightowl.home)
    old, recent = (record(home, [a]) for a in (attempt("failed"), attempt(started_at=now())))
    for bundle in (old, recent):
        (bundle.log_folder("a") / "engine.log").write_text("text")
    with closing(BuildCache()) as earlier:
        for name in ("unused", "recent"):
            earlier.obtain(name, lambda workshop: Receipt(), lambda doing: None)
    before = nightowl("status", "--json").json["rows"]

    with closing(BuildCache()) as hunt:
        hunt.obtain("in-use", lambda workshop: Receipt(), lambda doing: None)
        for name in ("unused", "in-use"):
            os.utime(hunt.folder / f"{name}.use", (0, 0))
        nightowl("prune", "--dry-run")
        assert (old.folder / "logs").exists()
        result = nightowl("prune", "--json")

    gone = [old.folder / "logs", hunt.folder / "unused"]
    assert [pruned["path"] for pruned in result.json["pruned"]] == list(map(str, gone))
    assert not any(path.exists() for path in gone)
    assert (recent.folder / "logs").exists()
    assert nightowl("status", "--json").json["rows"] == before
