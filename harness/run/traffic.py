"""A run of traffic against one server or model, which needs neither a matrix nor pytest."""

import os
from pathlib import Path

from pydantic import ValidationError

from evals.client import Client, RequestError, server_root
from evals.traffic.survey import served_models
from harness.checks.traffic import TrafficCheck
from harness.engine.resolve import with_users_engine
from harness.engine.spec import EngineSpec
from harness.matrix import load_matrix_if_any
from harness.matrix.expand import lane_of_host
from harness.matrix.job import Job
from harness.matrix.schema import valid_name
from harness.run.evaluation import run_in_turn
from harness.run.order import RunOptions, order_jobs
from harness.run.session import carry_out
from harness.run.verdict import Verdict
from nightowl_base.calls import TrafficCall, as_path, several
from nightowl_base.errors import InputError, suggestion

_OPTION_OF_KEY = {"expected": "expect", "server_args": "server-args"}


def run_traffic(call: TrafficCall) -> Verdict:
    if call.url is None and call.model is None:
        raise InputError("name a model to serve, or give a running server's --url")
    if call.url is not None and (call.server_args or call.engine):
        option = "--server-args" if call.server_args else "--engine"
        raise InputError(f"{option} is for a server that Nightowl starts, so not for --url")
    try:
        name = valid_name(call.name)
    except ValueError as error:
        raise InputError(f"--name: {error}") from None
    matrix = load_matrix_if_any(as_path(call.matrix))
    # With a URL the hardware is the server's, so the lane is a label and is not probed.
    lane = lane_of_host(matrix, call.lane, call.engine, trust=call.url is not None)
    url = None if call.url is None else server_root(call.url)
    check = _check_of(call, lane.name, _model_at(url, call.model) if url else call.model)
    if url:
        engine = EngineSpec(kind="url", url=url)
    else:
        engine = with_users_engine(matrix.engine_of(check, lane.name), call.engine)
    folder = matrix.folder if engine.command else Path.cwd()
    job = Job(name, check, lane.name, matrix.vendor_of(lane.name), folder, engine)
    options = RunOptions(as_path(call.home), call.lane, call.engine, call.commit, purpose="eval")
    return carry_out(order_jobs([job], lane, options, matrix.path), run_in_turn)


def _check_of(call: TrafficCall, lane: str, model: str | None) -> TrafficCheck:
    expected = [
        {"signature": each, "reason": "given with --expect"} for each in several(call.expect)
    ]
    keys: dict[str, object] = {"kind": "traffic", "lanes": [lane], "model": model}
    keys |= {"server_args": call.server_args, "expected": expected}
    keys |= {"seconds": call.seconds, "seed": call.seed, "risky": call.risky or None}
    try:
        return TrafficCheck.model_validate(keys)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        cause = problem["msg"].removeprefix("Value error, ")
        cause = "a signature is 12 hexadecimal digits" if key == "expected" else cause
        option = "MODEL" if key == "model" else f"--{_OPTION_OF_KEY.get(key, key)}"
        raise InputError(f"{option}: {cause[0].lower()}{cause[1:]}") from None


def _model_at(url: str, named: str | None) -> str:
    """The server's first, unless one is named. If it cannot be asked, the attempt says why."""
    try:
        served = served_models(Client(url, "", os.environ.get("NIGHTOWL_API_KEY")))
    except RequestError:
        served = []
    if named and served and named not in served:
        raise InputError(f'{url} does not serve "{named}"{suggestion(named, served)}')
    return named or next(iter(served), "default")
