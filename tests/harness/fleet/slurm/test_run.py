import gc
import os
import time

import pytest

from flaky_tracker.home import Home
from harness.fleet.slurm import queue
from harness.fleet.slurm.tools import SlurmError
from tests.support.engines import gsm8k_check, write_matrix

TRUE = {"kind": "command", "command": ["true"]}
FALSE = {"kind": "command", "command": ["false"]}


class Killed(BaseException):
    """The submitter ends without cleaning up."""


def cpu(**slurm):
    return {"cpu": {"vendor": "cpu", "slurm": slurm}}


def results(result):
    return [(attempt["check"], attempt["outcome"]) for attempt in result.json["attempts"]]


def recorded(nightowl):
    return [attempt for bundle in Home(nightowl.home).bundles() for attempt in bundle.attempts()]


def die_after_the_first_job(slurm, call):
    def schedule(waiting):
        waiting[0].run()
        raise Killed

    usual, slurm.schedule = slurm.schedule, schedule
    # In a process that lives on, only the end of its frames releases its locks.
    try:
        call("run")
    except Killed as killed:
        killed.__traceback__ = None
    else:
        pytest.fail("it was not killed")
    gc.collect()
    slurm.schedule = usual


def test_lanes_become_arrays_and_one_verdict_in_one_bundle(nightowl, slurm, call):
    lanes = cpu(partition="night", features="barn, tawny", max_jobs=3)
    lanes |= {"other": {"vendor": "cpu", "slurm": {}}, "desk": {"vendor": "cpu"}}
    checks = {"good": TRUE | {"lanes": [*lanes]}, "bad": FALSE, "off": TRUE | {"skip": "not now"}}
    write_matrix(nightowl.folder, checks, lanes)

    result = call("run")

    assert result.status == 1
    assert results(result) == [
        *(("good", "passed"), ("bad", "failed"), ("off", "skipped"), ("good", "passed")),
    ]
    assert "Not checked, for want of `slurm:` keys: desk" in result.json["summary"]
    options = slurm.jobs[0].options
    assert (options["--constraint"], options["--array"]) == ("barn&tawny", "0-1%3")
    (bundle,) = Home(nightowl.home).bundles()
    failed = next(attempt for attempt in bundle.attempts() if attempt.outcome == "failed")
    assert (failed.host, bool(bundle.log_path(failed, "output"))) == ("node1", True)
    assert not list(nightowl.home.glob("slurm/*"))
    assert "scancel" not in {words[0] for words in slurm.calls}


def test_checks_that_share_an_engine_share_a_job(nightowl, slurm, call, journal):
    write_matrix(nightowl.folder, {name: gsm8k_check(nightowl.folder) for name in "ab"})

    result = call("run")

    assert (results(result), len(slurm.jobs)) == ([("a", "passed"), ("b", "passed")], 1)
    assert len(journal.starts()) == 1


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ("NODE_FAIL", "lost its node"),
        ("PREEMPTED", "was pre-empted"),
        ("TIMEOUT", "reached its time limit"),
        ("OUT_OF_MEMORY", "ran out of the memory"),
        ("CANCELLED", "was cancelled"),
        ("FAILED", "needs a file system that this host shares"),
        (None, "no longer known to Slurm"),
    ],
)
def test_a_job_that_slurm_ends_is_infra_and_the_rest_counts(nightowl, slurm, call, state, said):
    write_matrix(nightowl.folder, {"kept": TRUE, "lost": FALSE})

    def schedule(waiting):
        waiting[0].run()
        waiting[0].state = waiting[1].state = state

    slurm.schedule = schedule
    result = call("run")

    assert (result.status, results(result)) == (3, [("kept", "passed"), ("lost", "infra")])
    assert said in result.json["attempts"][1]["message"]


