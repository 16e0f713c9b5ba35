from datetime import timedelta

import numpy as np
import pytest

from flaky_tracker.home import Home
from flaky_tracker.hunts import Hunt, save_hunt
from flaky_tracker.quarantine import Entry
from flaky_tracker.records import now
from flaky_tracker.report import past
from flaky_tracker.report.due import Schedule
from flaky_tracker.report.evenings import evening_numbers
from flaky_tracker.report.faults import list_faults
from flaky_tracker.report.leads import find_leads
from flaky_tracker.report.summary import json_summary
from flaky_tracker.states.survey import Surveyor
from tests.support.engines import write_matrix
from tests.support.histories import IMA, OOM
from tests.support.offers import offered_in, run_offered
from tests.support.records import record
from tests.support.reports import Page, found, nights, reported

# The hours at which attempts began, night by night.
EVENINGS = {
    "across midnight": [[23.5, 24.5], [47.5, 48.5]],
    "the only night": [[23.5, 24.5]],
    "a start that wanders over midnight": [[0.1, 0.2], [23.8, 23.9], [47.9, 48.1]],
    "lanes seven hours apart": [[20, 27], [44, 51]],
    "three builds a day": [[2, 10, 18], [26, 34, 42]],
    "work that never pauses": [list(range(0, 24, 2)), list(range(24, 48, 2))],
    "dates without times": [[0, 0], [24, 24]],
}


def evenings_of(hours, commits):
    return evening_numbers(3600 * np.array(hours, float), np.array(commits)).tolist()


@pytest.mark.parametrize("evenings", EVENINGS.values(), ids=EVENINGS)
def test_attempts_without_a_run_id_are_grouped_by_their_pauses(home, evenings):
    start = now().replace(hour=0, minute=0, second=0) - timedelta(days=3)
    made = [
        nights(".", run_id=None, check=f"check{n}", commit=f"c{night}", started_at=at)
        for night, hours in enumerate(evenings)
        for n, at in enumerate(start + timedelta(hours=hour) for hour in hours)
    ]

    grouped = found(home, *made).nights

    assert [len(n.attempts) for n in (*grouped.before, grouped.tonight)] == list(map(len, evenings))


def test_half_a_days_pause_ends_a_night_only_with_a_new_commit():
    assert (evenings_of([14, 1], [0, 0]), evenings_of([14, 1], [1, 0])) == ([0, 0], [1, 0])


def history_until(ago):
    """Two checks break together five nights ago, another later, and a lane falls silent."""
    both = [nights("." * 24 + "X" * 6, check=name) for name in ("one", "two")]
    later = nights("." * 28 + "XX", check="later", fault=OOM)
    every = [*both, later, nights("." * 26, ago=4, lane="a100")]
    return [[a for a in made if int(a.run_id.removeprefix("night-")) >= ago] for made in every]


def told(findings):
    summary = json_summary(findings, list_faults(findings))
    return [summary[key] for key in ("verdict", "summary", "changes", "incidents", "faults")]


@pytest.mark.parametrize("ago", [3, 5])
def test_an_earlier_night_says_what_it_said_when_it_was_the_latest(home, tmp_path, ago):
    then = found(Home(tmp_path / "then"), *history_until(ago), run_id=f"night-{ago}")
    date = then.verdict.started_at.date().isoformat()

    by_id = found(home, *history_until(0), run_id=f"night-{ago}")

    assert then.news
    assert told(by_id) == told(found(home, night=date)) == told(then)


def test_each_night_has_a_page_that_knows_nothing_later(home):
    broken = nights("..XX")
    began = broken[-1].started_at + timedelta(minutes=5)
    asked = {"format": 1, "question": "q", "command": "nightowl bisect maths", "folder": "."}
    answer = {"status": "finished", "verdict": "culprit", "blamed": ["abc123"]}
    about = {"check": "maths", "lane": "l4", "signature": IMA.signature, "kind": "bisect"}
    save_hunt(home, Hunt(id="h", started_at=began, updated_at=began, **asked, **answer, **about))
    made = now().date() + timedelta(days=30)
    entry = Entry(
        check="maths", lane="l4", signature=IMA.signature, reason="r", expires=made, rate=1
    )
    schedule = Schedule({"l4": ["maths", "added"]})

    report = reported(
        home, broken, nights(".", check="added"), quarantine=[entry], schedule=schedule
    )

    first, _, third, last = (Page(p).text for p in sorted(home.report_folder.glob("nights/*")))
    assert "The night passed on l4." in first
    assert "Its verdict leaves out added, which" in first
    assert "illegal" not in first
    assert "The night failed in 1 check on l4." in third
    assert ("Culprit: abc123" in third, "Culprit: abc123" in last) == (False, True)
    assert report.findings.verdict.word == "passed"
    assert "3 of 4 nights passed" in Page(home.report_folder / "nights.html").text


