import threading
from contextlib import closing
from unittest import mock

from harness.attempt.worker import Holdings
from harness.hunt.core.runner import ThreadRunner
from tests.support.records import attempt


def test_attempts_come_in_the_order_of_submission_not_of_completion():
    third_has_begun = threading.Event()

    def run(job, worker):
        # The third begins only once the second has ended, on the other thread.
        if job == "first":
            assert third_has_begun.wait(20)
        elif job == "third":
            third_has_begun.set()
        return attempt(check=job)

    runner = ThreadRunner(2, lambda: mock.Mock(holdings=Holdings()))
    with mock.patch("harness.hunt.core.runner.run_attempt", run), closing(runner):
        for job in ("first", "second", "third"):
            runner.submit(job)
        assert [runner.take().check for _ in range(3)] == ["first", "second", "third"]