def test_one_partitions_reason_does_not_end_a_job_that_has_another(nightowl, slurm, call):
    write_matrix(nightowl.folder, {"check": TRUE}, cpu(partition=["night", "gpu"]))

    def schedule(waiting):
        if waiting[0].reason == "BadConstraints":
            waiting[0].run()
        waiting[0].reason = "BadConstraints"

    slurm.schedule = schedule
    assert results(call("run")) == [("check", "passed")]


@pytest.mark.parametrize(("reason", "wait"), [("Resources", 0.001), ("BadConstraints", 3600)])
def test_a_job_that_is_never_scheduled_is_given_up(nightowl, slurm, call, reason, wait):
    write_matrix(nightowl.folder, {"check": TRUE}, cpu(max_wait_seconds=wait))
    slurm.schedule = lambda waiting: setattr(waiting[0], "reason", reason)

    result = call("run")

    assert (result.status, slurm.jobs[0].state) == (3, "CANCELLED")
    assert f"was never scheduled: {reason}" in result.json["attempts"][0]["message"]


def test_a_job_that_was_given_up_and_yet_runs_records_nothing(nightowl, slurm, call):
    counted = {"kind": "command", "command": ["sh", "-c", "echo >> runs"], "repeat": 2}
    write_matrix(nightowl.folder, {"check": counted})

    def schedule(waiting):
        if len(waiting) == 2:
            waiting[0].state = "NODE_FAIL"
        else:
            slurm.jobs[0].run()
            waiting[0].run()
            waiting[0].run()  # as a requeued job does

    slurm.schedule = schedule

    assert results(call("run")) == [("check", "infra"), ("check", "passed")]
    assert (nightowl.folder / "ci" / "runs").read_text() == "\n"
    assert len(recorded(nightowl)) == 2


def test_a_refusal_and_a_node_of_another_lane_are_infra(nightowl, slurm, call):
    lanes = {"l4": {"vendor": "nvidia", "slurm": {"partition": "gpu"}}}
    write_matrix(nightowl.folder, {"check": TRUE | {"lanes": ["l4"]}}, lanes)

    misplaced = call("run")
    slurm.refusal = "Invalid account"
    refused = call("run")

    assert (misplaced.status, refused.status, slurm.jobs[0].options["--gres"]) == (3, 3, "gpu:1")
    assert 'this host is not lane "l4"' in misplaced.json["attempts"][0]["message"]
    assert "was refused: sbatch failed: Invalid account" in refused.json["attempts"][0]["message"]


def test_ctrl_c_keeps_what_had_finished(nightowl, slurm, call):
    write_matrix(nightowl.folder, {"done": TRUE, "undone": TRUE})

    def schedule(waiting):
        waiting[0].run()
        raise KeyboardInterrupt

    slurm.schedule = schedule
    result = call("run")

    assert (result.status, results(result)) == (130, [("done", "passed"), ("undone", "missing")])
    assert slurm.jobs[1].state == "CANCELLED"
    assert len(Home(nightowl.home).bundles()) == 1


def test_a_second_call_picks_up_and_another_question_does_not(nightowl, slurm, call):
    write_matrix(nightowl.folder, {"first": TRUE, "second": TRUE})
    die_after_the_first_job(slurm, call)
    assert [attempt.check for attempt in recorded(nightowl)] == ["first"]

    assert "Picking up" not in call("run", "second").err
    result = call("run")

    assert "Picking up" in result.err
    assert (results(result), len(slurm.jobs)) == ([("first", "passed"), ("second", "passed")], 3)
    assert sorted(attempt.check for attempt in recorded(nightowl)) == ["first", "second", "second"]


def test_last_nights_jobs_are_no_answer_tonight(nightowl, slurm, call):
    write_matrix(nightowl.folder, {"check": TRUE})
    die_after_the_first_job(slurm, call)
    for path in nightowl.home.glob("slurm/**/*"):
        os.utime(path, (time.time() - 86400,) * 2)

    result = call("run")

    assert (result.status, len(slurm.jobs), len(recorded(nightowl))) == (0, 2, 2)


