import subprocess
from datetime import timedelta

import pytest

from flaky_tracker.home import Home
from flaky_tracker.renames import record_rename, undo_rename
from flaky_tracker.states.results import Difference
from flaky_tracker.states.sentences import verdict
from nightowl_base.counts import Counts
from nightowl_base.errors import InputError
from tests.support.cli import REPOSITORY
from tests.support.histories import FIVE_OF_48, OOM, history, surveyed
from tests.support.records import START

CLEAN = "." * 60


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def test_an_empty_history(home):
    found = surveyed(home)
    assert found.rows == found.signatures == found.hosts == found.warnings == []


def test_the_verdict_shows_its_evidence(home, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    check = "gsm8k-qwen1.5-moe"
    lanes = {"l4": FIVE_OF_48, "a100": "." * 48, "mi300": "." * 45, "cpu": "..."}
    histories = [history(marks, check=check, lane=lane) for lane, marks in lanes.items()]
    found = surveyed(home, *histories, as_of=START + timedelta(days=3))
    assert verdict(found.rows[0], {s.signature: s for s in found.signatures}) == [
        f"{check} on l4 is flaky: 5 of 48 attempts failed (10%, 95% interval 5-22%).",
        'All 5 are "illegal memory access". Not seen on a100 (0 of 48) or mi300 (0 of 45).',
        f"Reproduce: make repro CHECK={check} N=28",
    ]
    assert (found.rows[0].first_failure.commit, found.rows[0].last_failure.commit) == ("c4", "c43")


def test_infra_never_counts_and_a_retry_hides_nothing(home):
    found = surveyed(home, history("X.!!!-", commit="c0"), history("!!!-", lane="cpu"))
    retried, unjudged = found.rows
    assert (retried.state, retried.failures, retried.attempts) == ("new", 1, 2)
    assert retried.outcomes == {"failed": 1, "passed": 1, "infra": 3, "skipped": 1, "missing": 0}
    assert (unjudged.state, unjudged.attempts, unjudged.interval) == ("unknown", 0, (0, 1))


def test_what_is_left_out_is_counted(home):
    found = surveyed(
        home,
        *(history(".", purpose=name) for name in ("run", "eval", "import", "repro")),
        history(".", branch="refs/heads/main"),
        history("X", purpose="bisect"),
        history("XX", purpose="repro", modified=True),
        history("XXX", pull_request="7", branch="main"),
        history("XXXX", branch="release"),
    )
    assert [(row.state, row.attempts) for row in found.rows] == [("passing", 5)]
    expected = {"hunts": 1, "modified_repros": 2, "pull_requests": 3, "other_branches": 4}
    assert found.left_out == expected
    assert surveyed(home, branch="release").rows[0].failures == 4


def test_imports_inform_the_first_configuration_and_no_later_one(home):
    found = surveyed(home, history(CLEAN, purpose="import"), history("XXX", 60, config_hash="a"))
    assert (found.rows[0].state, found.rows[0].attempts) == ("regressed", 63)
    found = surveyed(home, history("..", 63, config_hash="b"), history(".", 65, purpose="import"))
    assert [(r.state, r.attempts, r.config_hash) for r in found.rows] == [("passing", 3, "b")]
    assert found.left_out == {"earlier_configurations": 63}


def test_an_old_history_tells_its_story_and_is_stale(home):
    old, fresh = history(CLEAN + "XXX"), history(".", 5000, check="other")
    row, other = surveyed(home, old, fresh, as_of=START + timedelta(hours=5001)).rows
    assert (row.state, row.stale, other.stale) == ("regressed", True, False)
    assert (row.change.likeliest, row.change.first_after) == ("c60", "c60")
    assert (row.change.before, row.change.after) == (Counts(60, 0), Counts(3, 3))
    (earlier,) = surveyed(home, as_of=START + timedelta(hours=60)).rows
    assert (earlier.state, earlier.stale) == ("new", False)


def test_a_later_repro_of_an_old_commit_sorts_with_that_commit(home):
    repros = history("." * 30, 100, commit="c10", purpose="repro")
    assert surveyed(home, history(CLEAN + "XXX"), repros).rows[0].state == "regressed"


def test_attempts_without_a_commit_go_by_time(home):
    unknown = history(".", -1, commit="unknown") + history("XXX", 60, commit="unknown")
    assert surveyed(home, history(CLEAN), unknown).rows[0].state == "regressed"


def test_git_orders_commits_that_ran_out_of_order(home, tmp_path, monkeypatch):
    def git(*args):
        identity = ("-c", "user.name=t", "-c", "user.email=t@example.org")
        return subprocess.check_output(["git", "-C", tmp_path, *identity, *args], text=True).strip()

    with pytest.raises(InputError, match="cannot order commits"):
        surveyed(home, repo=tmp_path / "nowhere")
    git("init", "-q")
    git("commit", "--allow-empty", "-m", "good")
    git("tag", "v1.0")
    git("commit", "--allow-empty", "-m", "bad")
    bad = git("rev-parse", "--short=9", "HEAD")
    ran = history("X" * 10, commit=bad), history("." * 10, 10, commit="v1.0")
    assert surveyed(home, *ran, history(".", -1, commit="--all")).rows[0].state == "fixed"
    monkeypatch.setenv("GIT_DIR", "/a/hooks/repository")
    (row,) = surveyed(home, repo=tmp_path).rows
    assert (row.state, row.change.last_before, row.change.first_after) == ("regressed", "v1.0", bad)


def test_a_rise_within_a_commit_shows_what_changed_around_it(home):
    attempts = history(
        CLEAN + "XXXX",
        commit="v1",
        host=lambda n: f"h{n % 2}",
        facts=lambda n: {"driver": "550" if n < 60 else "570", "torch": "2.13"},
        environment=lambda n: {"JOB": str(n)} | ({"FAST": "1"} if n >= 60 else {}),
    )
    (row,) = surveyed(home, attempts).rows
    expected = [Difference("driver", ["550"], ["570"]), Difference("$FAST", [None], ["1"])]
    assert row.change.differences == expected
    assert "driver from 550 to 570 and $FAST from unset to 1" in verdict(row, {})[1]


def test_a_renamed_check_keeps_its_history(home):
    record_rename(home, "first", "second")
    record_rename(home, "second", "maths")
    with pytest.raises(InputError, match="itself renamed"):
        record_rename(home, "maths", "first")
    (row,) = surveyed(home, history(CLEAN, check="first"), history("XXX", 60)).rows
    assert (row.check, row.state, row.former_names) == ("maths", "regressed", ["first", "second"])
    undo_rename(home, "second", "maths")
    (home.folder / "renames" / "bad.json").write_text("{")
    found = surveyed(home)
    assert [row.check for row in found.rows] == ["maths", "second"]
    assert "bad.json" in found.warnings[0]


@pytest.mark.parametrize(
    ("here", "elsewhere", "specific"),
    [
        (FIVE_OF_48, "." * 48, True),
        (FIVE_OF_48, "...", False),
        ("X" * 48, "...", False),
        (FIVE_OF_48[:20], "." * 20, False),
        (FIVE_OF_48, "X" + "." * 47, False),
        (CLEAN + "X" * 20, CLEAN, False),  # the other lane has not run since the fault arrived
        (CLEAN + "X" * 20, CLEAN + "." * 20, True),
    ],
)
def test_lane_specificity_needs_evidence(home, here, elsewhere, specific):
    unrelated = history(CLEAN * 3, lane="a100", check="other")
    found = surveyed(home, history(here), history(elsewhere, lane="a100"), unrelated)
    assert found.signatures[0].specificity.specific is specific


def test_one_signature_across_checks(home):
    first = history("X.X", host="a", duration_seconds=10, devices=["0", "1"])
    second = history(".X", 5, check="other", lane="cpu", host="b", duration_seconds=5)
    ima, oom = surveyed(home, first, second, history("X", 9, check="third", fault=OOM)).signatures
    assert (ima.checks, ima.lanes) == ({"maths": 2, "other": 1}, {"l4": 2, "cpu": 1})
    assert (ima.hosts, ima.failures, ima.attempts) == ({"a": 2, "b": 1}, 3, 5)
    assert (ima.seconds_wasted, ima.device_seconds_wasted) == (25, 45)
    assert (ima.first_seen.commit, ima.last_seen.commit) == ("c0", "c6")
    assert (ima.state, oom.state) == ("flaky", "new")


def test_a_cured_fault_does_not_share_a_later_regression(home):
    found = surveyed(home, history("X" * 9 + CLEAN), history("XXXX", 69, fault=OOM))
    assert [(s.kind, s.state) for s in found.signatures] == [
        ("out_of_memory", "regressed"),
        ("illegal_memory_access", "passing"),
    ]


def suspects(found):
    return [(suspect.host, suspect.device, suspect.outcome) for suspect in found.suspects]


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ("X...X...", [("h0", None, "failed")]),
        ("!...!...", [("h0", None, "infra")]),
        ("X.......", [("h0", None, "failed"), ("h0", "0", "failed")]),
        ("X........", []),
    ],
)
def test_suspect_hosts_and_devices(home, marks, expected):
    places = {"host": lambda n: f"h{n % 4}", "devices": lambda n: [str(n // 4 % 2)]}
    found = surveyed(home, history(marks * 24, **places))
    assert suspects(found) == expected
    assert [host.host for host in found.hosts] == ["h0", "h1", "h2", "h3"]


def test_a_host_is_not_blamed_for_the_checks_or_the_commits_that_it_drew(home):
    hard = history("X." * 40, check="hard", host=lambda n: "peer" if n % 9 == 0 else "unlucky")
    easy = history(CLEAN * 3, check="easy", host="peer")
    broke = history(CLEAN + "X" * 20, host=lambda n: "peer" if n < 62 else "newcomer")
    assert suspects(surveyed(home, hard, easy, broke)) == []
