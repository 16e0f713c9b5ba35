from datetime import date

import pytest

from flaky_tracker.diagnosis import known_fault, signed_anew
from flaky_tracker.home import Home
from flaky_tracker.quarantine import Entry, Quarantine, excuse
from flaky_tracker.quarantine.proposals import FaultHistory, propose
from flaky_tracker.states.survey import survey
from flaky_tracker.succession import with_heirs
from harness.hunt.evidence import Lead
from tests.support.histories import FIVE_OF_48, history, stored, surveyed

ANY_CRASH = known_fault("segfault", "segmentation fault", symptom=True)
IN_SAMPLER = signed_anew(ANY_CRASH, "segmentation fault in sample")
IN_LOADER = signed_anew(ANY_CRASH, "segmentation fault in load")
OLD_NIGHTS = history(FIVE_OF_48, fault=ANY_CRASH)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def counts(found):
    return {each.title: each.failures for each in found.signatures}


def quarantine(home, fault):
    fields = {"check": "maths", "lane": "l4", "reason": "A race", "expires": date(2026, 2, 1)}
    return Quarantine(home.folder, (Entry(**fields, signature=fault.signature, rate=0.1),))


@pytest.mark.parametrize(
    ("seen", "read"), [("oo", "oo"), ("ooab", "aaab"), ("oao", "aao"), ("oacb", "cccb")]
)
def test_the_first_successor_takes_what_came_before_it(seen, read):
    assert with_heirs(seen, {"a": "o", "b": "o", "c": "ao"}) == list(read)


def test_a_symptom_is_handed_over_within_its_check_and_never_to_a_pull_request(home):
    found = surveyed(
        home,
        OLD_NIGHTS,
        history("X.X", fault=ANY_CRASH, check="other"),
        history("X", 49, fault=IN_LOADER, pull_request="7"),
        history("X", 50, fault=IN_SAMPLER) + history("X", 51, fault=IN_LOADER),
    )
    assert counts(found) == {IN_SAMPLER.title: 6, IN_LOADER.title: 1, ANY_CRASH.title: 2}


def test_a_specific_fault_is_handed_over_in_every_check(home):
    old = known_fault("unknown", "TypeError: no len")
    new = signed_anew(old, "TypeError: no len in pad")
    histories = history("X.X", fault=old, check="other"), history("X", 9, fault=new)
    assert counts(surveyed(home, *histories)) == {new.title: 3}


@pytest.mark.parametrize(
    ("entered", "latest", "expected"),
    [
        (ANY_CRASH, history("X", 50, fault=IN_SAMPLER), "covered"),
        (ANY_CRASH, history("XXXXX", 50, fault=IN_SAMPLER), "rate_risen"),
        (IN_SAMPLER, history("X", 50, fault=IN_LOADER), None),
        (IN_SAMPLER, history("X", 50, fault=ANY_CRASH), None),
    ],
)
def test_an_entry_covers_its_fault_under_a_later_signature(home, entered, latest, expected):
    store = stored(home, OLD_NIGHTS, latest[:-1])
    found = excuse(quarantine(home, entered), latest[-1], store, "main")
    assert (found and found.standing) == expected


def test_a_fault_is_proposed_at_its_whole_rate_and_not_twice(home):
    nights = OLD_NIGHTS + history("X.", 48, fault=IN_SAMPLER)
    store = stored(home, nights)
    found = survey(store, as_of=nights[-1].started_at, branch="main")
    [added] = propose(Quarantine(home.folder, ()), found, FaultHistory(store, "main"))
    assert (added.entry.signature, added.entry.rate) == (IN_SAMPLER.signature, 0.12)
    assert propose(quarantine(home, ANY_CRASH), found, FaultHistory(store, "main")) == []


def test_a_hunt_knows_a_recorded_fault_under_its_later_signature():
    assert Lead("recorded", ANY_CRASH).matches(IN_SAMPLER)
    assert Lead("as asked", wanted=ANY_CRASH.signature[:6]).matches(IN_SAMPLER)
    assert not Lead("recorded", IN_LOADER).matches(IN_SAMPLER)
