import pytest

from flaky_tracker.home import Home
from flaky_tracker.report.faults import list_faults, next_step
from flaky_tracker.report.summary import markdown_summary
from flaky_tracker.report.webhook import Told, compose
from flaky_tracker.states.sentences import NO_COMMAND
from tests.support.histories import surveyed
from tests.support.records import record
from tests.support.reports import found, nights

CLEAN = "." * 30


@pytest.fixture
def home(nightowl):
    return Home(nightowl.home)


def checks(count, marks, name="check", **fields):
    return [made for n in range(count) for made in nights(marks, check=f"{name}{n}", **fields)]


@pytest.mark.parametrize("since", ["X", "XXXX"])
def test_sixteen_failures_at_one_commit_are_told_once(home, quick, since):
    findings = found(home, checks(16, CLEAN + since), nights(CLEAN + "X" * 9, check="older"))
    bad = 1001 - len(since)
    (incident,) = findings.survey.incidents
    assert (len(incident.checks), incident.commit) == (16, f"c{bad}")
    assert incident.command.endswith(f"--bad c{bad} check0")
    status = quick("status").out
    assert status.startswith(f"Incident: 16 checks on l4 began to fail together at c{bad}")
    assert status.count(NO_COMMAND) == 1  # the older one's
    assert len(quick("status", "older", "--json").json["incidents"]) == 0
    summary = markdown_summary(findings, list_faults(findings))
    assert ("#### Incidents" in summary, "→" in summary) == (True, False)
    text, told = compose(findings, Told())
    assert (text.count("•"), compose(findings, told)[0]) == (1, "")
    assert (next_step(findings).command == incident.command) is (since != "X")


def test_flakes_that_start_on_every_night_are_no_incident(home):
    scattered = [checks(3, "." * n + "X" + "." * (29 - n), f"n{n}-") for n in range(30)]
    assert surveyed(home, *scattered).incidents == []


def test_one_host_among_several_is_named(home):
    broken = checks(8, CLEAN + "X", host="sick")
    (incident,) = surveyed(home, broken, checks(16, CLEAN + ".", "well", host="well")).incidents
    assert (incident.host, incident.commit) == ("sick", None)
    assert incident.next_step.startswith("Next, on a host of l4 other than sick:")


def test_a_lanes_only_host_is_not_blamed_and_one_commit_can_hold_two_incidents(home):
    record(home, checks(3, CLEAN + "X" * 9, "early", commit="v1", host="only"))
    late = checks(2, CLEAN + "....." + "X" * 4, commit="v1", host="only")
    incidents = surveyed(home, late).incidents
    assert [(len(i.checks), i.host, "bisect" in i.command) for i in incidents] == [
        (3, None, False),
        (2, None, False),
    ]
