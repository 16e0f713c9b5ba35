from datetime import timedelta

import pytest

from flaky_tracker.home import Home
from flaky_tracker.states.sentences import verdict
from nightowl_base.counts import Counts
from tests.support.histories import OOM, history, surveyed
from tests.support.repos import PASSES, Repo

CLEAN = "." * 35
YEARS = 365 * 20


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def nights(marks, first=0, **fields):
    return history(marks, first, hours=24, **fields)


def repros(marks, night, commit):
    return history(marks, night * 24 + 5, commit=commit, purpose="repro")


def versions(night):
    return "v2" if 10 <= night < 35 else "v1"


BROKE = nights(CLEAN + "XXXXX")
CASES = {
    "a rollback that fails": ([nights(CLEAN + "XXXXX", commit=versions)], "regressed"),
    "its first night": ([nights(CLEAN + "X", commit=versions)], "new"),
    "a rollback that cures": ([nights("." * 20 + "X" * 15 + "." * 12, commit=versions)], "fixed"),
    "an old build passes again": ([BROKE, history("." * 12, 40 * 24, commit="c3")], "regressed"),
    "another check's clock": (
        [
            nights(CLEAN),
            nights("XXXXX", 35, commit="z"),
            nights(".", -YEARS, commit="z", check="o"),
        ],
        "regressed",
    ),
    "its own clock is behind": (
        [nights(CLEAN), nights("XXXXX", 35, commit="z"), nights(".", -YEARS, commit="z")],
        "regressed",
    ),
    "its own clock is ahead": ([nights(CLEAN + "X"), nights(".", YEARS)], "new"),
    "it is ahead for three nights": ([BROKE, nights("...", YEARS)], "regressed"),
    "it is ahead after one failure": ([nights(CLEAN + "X"), nights("." * 20, YEARS)], "new"),
    "a repro passes at an unheard-of commit": ([BROKE, repros("." * 30, 39, "old")], "regressed"),
    "a repro fails where it had passed": ([nights(CLEAN), repros("XXXXX", 34, "c3")], "regressed"),
    "a repro fails where it had failed": (
        [nights("X" * 20 + "." * 10), repros("XXXXX", 29, "c3")],
        "fixed",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_state_is_that_of_the_present(home, case):
    histories, state = CASES[case]
    assert [r.state for r in surveyed(home, *histories).rows if r.check == "maths"] == [state]


def test_git_outranks_a_clock_that_is_years_behind(home, tmp_path):
    repo = Repo(tmp_path / "repo")
    old, new = repo.line([PASSES] * 2)
    attempts = nights(CLEAN, commit=old) + nights("XXXXX", -YEARS, commit=new)
    assert surveyed(home, attempts, repo=repo.folder).rows[0].state == "failing"


def test_what_cannot_be_placed_is_counted(home):
    found = surveyed(home, BROKE, repros("...", 39, "old"), nights(".", YEARS))
    assert found.left_out == {"unplaced_repros": 3, "misdated": 1}


def test_a_new_certain_fault_on_an_old_flake_is_a_regression(home):
    attempts = nights("X.." * 20) + nights("XXX", 60, fault=OOM)
    found = surveyed(home, attempts, as_of=attempts[-1].started_at + timedelta(hours=1))
    (row,) = found.rows
    assert (row.state, row.change.likeliest, row.current) == ("regressed", "c60", Counts(3, 3))
    assert 'The rate of "out of memory" rose from 0 of 60 to 3 of 3' in verdict(row, {})[1]
    assert [s.kind for s in found.signatures if s.state == "regressed"] == ["out_of_memory"]


def test_failures_that_gain_a_diagnosis_are_no_regression(home):
    attempts = nights("X." * 30, fault=None) + nights("X." * 9, 60) + nights("X.", 78, fault=OOM)
    assert surveyed(home, attempts).rows[0].state == "flaky"