def test_a_silent_controller_is_borne_and_then_leaves_the_jobs(nightowl, slurm, call, monkeypatch):
    write_matrix(nightowl.folder, {"check": TRUE})

    def run_unseen(waiting):
        waiting[0].run()
        unreachable(waiting)

    def unreachable(waiting):
        raise SlurmError("squeue failed: Unable to contact slurm controller")

    slurm.schedule = run_unseen
    borne = call("run")
    slurm.schedule = unreachable
    monkeypatch.setattr(queue, "_SILENCE_SECONDS", 0)
    left = call("run")

    assert (borne.status, left.status, slurm.jobs[1].state) == (0, 3, "PENDING")
    assert "the same call picks them up" in left.err


def test_names_stay_text_and_secrets_stay_out_of_files(nightowl, slurm, call):
    name, secrets = "$(touch x); `y` '\" #SBATCH %j", ["tok-in-env", "k3y", "hosts-own-secret"]
    test = 'test "$HF_TOKEN $2 $3" = "$(cat expected)" && test -z "$NIGHTOWL_SLURM_SECRETS"'
    command = ["sh", "-c", test, "sh", "--api-key", *secrets[1:]]
    check = {"kind": "command", "command": command, "env": {"HF_TOKEN": secrets[0]}}
    write_matrix(nightowl.folder, {name: check}).with_name("expected").write_text(" ".join(secrets))
    files = []

    def schedule(waiting):
        waiting[0].run()
        files.extend(path.read_bytes() for path in nightowl.home.glob("slurm/*/*/*.*"))

    slurm.schedule = schedule
    result = call("run", env={"MY_SECRET": secrets[2]})

    assert results(result) == [(name, "passed")]
    assert "touch" not in slurm.jobs[0].script + repr(slurm.calls)
    assert len(files) == 3
    assert not [s for s in secrets if s.encode() in b"".join(files) + repr(slurm.calls).encode()]


def test_without_sbatch_it_says_so(nightowl, call, tmp_path):
    write_matrix(nightowl.folder, {"check": TRUE})

    result = call("run", env={"PATH": str(tmp_path)})

    assert result.status == 2
    assert "needs `sbatch`, which is not on the PATH" in result.err


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"partition": "nigth"}, 'partition "nigth", which the cluster does not have; did you'),
        ({"partition": "night", "features": "l4"}, 'feature "l4", which no node of partition'),
        ({"features": ["l4", "nvlink"]}, "has l4 and nvlink at once"),
        ({"gpus": 1}, "set `gpus: 0`"),
        ({"partition": "gpu", "gpus": 3, "gpu_type": "a100"}, "have at most 2"),
        ({"partition": "gpu", "gpus": 1, "gpu_type": "A100"}, 'did you mean "a100"'),
        ({"time_limit_seconds": 9000}, 'partition "night" allows 7200'),
        ({"partition": "a b"}, "no name that Slurm could have"),
        ({"options": "--wai"}, "could not follow such a job"),
        ({"options": "-A lab"}, "as one long option"),
    ],
)
def test_bad_keys_are_named_before_anything_is_submitted(nightowl, slurm, call, keys, said):
    write_matrix(nightowl.folder, {"check": TRUE}, cpu(**keys))

    result = call("run")

    assert (result.status, slurm.jobs) == (2, [])
    assert result.err.startswith("error: ci/matrix.yaml:")
    assert said in result.err


def test_a_wholly_skipped_lane_is_incomplete_for_the_run_as_for_the_report(nightowl, slurm, call):
    lanes = cpu() | {"other": {"vendor": "cpu", "slurm": {}}}
    checks = {"good": TRUE, "off": TRUE | {"skip": "not now", "lanes": ["other"]}}
    write_matrix(nightowl.folder, checks, lanes)

    result = call("run", "--nightly")

    assert (result.status, result.json["lanes"]) == (3, {"cpu": "passed", "other": "incomplete"})
    assert "everything was skipped on other" in result.json["summary"]
    assert nightowl("report", "--check").status == 3
