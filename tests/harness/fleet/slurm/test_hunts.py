import pytest

from flaky_tracker.home import Home
from tests.support.engines import write_matrix
from tests.support.records import attempt, record
from tests.support.repos import PASSES, Repo, fails

ODD_TASKS_FAIL = ("--", "sh", "-c", "exit $((SLURM_ARRAY_TASK_ID % 2))")
TRUE = {"kind": "command", "command": ["true"]}


def test_repro_is_one_array_taken_in_the_order_of_submission(nightowl, slurm, call):
    slurm.schedule = lambda waiting: waiting[-1].run()

    result = call("repro", "-n", "4", *ODD_TASKS_FAIL)

    assert (result.status, result.json["attempts"], result.json["failures"]) == (1, 4, 2)
    assert {(job.array, job.options["--array"]) for job in slurm.jobs} == {("100", "0-3%8")}
    (bundle,) = Home(nightowl.home).bundles()
    assert [attempt.outcome for attempt in bundle.attempts()] == ["passed", "failed"] * 2


def test_a_failure_is_replayed_on_its_own_lane(nightowl, slurm, call):
    lanes = {name: {"vendor": "cpu", "slurm": {"features": name}} for name in ("barn", "tawny")}
    check = {"kind": "command", "command": ["false"], "lanes": [*lanes]}
    write_matrix(nightowl.folder, {"check": check}, lanes)
    failure = call("run").json["attempts"][1]

    result = call("repro", "--attempt", failure["id"], "-n", "1")

    assert (result.json["failures"], slurm.jobs[-1].options["--constraint"]) == (1, "tawny")


def test_a_long_repro_puts_several_attempts_in_a_task(slurm, call):
    result = call("repro", "-n", "19", "-j", "1", "--", "true")

    assert (result.json["attempts"], len(slurm.jobs)) == (19, 8)


def test_crashes_that_finish_ahead_of_their_turn_do_not_count(nightowl, slurm, call):
    def schedule(waiting):
        for job in (waiting[0], waiting[1], waiting[3], waiting[5]):
            job.run()
        raise KeyboardInterrupt

    slurm.schedule = schedule
    result = call("repro", "-n", "6", *ODD_TASKS_FAIL)

    assert (result.status, result.json["attempts"], result.json["failures"]) == (130, 2, 1)
    assert sum(len(bundle.attempts()) for bundle in Home(nightowl.home).bundles()) == 4


def test_a_lost_run_is_not_judged_and_a_refusal_stops_the_hunt(slurm, call):
    def schedule(waiting):
        waiting[0].state = "PREEMPTED"
        waiting[1].run()

    slurm.schedule = schedule
    lost = call("repro", "-n", "2", "--", "true")
    slurm.refusal = "Invalid account"
    refused = call("repro", "--", "true")

    assert (lost.status, lost.json["attempts"], lost.json["unjudged"]) == (0, 1, 1)
    assert (refused.status, "Invalid account" in refused.json["error"]) == (3, True)


def test_verify_runs_several_attempts_at_a_time(nightowl, slurm, call):
    before, after = Repo(nightowl.folder).line([fails(), PASSES])
    env = {"RUNS": str(nightowl.home.with_name("runs"))}

    result = call("verify", "--before", before, "--after", after, "--", "./check.sh", env=env)

    assert (result.status, result.json["verdict"]) == (0, "fixed")
    assert sum(job.array == slurm.jobs[0].array for job in slurm.jobs) > 1


def test_a_hunt_needs_one_lane_and_not_its_hardware(nightowl, slurm, call):
    lanes = {name: {"vendor": "nvidia", "slurm": {"features": name}} for name in ("l4", "a100")}
    write_matrix(nightowl.folder, {"check": TRUE | {"lanes": [*lanes]}}, lanes)

    unchosen = call("repro", "check")
    call("repro", "check", "-n", "1", "--lane", "a100")

    assert (unchosen.status, "--lane from l4, a100" in unchosen.err) == (2, True)
    assert [job.options["--constraint"] for job in slurm.jobs] == ["a100"]


@pytest.mark.slow
def test_an_earlier_comparison_does_not_stand_in_for_a_lost_job(nightowl, slurm, call):
    commit = Repo(nightowl.folder).commit("first")
    lanes = {name: {"vendor": "cpu", "slurm": {}} for name in ("kept", "lost")}
    write_matrix(nightowl.folder, {"check": TRUE | {"lanes": [*lanes]}}, lanes)
    ends = ("--before", commit, "--after", commit)
    assert nightowl("compare", *ends, "--lane", "lost").status == 0

    def schedule(waiting):
        waiting[0].run()
        waiting[1].state = "TIMEOUT"

    slurm.schedule = schedule
    result = call("compare", *ends)

    kept, lost = result.json["rows"]
    assert (result.status, kept["lane"], lost["verdict"]) == (3, "kept", "missing")
    assert kept["verdict"] != "missing"
    assert "reached its time limit" in lost["evidence"]


def test_a_night_on_slurm_hunts_its_failure_there(nightowl, slurm, call):
    repo = Repo(nightowl.folder)
    commits = [repo.commit("a change", {"status": status}) for status in "001"]
    check = {"kind": "command", "command": ["sh", "-c", "exit $(cat ../status)"], "lanes": ["barn"]}
    lanes = {"barn": {"vendor": "cpu", "slurm": {"features": "barn"}}}
    write_matrix(nightowl.folder, {"it": check}, lanes, hunt={"repo": ".."})
    record(Home(nightowl.home), [attempt(check="it", lane="barn", commit=commits[0])])

    result = call("run", "--hunt", "--commit", commits[-1], "-j", 1)

    [pursuit] = result.json["hunts"]
    assert (result.status, pursuit["bisect"]["commit"]) == (1, commits[2])
    assert len(slurm.jobs) == 1 + pursuit["repro"]["runs"] + pursuit["bisect"]["runs"]
    assert {job.options["--constraint"] for job in slurm.jobs} == {"barn"}