@pytest.mark.parametrize("is_dated", [True, False])
def test_an_entry_added_today_turns_no_earlier_night_green(quick, home, tmp_path, is_dated):
    record(home, nights("..X....X.."))
    assert quick("quarantine", "add", "maths", "--reason", "a race", "--days", 3).status == 0
    file = tmp_path / "ci" / "quarantine.yaml"
    if not is_dated:
        file.write_text(file.read_text().replace("added:", "# added:"))

    quick("report")

    night = Page(sorted(home.report_folder.glob("nights/*"))[7]).text
    assert ("The night failed" if is_dated else "is taken to have stood") in night


def test_a_run_that_reported_nothing_still_leads_to_the_nights_before(home):
    first = Page(reported(home, nights(".X"), run_id="lost").index)

    assert 'nothing reported under the run id "lost"' in first.text
    assert "1 of 2 nights passed" in Page(home.report_folder / "nights.html").text


def test_past_the_budget_a_night_costs_no_survey_and_offers_its_own_report(
    quick, home, monkeypatch
):
    record(home, nights(".X..") + nights("....", check="other"))
    monkeypatch.setattr(past, "SURVEY_SECONDS", 0)
    surveys, examine = [], Surveyor.examine
    monkeypatch.setattr(Surveyor, "examine", lambda *call: surveys.append(call) or examine(*call))

    quick("report")

    assert len(surveys) == 1
    second = sorted(home.report_folder.glob("nights/*"))[1]
    assert "maths on l4 (had passed)" in Page(second).text
    (line,) = offered_in(second.read_text())
    assert "The night failed" in run_offered(quick, line).out
    assert quick("report", "--night", "1999-01-01").status == 2


@pytest.mark.slow
def test_a_lane_that_falls_silent_is_news_once_and_can_catch_up(nightowl, quick, home, tmp_path):
    lanes = {"cpu": {"vendor": "cpu"}, "arm": {"vendor": "cpu"}}
    write_matrix(
        tmp_path, {"maths": {"kind": "command", "command": ["true"], "lanes": [*lanes]}}, lanes
    )
    record(home, nights("....", lane="cpu") + nights("..", ago=2, lane="arm", host="pi"))

    silent, still = (quick("report", "--json", "--run-id", f"night-{n}").json for n in (1, 0))

    assert [(news["name"], news["after"]) for news in silent["changes"]] == [("arm", "missing")]
    assert (silent["next"], still["changes"]) == (None, [])
    assert "from pi." in Page(home.report_folder / "index.html").text
    assert run_offered(nightowl, still["next"]["command"]).status == 0
    back = quick("report", "--json").json
    assert (back["verdict"], back["changes"][0]["after"]) == ("passed", "back")


def test_an_incident_leads_and_its_checks_get_no_leads_of_their_own(home):
    leads = find_leads(found(home, *history_until(0))).shown

    assert [(lead.word, lead.checks) for lead in leads] == [
        ("incident", ["one", "two"]),
        ("new", ["later"]),
        ("missing", []),
    ]
    assert leads[0].offers[0].command.endswith("--bad c995 one")


def test_an_incident_whose_checks_passed_follows_what_made_the_night_red(home):
    lulled = [nights("." * 24 + "XXXXX.", check=name) for name in ("one", "two")]

    leads = find_leads(found(home, *lulled, nights("..X", fault=OOM))).shown

    assert [(lead.word, lead.checks) for lead in leads] == [
        ("new", ["maths"]),
        ("open", ["one", "two"]),
    ]
