"""Run attempts in the test's own process, which is quicker than through the program."""

import os
from contextlib import closing
from unittest import mock

from flaky_tracker.bundle import Bundle, new_plan
from harness.attempt import run_attempt
from harness.attempt.preparation import Preparer
from harness.attempt.worker import Worker
from harness.checks import gsm8k
from harness.hardware.lanes import choose_lane
from harness.matrix import load_matrix
from harness.matrix.expand import job_for
from tests.support.engines import write_matrix


def attempt_of(nightowl, check, *, lanes=None, lane="cpu", env=None):
    """Run `check` once, in the `nightowl` fixture's surroundings; the attempt and its bundle."""
    environment = nightowl.env | (env or {})
    gsm8k.dataset_for.cache_clear()
    with mock.patch.dict(os.environ, environment, clear=True):
        matrix = load_matrix(write_matrix(nightowl.folder, {"it": check}, lanes))
        plan = new_plan("run")
        bundle = Bundle.create(nightowl.home / "bundles", plan)
        host = choose_lane(matrix.lanes, lane).host
        worker = Worker(
            bundle, plan, host, environment, Preparer(environment, print), durable=False
        )
        worker.keeps_engine = False
        with closing(worker):
            return run_attempt(job_for(matrix, "it", lane), worker), bundle


def steps_of(attempt):
    return {step.name: step.status for step in attempt.steps}
