"""A hunt forks its engines from one import, and never concludes from forks that hide the fault."""

import os
import signal

import psutil
import pytest

from flaky_tracker.home import Home
from harness.engine.build import Build
from harness.engine.forking import obstacle_to_forking
from tests.support.cli import finish
from tests.support.engines import living, wait_until, write_matrix
from tests.support.repos import Repo
from tests.support.stand_in_vllm import imports, install_vllm, vllm_files

LOGPROBS = {"kind": "logprobs", "model": "scripted", "expected_nll": 2}
CRASH = '["--fault", "exit", "--last-words", "KeyError: 7"]'


@pytest.fixture
def site(tmp_path, journal):
    def write(options="[]", on_import="", check=LOGPROBS):
        write_matrix(tmp_path, {"it": check}, engine=install_vllm(tmp_path, options, on_import))

    return write


def attempts(program):
    return [a for bundle in Home(program.home).bundles() for a in bundle.attempts()]


def starts(program):
    return [(a.engine.start, a.outcome) for a in attempts(program)]


def test_repeated_starts_share_one_import_and_a_run_starts_cold(quick, site, tmp_path):
    site(CRASH)

    result = quick("repro", "it", "-n", 3, "--json")

    assert (result.json["failures"], imports(tmp_path)) == (3, 1)
    assert starts(quick) == [("forked", "failed")] * 3
    assert all(attempt.modified for attempt in attempts(quick)), "they stay out of the state"
    forked = attempts(quick)[0]

    quick("run")

    [cold] = [attempt for attempt in attempts(quick) if attempt.purpose == "run"]
    assert (cold.engine.start, cold.diagnosis.signature) == ("cold", forked.diagnosis.signature)


def test_a_fault_that_forks_hide_is_tried_cold_and_counted_without_them(quick, site):
    site(f"[] if forked else {CRASH}")

    result = quick("repro", "it", "-n", 2, "--json")

    assert starts(quick) == [("forked", "passed")] * 2 + [("cold", "failed")] * 2
    assert (result.status, result.json["attempts"], result.json["failures"]) == (1, 2, 2)
    assert "did not show in 2 attempts with fast starts" in result.json["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize(("shows", "start"), [("True", "forked"), ("not forked", "cold")])
def test_a_computed_number_is_bisected_on_forks_unless_they_hide_its_step(
    quick, site, tmp_path, shows, start
):
    site()
    repo = Repo(tmp_path / "vllm")
    good = repo.commit("Begin", vllm_files(tmp_path))
    bad = repo.commit("Round", vllm_files(tmp_path, f'["--nll", "2.01"] if {shows} else []'))

    ends = ("--repo", repo.folder, "--good", good, "--bad", bad)
    result = quick("bisect", "it", *ends, "--metric", "nll", "--json")

    assert (result.json["verdict"], result.json["commit"]) == ("culprit", bad)
    assert (starts(quick)[0][0], starts(quick)[-1][0]) == ("forked", start)


def test_a_start_that_fails_only_when_forked_is_no_failure(quick, site, journal):
    site('["--start", "exit"] if forked else []')

    assert quick("repro", "it", "-n", 2).status == 0

    assert starts(quick) == [("cold", "passed")] * 2
    assert len(journal.starts()) == 3, "forking is tried once"
    assert "forked-start" in attempts(quick)[0].logs


@pytest.mark.parametrize(
    ("keys", "env", "cause"),
    [
        ({"on_import": "import threading; threading.Timer(0.5, int).start()"}, {}, "the thread"),
        ({"check": {"kind": "load", "model": "scripted"}}, {}, "judges its start"),
        ({}, {"NIGHTOWL_STARTS": "cold"}, ""),
    ],
)
def test_what_must_not_be_forked_starts_cold(quick, site, keys, env, cause):
    site(**keys)
    quick("repro", "it", "-n", 1, env=env)
    [attempt] = attempts(quick)
    assert (attempt.engine.start, attempt.outcome, attempt.modified) == ("cold", "passed", False)
    assert cause in " ".join(attempt.notes)


def test_gpus_wrappers_and_spawning_options_are_not_forked(tmp_path):
    python = tmp_path / "python"
    plain = Build((str(tmp_path / "vllm"),), python, "user", "1", "v1")
    wrapped = Build(("/opt/wrapper",), python, "user", "1", "v1")
    assert obstacle_to_forking(plain, "cpu", ("--enforce-eager",)) is None
    assert "GPU" in obstacle_to_forking(plain, "nvidia", ())
    assert "wrapper" in obstacle_to_forking(wrapped, "cpu", ())
    assert "--numa_bind" in obstacle_to_forking(plain, "cpu", ("--numa_bind",))


def test_nothing_outlives_a_killed_hunt(nightowl, site, journal, tmp_path):
    site('["--worker", "VLLM::Worker", "--fault", "hang"] if forked else []')
    process = nightowl.start("repro", "it", start_new_session=True)
    wait_until(journal.requests)
    family = psutil.Process(process.pid).children(recursive=True)
    guardian = psutil.Process(journal.starts()[0]["started"][0]).parent()
    locks = {file.path for file in psutil.Process(process.pid).open_files() if "lock" in file.path}
    assert locks & {file.path for file in guardian.open_files()}, "it holds the lease"
    assert set(journal.survivors()) <= {member.pid for member in family}

    os.kill(process.pid, signal.SIGKILL)
    finish(process)

    wait_until(lambda: not living(member.pid for member in family))
