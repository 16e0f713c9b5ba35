from datetime import timedelta

import yaml

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.records import now
from tests.support.engines import command_check, write_matrix

CRASH = "RuntimeError: CUDA error: an illegal memory access was encountered"


def failing(message, **keys):
    return command_check(f"raise SystemExit({message!r})", **keys)


def quarantine(folder, **days_left):
    known = {"lane": "cpu", "signature": diagnose_text(CRASH).signature, "reason": "a known race"}
    entries = [
        known | {"check": check, "expires": now().date() + timedelta(days=days)}
        for check, days in days_left.items()
    ]
    (folder / "ci" / "quarantine.yaml").write_text(yaml.safe_dump({"entries": entries}))


def test_an_entry_excuses_its_fault_until_it_expires_or_the_rate_rises(nightowl, quick, tmp_path):
    checks = {"known": failing(CRASH), "old": failing(CRASH), "other": failing("KeyError: 'x'")}
    write_matrix(tmp_path, checks)
    quarantine(tmp_path, known=9, old=-2, other=9)

    green = nightowl("run", "known")
    assert green.status == 0
    assert "1 failed (1 failure quarantined)" in green.out
    assert "is quarantined until" in green.out
    assert "Reproduce" not in green.out
    (row,) = quick("status", "--json").json["rows"]
    assert (row["check"], row["attempts"], row["failures"]) == ("known", 1, 1)

    write_matrix(tmp_path, checks | {"known": failing(CRASH, repeat=3)})
    red = nightowl("run")
    assert red.status == 1
    assert "of 5 attempts, 5 failed." in red.out  # and none of them quarantined
    assert "it failed 4 of the last 4 attempts, and the entry accepts a rate of 10%" in red.out
    assert "in old on cpu expired on" in red.out
    assert "in other on cpu" not in red.out
    assert "Reproduce: nightowl repro --attempt " in red.out

    added = [quick("import", nightowl.home, "--home", "copy", "--json").json for _ in range(2)]
    assert [(x["attempts_added"], x["duplicates"]) for x in added] == [(6, 0), (0, 6)]
