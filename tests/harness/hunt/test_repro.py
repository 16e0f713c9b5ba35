import shlex
import signal

import pytest

from flaky_tracker.home import Home
from flaky_tracker.hunts import load_hunts
from flaky_tracker.importers.names import check_name
from nightowl_base.intervals import wilson_interval
from tests.support.cli import REPOSITORY, finish
from tests.support.engines import model_check, wait_until, write_matrix
from tests.support.repos import IMA, fails, script

EVERY_THIRD = f'((n % 3)) || {{ echo "{IMA}"; exit 1; }}'


def bash(body):
    return ["--", "bash", "-c", script(body)]


def test_counts_exactly_n_attempts_by_kind_and_signature(nightowl, runs):
    body = f"((n != 1)) || exit 125; ((n != 2)) || kill -SEGV $$; {EVERY_THIRD}"
    result = nightowl("repro", "-n", 9, "--json", *bash(body), env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert (result.status, len(runs())) == (1, 9)
    assert ("msgspec" in result.err, "numpy" in result.err) == (True, False)
    found = result.json
    assert (found["attempts"], found["failures"], found["unjudged"]) == (8, 4, 1)
    assert (found["rate"], found["interval"]) == (0.5, list(wilson_interval(4, 8)))
    assert found["kinds"] == {"illegal_memory_access": 3, "segfault": 1}
    assert [fault["failures"] for fault in found["faults"]] == [3, 1]


def test_a_pass_is_a_pass_whatever_it_prints_and_says_what_is_ruled_out(hunt):
    result = hunt("repro", "-n", 14, "--", "echo", IMA, "--json")
    assert result.status == 0
    assert "no failure in 14 attempts, which rules out a rate of 19% or more" in result.out


@pytest.mark.parametrize(
    ("options", "body", "expected", "status"),
    [
        (["--until-failure"], EVERY_THIRD, 3, 1),
        (["--until-failure", "-n", 2], EVERY_THIRD, 2, 0),
        (["--precision", 0.1], "true", 16, 0),
        (["--max-time", "0.1s"], "sleep 0.15", 1, 0),
        (["--until-failure"], "exit 125", 10, 3),
        (["-n", 1, "--timeout", 0.1], "sleep 20", 1, 1),
    ],
)
def test_stops(hunt, runs, options, body, expected, status):
    assert (hunt("repro", *options, *bash(body)).status, len(runs())) == (status, expected)


def test_workers_run_at_once_and_a_run_that_has_begun_is_counted(hunt, runs):
    # The first run passes only once the second has failed.
    body = "mkdir first || { touch second; exit 1; }; until [ -e second ]; do sleep 0.01; done"
    result = hunt(
        "repro", "-j", 2, "-n", 2, "--until-failure", "--timeout", 20, "--json", *bash(body)
    )
    assert (result.json["attempts"], result.json["failures"]) == (2, 1)


def test_records_head_branch_name_and_a_dirty_tree(hunt, repo, recorded):
    head = repo.commit("one", {"sub/file": "a"})
    hook = {"GIT_DIR": "/nowhere", "GIT_INDEX_FILE": "/nowhere"}
    hunt("repro", "-n", 1, "--name", "mine", "--", "true", cwd=repo.folder / "sub", env=hook)
    (repo.folder / "sub/file").write_text("b")
    hunt("repro", "-n", 1, "--", "true", cwd=repo.folder)

    clean, dirty = recorded()
    assert (clean["check"], clean["commit"], clean["branch"]) == ("mine", head, "main")
    assert (clean.get("modified"), dirty.get("modified")) == (None, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "no-such-program"], '"no-such-program" is not on PATH'),
        (["--", "./plain"], "is not executable"),
        (["--", "./windows"], "names the interpreter '/bin/sh\\r'"),
        (["--", "sh", "absent.sh"], '"absent.sh" does not exist'),
        (["sh", "it.sh"], "a command goes after `--`"),
        (["check", "--", "true"], "not both"),
        (["--max-time", "soon", "--", "true"], '--max-time is "soon"'),
        (["--precision", 5, "--", "true"], "give a fraction"),
        (["--warm", "--", "true"], "starts none"),
        (["--name", " ", "--", "true"], "--name"),
        (["--attempt", "abc"], 'no attempt has the id "abc"'),
    ],
)
def test_a_wrong_call_is_refused_before_any_run(hunt, nightowl, recorded, arguments, message):
    (nightowl.folder / "plain").write_text("true")
    (nightowl.folder / "windows").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (nightowl.folder / "windows").chmod(0o755)
    result = hunt("repro", *arguments)
    assert (result.status, recorded()) == (2, [])
    assert message in result.err


