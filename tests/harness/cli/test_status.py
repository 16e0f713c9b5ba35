from datetime import timedelta

import pytest

from flaky_tracker.home import Home
from flaky_tracker.records import now
from tests.support.histories import FIVE_OF_48, history
from tests.support.records import record


def test_status_and_rename(quick):
    old, new = "test_gsm8k_param[x-tp1]", "test_gsm8k[x]"
    attempts = history("." * 60, check=old) + history("XXX", 60, check=new)
    attempts += history("." * 60 + "X") + history("X", branch="topic")
    record(Home(quick.home), attempts).plan_path.write_text("{")
    assert quick("rename", old, new).status == 0

    result = quick("status", "--json")
    assert result.status == 0
    assert "plan.json" in result.err
    rows = result.json["rows"]
    assert [(r["check"], r["lane"], r["state"], r["attempts"], r["failures"]) for r in rows] == [
        (new, "l4", "regressed", 63, 3),
        ("maths", "l4", "new", 61, 1),
    ]
    assert rows[0]["interval"] == pytest.approx([0.0163, 0.1309], abs=1e-4)

    text = quick("status", old, "--as-of", "2026-06-01").out
    assert "The rate rose from 0 of 60 to 3 of 3 in c57..c60, likeliest at c60" in text
    assert "This is stale" in text
    assert "1 from branches other than main and master" in text
    assert "maths on l4" not in text

    typo = quick("status", "math")
    assert (typo.status, 'did you mean "maths"?' in typo.err) == (2, True)


def test_quarantine_from_proposal_to_removal(quick):
    start = now() - timedelta(days=3)
    recent = history(FIVE_OF_48, started_at=lambda n: start + timedelta(hours=n))
    record(Home(quick.home), recent)
    (proposal,) = quick("quarantine", "propose", "--write", "--json").json["proposals"]
    assert (proposal["action"], proposal["signature"], proposal["rate"]) == ("add", "0123", 0.11)

    assert quick("quarantine", "add", "maths", "--reason", "Marlin race").status == 0
    record(Home(quick.home), history("X" * 5, 48, started_at=now()))
    (entry,) = quick("quarantine", "--json").json["entries"]
    assert (entry["reason"], entry["standing"]) == ("Marlin race", "rate_risen")

    assert quick("quarantine", "remove", "maths").status == 0
    assert "maths" not in (quick.folder / "ci" / "quarantine.yaml").read_text()
