"""The API's functions. Each imports what it needs when it is called, so pytest starts quickly."""

import inspect
import json
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from nightowl_base import calls
from nightowl_base.calls import PathLike, as_path, several
from nightowl_base.namesakes import own_packages

Json = dict[str, Any]
_Options = ParamSpec("_Options")
_Call = TypeVar("_Call", bound=calls.Call)


def diagnose(log: PathLike, *, rules: Sequence[PathLike] = ()) -> Json:
    """Say which fault a log file shows: its kind, its signature and the line that proves it."""
    with own_packages():
        from flaky_tracker.diagnosis import diagnose_file
        from flaky_tracker.diagnosis.showing import diagnosis_as_json

        files = [Path(each).expanduser() for each in several(rules)]
        found = diagnose_file(Path(log).expanduser(), rules=files)
        return _plain(diagnosis_as_json(found))


def states(
    checks: Sequence[str] = (),
    *,
    lane: str | None = None,
    as_of: str | date | None = None,
    branch: str | None = None,
    repo: PathLike | None = None,
    home: PathLike | None = None,
) -> Json:
    """Say which checks are regressed, failing, flaky or fixed, as `nightowl status` does."""
    with own_packages():
        from flaky_tracker.home import Home
        from flaky_tracker.states.selection import selected_states
        from harness.matrix.workplace import workplace_at

        where, names = Home.locate(as_path(home)), several(checks)
        moment = as_of.isoformat() if isinstance(as_of, date) else as_of
        here, repo = workplace_at(None, where.folder), as_path(repo)
        return _plain(
            selected_states(
                where, names, lane, as_of=moment, branch=branch, repo=repo, workplace=here
            )
        )


def triage(
    paths: PathLike | Sequence[PathLike] = (),
    *,
    run_id: str | None = None,
    buildkite: str | None = None,
    queue: Sequence[str] = (),
    name: str | None = None,
    lane: str | None = None,
    base: str | None = None,
    branch: str | None = None,
    repo: PathLike | None = None,
    home: PathLike | None = None,
    matrix: PathLike | None = None,
) -> Json:
    """Say which of a pull request's failures are its own. `markdown` holds the same in words."""
    with own_packages():
        from flaky_tracker.home import Home
        from flaky_tracker.triage.asking import TriageQuestion, answer_triage
        from flaky_tracker.triage.showing import triage_markdown
        from harness.cli.history_options import queue_lanes
        from harness.matrix.load import declare_matrix_secrets

        declare_matrix_secrets(as_path(matrix))
        given = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
        asked = TriageQuestion(
            paths=[Path(path).expanduser() for path in given],
            run_id=run_id,
            buildkite=buildkite,
            queue_lanes=queue_lanes(list(several(queue))),
            name=name,
            lane=lane,
            base=base,
            branch=branch,
            repo=as_path(repo),
        )
        found = answer_triage(asked, Home.locate(as_path(home)))
        return _plain(found) | {"markdown": triage_markdown(found)}


def _run(call: calls.RunCall) -> object:
    from harness.fleet.runs import run_checks

    return run_checks(call).finish_as_json()


def _traffic(call: calls.TrafficCall) -> object:
    from harness.run.traffic import run_traffic

    return run_traffic(call).as_json()


def _hunt(call: calls.HuntCall) -> object:
    from flaky_tracker.home import Home
    from harness.fleet.calls import answer_hunt
    from harness.hunt.answers import answer_as_json

    return answer_as_json(answer_hunt(call), Home.locate(as_path(call.home)))


def _compare(call: calls.CompareCall) -> object:
    from harness.fleet.calls import answer_comparison

    return answer_comparison(call).as_json()


def _function(
    record: Callable[_Options, _Call], answer: Callable[[_Call], object]
) -> Callable[_Options, Json]:
    """Make the function whose parameters are the record's fields."""

    def function(*arguments: _Options.args, **options: _Options.kwargs) -> Json:
        with own_packages():
            return _plain(answer(record(*arguments, **options)))

    function.__name__ = function.__qualname__ = vars(record)["COMMAND"]
    function.__doc__ = record.__doc__
    vars(function)["__signature__"] = inspect.signature(record).replace(return_annotation=Json)
    return function


def _plain(result: object) -> Json:
    import msgspec

    return dict(json.loads(msgspec.json.encode(result, enc_hook=str)))


run = _function(calls.RunCall, _run)
traffic = _function(calls.TrafficCall, _traffic)
repro = _function(calls.ReproCall, _hunt)
replay = _function(calls.ReplayCall, _hunt)
shrink = _function(calls.ShrinkCall, _hunt)
bisect = _function(calls.BisectCall, _hunt)
verify = _function(calls.VerifyCall, _hunt)
isolate = _function(calls.IsolateCall, _hunt)
compare = _function(calls.CompareCall, _compare)
