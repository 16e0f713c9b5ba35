"""A trace file as the target of a hunt."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evals.client import Client, RequestError, server_root
from evals.traffic.survey import served_models
from evals.traffic.trace_file import read_trace
from harness.checks.replay import ReplayCheck, trace_keys
from harness.engine.launch import ServerRequest, option_value
from harness.engine.plain_options import plain_request
from harness.engine.resolve import with_users_engine
from harness.engine.spec import EngineSpec
from harness.matrix import Matrix
from harness.matrix.job import Job
from harness.matrix.schema import valid_name
from nightowl_base.errors import InputError
from nightowl_base.secrets import Masker
from nightowl_base.streams import tell
from nightowl_base.wording import listed


def is_trace_path(word: str) -> bool:
    return word.endswith(".json")


def job_of_trace(
    path: Path,
    matrix: Matrix,
    lane: str,
    engine: str | None = None,
    url: str | None = None,
    server_args: Sequence[str] = (),
) -> Job:
    """Make the job that replays the trace, and show which server the file asks for."""
    if url is not None and (server_args or engine):
        option = "--server-args" if server_args else "--engine"
        raise InputError(f"{option} is for a server that Nightowl starts, so not for --url")
    trace = read_trace(path)
    try:
        name = valid_name(trace.check)
    except ValueError as error:
        raise InputError(f'its "check": {error}', path) from None
    if url is None:
        server = plain_request(trace.model, trace.server_args, server_args, path)
        shown = Masker(os.environ, server.arguments).command([server.model, *server.arguments])
        tell(f"The trace's model and server arguments: {shlex.join(shown)}")
        if unset := [name for name in trace.variables if name not in os.environ]:
            tell(
                f"It was recorded with {listed(unset, 'and')} set. A replay sets no variable, so "
                "export any that the fault needs."
            )
    else:
        recorded = option_value(trace.server_args, "--served-model-name") or trace.model
        server = ServerRequest(_model_at(server_root(url), recorded))
    keys = {"kind": "replay", "lanes": [lane], **trace_keys(path, trace)}
    check = ReplayCheck.model_validate(
        keys | {"model": server.model, "server_args": list(server.arguments)}
    )
    if url is None:
        spec = with_users_engine(matrix.engine_of(check, lane), engine)
    else:
        spec = EngineSpec(kind="url", url=server_root(url))
    folder = matrix.folder if spec.command else Path.cwd()
    # It bears the name of the check that made it, and stays out of that check's state.
    return Job(name, check, lane, matrix.vendor_of(lane), folder, spec, modified=True)


def _model_at(url: str, recorded: str) -> str:
    served: list[str] = []
    with suppress(RequestError):  # the attempt will say why it cannot be asked
        served = served_models(Client(url, "", os.environ.get("NIGHTOWL_API_KEY")))
    if not served or recorded in served:
        return recorded
    tell(f'{url} does not serve the trace\'s model "{recorded}", so it gets "{served[0]}".')
    return served[0]
