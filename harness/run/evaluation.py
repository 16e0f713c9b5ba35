"""A run of one config file, which needs neither a matrix nor pytest."""

from contextlib import closing
from pathlib import Path

from evals.client import server_root
from evals.gsm8k.config import read_config
from harness.attempt import run_attempt
from harness.checks.gsm8k import Gsm8kCheck
from harness.engine.resolve import with_users_engine
from harness.engine.spec import EngineSpec
from harness.job import Job
from harness.matrix import load_matrix_if_any
from harness.matrix.expand import lane_of_host
from harness.run.order import Order, RunOptions, order_jobs
from harness.run.session import Run, worker_for
from nightowl_base.yamlfile import load_yaml


def order_evaluation(
    path: Path, url: str | None, name: str | None, matrix_file: Path | None, options: RunOptions
) -> Order:
    file = load_yaml(path)
    config, warnings = read_config(file)
    matrix = load_matrix_if_any(matrix_file)
    # With a URL the hardware is the server's, so the lane is a label and is not probed.
    lane = lane_of_host(matrix, options.lane, options.engine, trust=url is not None)
    check = Gsm8kCheck(kind="gsm8k", lanes=[lane.name], config=config)
    if url is not None:
        engine = EngineSpec(kind="url", url=server_root(url))
    else:
        engine = with_users_engine(matrix.engine_of(check, lane.name), options.engine)
    job = Job(
        name=name or path.stem,
        check=check,
        lane=lane.name,
        vendor=matrix.vendor_of(lane.name),
        folder=matrix.folder if engine.kind == "command" else Path.cwd(),
        engine=engine,
        place=(str(path), file.line(["num_questions"])),
    )
    return order_jobs([job], lane, options, matrix.path, warnings)


def run_in_turn(run: Run) -> None:
    with closing(worker_for(run.order, run.preparer, run.display.show)) as worker:
        for attempt_id, job in run.order.jobs.items():
            run_attempt(job, worker, attempt_id)
