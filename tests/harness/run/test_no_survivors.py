"""However a run ends, no engine process is left, and what had finished is kept."""

import os
import signal
import time

import psutil
import pytest

from flaky_tracker.home import Home
from flaky_tracker.store import open_store
from tests.support.cli import finish
from tests.support.engines import command_check, gsm8k_check, living, wait_until, write_matrix


@pytest.fixture
def start_hung_run(nightowl, tmp_path, journal):
    """A run with one attempt finished, and another in the middle of its requests."""

    def start(workers, *options):
        hung = gsm8k_check(tmp_path, "--worker", "VLLM::Worker", "--fault", "hang", *options)
        write_matrix(tmp_path, {"first": command_check(""), "hung": hung})
        process = nightowl.start("run", "--json", "-j", workers, start_new_session=True)
        wait_until(journal.requests)
        wait_until(Home(nightowl.home).bundles()[0].attempts)
        assert len(journal.survivors()) == 2
        return process

    return start


def indexed(nightowl):
    with open_store(Home(nightowl.home)) as store:
        return {attempt.check: attempt.outcome for attempt in store.attempts()}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["^C", "TERM"]
)
def test_an_interrupted_run_cleans_up_and_saves(
    nightowl, journal, start_hung_run, workers, send, number
):
    process = start_hung_run(workers)

    send(process.pid, number)
    result = finish(process)

    assert not journal.survivors()
    assert (result.status, result.json["verdict"]) == (130, "incomplete")
    assert indexed(nightowl) == {"first": "passed", "hung": "missing"}


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "send"), [(1, os.kill), (2, os.kill), (2, os.killpg)])
def test_sigkill_of_nightowl(nightowl, journal, start_hung_run, workers, send):
    process = start_hung_run(workers)
    family = psutil.Process(process.pid).children(recursive=True)

    send(process.pid, signal.SIGKILL)
    finish(process)

    wait_until(lambda: not living(member.pid for member in family))
    assert not journal.survivors()
    assert indexed(nightowl) == {"first": "passed", "hung": "missing"}


@pytest.mark.slow
def test_sigkill_of_an_xdist_worker(nightowl, journal, start_hung_run):
    process = start_hung_run(2)
    worker = psutil.Process(journal.starts()[0]["started"][0]).parent().parent()

    worker.kill()
    result = finish(process)

    assert result.status == 3
    assert indexed(nightowl) == {"first": "passed", "hung": "infra"}
    assert len(journal.starts()) == 1, "the lost attempt must not be retried unseen"
    wait_until(lambda: not journal.survivors())


@pytest.mark.slow
def test_a_time_out_ends_a_tree_that_ignores_sigterm(nightowl, tmp_path, journal):
    options = ["--worker", "VLLM::Worker", "--deaf", "--fault", "hang"]
    write_matrix(tmp_path, {"hung": gsm8k_check(tmp_path, *options, timeout_seconds=2)})

    result = nightowl("run", "--json")

    assert [(a["outcome"], a["kind"]) for a in result.json["attempts"]] == [("failed", "timeout")]
    assert len(journal.starts()[0]["started"]) == 2
    assert not journal.survivors()


@pytest.mark.slow
def test_a_signal_while_the_engine_stops_does_not_cost_the_attempt(nightowl, tmp_path, journal):
    write_matrix(tmp_path, {"maths": gsm8k_check(tmp_path, "--deaf", fresh_engine=True)})
    process = nightowl.start("run")
    wait_until(lambda: len(journal.requests()) == 20)
    time.sleep(2)  # of the 5 s that the deaf engine is given

    process.terminate()

    assert finish(process).status == 130
    assert not journal.survivors()
    assert indexed(nightowl) == {"maths": "passed"}
