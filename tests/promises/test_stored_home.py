"""What a release stored opens whole. The site in each test is one that the release wrote."""

import json

import msgspec
import pytest

from flaky_tracker.home import Home
from flaky_tracker.hunts import load_hunts
from tests.promises.interfaces import configuration_hashes
from tests.promises.records import each_release, lines, refuse
from tests.promises.stored_site import HUNT_FOLDER, INTERRUPTED_REPRO, unpack
from tests.support.gates import set_faults
from tests.support.in_process import InProcess

pytestmark = each_release
MIGRATE = "Users have files like these. Read them as before, or add a tested migration."


@pytest.fixture
def site(release, tmp_path):
    return unpack(release, tmp_path)


@pytest.fixture
def quick(site, capsys):
    return InProcess(site, capsys)


def differences(stored, read, path):
    """Where `read` lacks or changes something of `stored`. It may hold more."""
    if isinstance(stored, dict) and isinstance(read, dict):
        for key, value in stored.items():
            yield from differences(value, read.get(key, "absent"), f"{path}.{key}")
    elif isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        for place, value in enumerate(stored):
            yield from differences(value, read[place], f"{path}[{place}]")
    elif stored != read:
        yield f"{path} was {stored!r} and is read as {read!r}"


def plain(record):
    return json.loads(msgspec.json.encode(record))


def stored_attempts(site):
    files = site.home.glob("bundles/*/attempts.jsonl")
    return {each["id"]: each for path in files for each in map(json.loads, lines(path))}


def test_every_field_of_every_plan_attempt_and_hunt_is_read(site):
    home = Home(site.home)
    hunts, problems = load_hunts(home)
    plans = [json.loads(path.read_text()) for path in site.home.glob("bundles/*/plan.json")]
    stored = {
        "plans": {plan["id"]: plan for plan in plans},
        "attempts": stored_attempts(site),
        "hunts": {p.stem: json.loads(lines(p)[-1]) for p in site.home.glob("hunts/*.json*")},
    }
    read = {
        "plans": {bundle.plan().id: bundle.plan() for bundle in home.bundles()},
        "attempts": {each.id: each for bundle in home.bundles() for each in bundle.attempts()},
        "hunts": {hunt.id: hunt for hunt in hunts},
    }
    assert all(stored.values())
    refuse([*map(str, problems), *differences(stored, plain(read), "home")], MIGRATE)


@pytest.mark.parametrize("index", ["kept", "lost"])
def test_the_states_are_the_same_and_follow_the_rename(quick, release, index):
    recorded = json.loads((release / "states.json").read_text())
    if index == "lost":
        (quick.home / "index.sqlite").unlink()
    result = quick(*recorded["call"])
    rows = {(row["check"], row["lane"]): row for row in result.json["rows"]}
    were = {(row["check"], row["lane"]): row for row in recorded["rows"]}
    assert ("new-name", "l4") in were
    assert rows.keys() == were.keys()
    refuse(differences(were, rows, "status"), MIGRATE)


def test_an_imported_file_is_still_known(quick):
    result = quick("import", "history.csv", "--json").json
    assert (result["attempts_added"], result["duplicates"]) == (0, 20)


def test_the_report_shows_the_stored_checks(quick):
    assert quick("report", "--out", "report").status == 0
    page = (quick.folder / "report/index.html").read_text()
    assert [name for name in ("maths", "flaky", "new-name") if name not in page] == []


def test_every_check_of_the_released_matrices_keeps_its_hash(site, release):
    changed = set(lines(release / "hashes.txt")) - set(configuration_hashes(site.folder))
    refuse(
        sorted(changed),
        "These hashes changed, which cuts users' histories and voids their baselines. A new key "
        "must stay out of the hash while it has its default.",
    )


def test_a_new_run_has_the_same_hashes_and_is_held_to_the_baseline(site):
    before = stored_attempts(site)
    set_faults(site.folder / "ci", wrong=list(range(1, 16)))  # 25 of 40 clear the threshold
    result = site("run", "maths", "--json")
    [new] = [each for name, each in stored_attempts(site).items() if name not in before]
    [old] = [each for each in before.values() if each["check"] == "maths"]
    assert new["config_hash"] == old["config_hash"]
    assert (result.status, new["metrics"]["baseline_accuracy"]) == (1, 1.0)
    assert "dropped below the baseline" in new["message"]


def test_the_quarantined_fault_leaves_a_run_green(site):
    result = site("run", "flaky", "--json")
    assert (result.status, result.json["attempts"][0]["outcome"]) == (0, "failed")


def test_the_interrupted_hunt_resumes_and_repeats_no_run(site):
    [hunt] = [each for each in load_hunts(Home(site.home))[0] if each.status == "interrupted"]
    result = site("repro", "--resume", *INTERRUPTED_REPRO[1:], cwd=HUNT_FOLDER)
    assert f"Resuming {hunt.id} after 2 runs" in result.err
    assert (result.json["attempts"], len(lines(site.folder / "slow-runs"))) == (5, 3)