def test_alone_it_says_what_can_be_run_and_then_takes_the_latest_failure(hunt, nightowl, recorded):
    def write(command):
        write_matrix(nightowl.folder, {"smoke": {"kind": "command", "command": command}})

    write(["false"])
    assert "\n  nightowl repro -n 10 smoke" in hunt("repro").err
    hunt("repro", "-n", 1, "smoke", env={"VLLM_USE_DEEP_GEMM": "0"})
    write(["true"])

    result = hunt("repro", "-n", 2)

    assert result.status == 1
    assert "The matrix has changed since" in result.out
    assert "VLLM_USE_DEEP_GEMM is absent, was 0" in result.out
    assert [attempt.get("modified") for attempt in recorded()] == [None, True, True]


@pytest.mark.parametrize("parameters", ["1/2", "x" * 300, "x" * 600])
def test_a_command_can_be_recorded_under_any_imported_tests_name(hunt, recorded, parameters):
    name = f"test_a::test_b[{parameters}]"
    hunt("repro", "-n", 1, "--name", name, "--", "true")
    assert recorded()[0]["check"] == check_name(f"test_a.py::test_b[{parameters}]")


def test_alone_under_make_it_suggests_what_works_there(hunt):
    result = hunt("repro", cwd=REPOSITORY)
    assert "\n  make repro CHECK=gsm8k-smollm2 N=10" in result.err
    assert "\n  .venv/bin/nightowl repro -n 10 -- " in result.err


def test_a_replay_runs_where_it_ran_and_no_secret_is_stored(hunt, nightowl, repo, recorded):
    repo.commit("one", {"check.sh": script(fails())})
    hunt("repro", "-n", 1, "--", "./check.sh", cwd=repo.folder)
    assert hunt("repro", "-n", 1, "--attempt", recorded()[0]["id"][:6]).status == 1

    hunt("repro", "-n", 1, "--", "false", "--api-key", "hunter2hunter2")
    assert "held a secret" in hunt("repro").err
    stored = [path for path in nightowl.home.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"hunter2" in path.read_bytes()]


def test_an_engine_is_fresh_unless_it_is_to_stay_warm(hunt, nightowl, journal, recorded):
    write_matrix(nightowl.folder, {"it": model_check("logprobs", nightowl.folder, expected_nll=2)})
    assert hunt("repro", "it", "-n", 2).status == 0
    assert len(journal.starts()) == 2
    assert hunt("repro", "it", "-n", 3, "--warm").status == 0
    assert len(journal.starts()) == 3
    assert [attempt.get("modified") for attempt in recorded()] == [None] * 2 + [True] * 3


def test_a_warm_engine_gives_its_device_to_another_worker(hunt, nightowl, journal):
    write_matrix(nightowl.folder, {"it": model_check("logprobs", nightowl.folder, expected_nll=2)})
    assert hunt("repro", "it", "-n", 3, "--warm", "-j", 2, "--json").json["attempts"] == 3


def test_ctrl_c_saves_it_and_says_how_to_resume(nightowl, hunt, runs):
    process = nightowl.start("repro", "-n", 5, "--json", *bash("((n != 3)) || sleep 60"))
    wait_until(lambda: len(runs()) == 3)
    process.send_signal(signal.SIGINT)
    result = finish(process)

    assert (result.status, result.json["attempts"]) == (130, 2)
    assert load_hunts(Home(nightowl.home))[0][0].status == "interrupted"
    resumed = hunt(*shlex.split(result.json["resume"])[1:])
    assert "no failure in 5 attempts" in resumed.out
    assert len(runs()) == 6
