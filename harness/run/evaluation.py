"""A run of one config file or a list of them, which needs neither a matrix nor pytest."""

import shlex
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from evals.client import server_root
from evals.config_files import configs_with_platforms
from harness.attempt import run_attempt
from harness.baselines.files import baseline_path
from harness.checks.config_check import ConfigCheck, kind_of_config
from harness.checks.gsm8k import Gsm8kCheck
from harness.checks.lm_eval import LmEvalCheck
from harness.engine.resolve import with_users_engine
from harness.engine.spec import EngineSpec
from harness.matrix import load_matrix_if_any
from harness.matrix.expand import lane_of_host
from harness.matrix.job import Job
from harness.matrix.schema import valid_name
from harness.run.order import Order, RunOptions, order_jobs
from harness.run.session import Run, worker_for
from nightowl_base.errors import InputError
from nightowl_base.yamlfile import load_yaml

_KINDS: dict[str, type[ConfigCheck]] = {"gsm8k": Gsm8kCheck, "lm_eval": LmEvalCheck}


def order_evaluation(
    path: Path,
    url: str | None,
    name: str | None,
    server_args: str,
    matrix_file: Path | None,
    options: RunOptions,
) -> Order:
    if url is not None and server_args:
        raise InputError("--server-args is for a server that Nightowl starts, so not for --url")
    try:
        arguments = shlex.split(server_args)
    except ValueError as error:
        raise InputError(f"--server-args cannot be split: {str(error).lower()}") from None
    listed = configs_with_platforms(path)
    named = _named_configs(path, listed, name)
    files = {check: load_yaml(config) for check, config in named.items()}
    matrix = load_matrix_if_any(matrix_file)
    # With a URL the hardware is the server's, so the lane is a label and is not probed.
    lane = lane_of_host(matrix, options.lane, options.engine, trust=url is not None)
    jobs, warnings = [], []
    for check_name, file in files.items():
        kind = kind_of_config(file)
        keys, of_file = _KINDS[kind].keys_from(file, (listed or {}).get(named[check_name], []))
        warnings += of_file
        check = _KINDS[kind].model_validate(
            {"kind": kind, "lanes": [lane.name], "server_args": arguments} | keys
        )
        if url is not None:
            engine = EngineSpec(kind="url", url=server_root(url))
        else:
            engine = with_users_engine(matrix.engine_of(check, lane.name), options.engine)
        vendor = matrix.vendor_of(lane.name)
        job = Job(
            name=check_name,
            check=check,
            lane=lane.name,
            vendor=vendor,
            folder=matrix.folder if engine.command else Path.cwd(),
            engine=engine,
            skip=check.skip_reason(vendor, lane.host.devices[0].architecture) if not url else None,
            place=(str(file.path), file.line(["num_questions"])),
            baseline=baseline_path(matrix.path, check_name, lane.name),
        )
        jobs.append(job)
    return order_jobs(jobs, lane, options, matrix.path, warnings)


def _named_configs(path: Path, listed: Iterable[Path] | None, name: str | None) -> dict[str, Path]:
    """Named as the matrix would name them."""
    if listed is None:
        named = {name or path.stem: path}
    else:
        named = {f"{name}-{each.stem}" if name else each.stem: each for each in listed}
    try:
        return {valid_name(check): config for check, config in named.items()}
    except ValueError as error:
        raise InputError(f"{error}; give another with --name") from None


def run_in_turn(run: Run) -> None:
    with closing(worker_for(run.order, run.preparer, run.display.show)) as worker:
        for attempt_id, job in run.order.jobs.items():
            run_attempt(job, worker, attempt_id)
