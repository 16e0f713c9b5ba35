"""Start an attempt's engine: forked where the job allows it and it is safe, else cold."""

from collections.abc import Callable, Mapping

from harness.attempt.failure import TimedOutError
from harness.attempt.worker import Worker
from harness.checks.context import Context
from harness.engine.dialects import dialect_of
from harness.engine.forking import ForkServer, NotForkedError, obstacle_to_forking
from harness.engine.launch import ServerRequest
from harness.engine.server import EngineDiedError
from harness.matrix.job import Job

# Finds the fork server for a server's environment.
FindForkServer = Callable[[Mapping[str, str]], ForkServer]


def start_engine(
    job: Job,
    request: ServerRequest,
    worker: Worker,
    context: Context,
    launch: Callable[[FindForkServer | None], None],
) -> None:
    """Call `launch`, which waits for the server's health. A fork that fails is redone cold."""
    forks, build, notes = worker.fork_servers, context.build, context.evidence.notes
    if forks is None or build is None or not job.fast_start:
        return launch(None)
    used: list[ForkServer] = []

    def find(environment: Mapping[str, str]) -> ForkServer:
        assert build.python
        environment = dialect_of(job.engine).instrumented(environment)
        used.append(forks.serving(build.python, environment, job.folder, context.log_folder))
        return used[0]

    try:
        if cause := _obstacle(job) or obstacle_to_forking(build, job.vendor, request.arguments):
            raise NotForkedError(cause)
        return launch(find)
    except NotForkedError as error:
        notes.append(f"The engine started cold, since {error}.")
        return launch(None)
    except (EngineDiedError, TimedOutError) as error:
        notes.append(f"The engine started cold, after a forked start had failed: {error}.")
    _set_fork_aside(worker, context)
    launch(None)
    # Cold starts work, so forks are suspect. Were it a rare fault of start-up, a second chance for
    # every attempt would hide it.
    used[0].refusal = "an earlier forked start failed where a cold one did not"
    return None


def _obstacle(job: Job) -> str | None:
    if job.check.needs_a_cold_start() or job.check.memory_cap():
        return "this check judges its start, speed or memory"
    if any("{port}" in value for value in job.engine.env.values()):
        return "its environment changes with every start"
    return None


def _set_fork_aside(worker: Worker, context: Context) -> None:
    """Stop the forked server, and keep its log where no diagnosis reads it."""
    if server := worker.holdings.server:
        server.stop()
        server.first_log.rename(context.log_path("forked-start.txt"))
    worker.holdings.server = context.server = None
    context.evidence.log_ends = {}
