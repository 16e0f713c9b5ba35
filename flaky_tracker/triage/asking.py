"""Answer a call of `triage`, for the program and the API."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.diagnosis import check_user_rules
from flaky_tracker.home import Home
from flaky_tracker.importers.buildkite import Selection
from flaky_tracker.importers.buildkite_api import DEFAULT_URL, TOKEN_VARIABLE, BuildkiteApi
from flaky_tracker.importers.executions import Labels
from flaky_tracker.importers.intake import Tally, open_intake
from flaky_tracker.records import now
from flaky_tracker.scope import tracked_branches
from flaky_tracker.store import Store, open_store
from flaky_tracker.triage.judging import triage_attempts
from flaky_tracker.triage.results import Triage
from flaky_tracker.triage.sources import read_build, read_files, recorded_run
from nightowl_base.errors import InputError, suggestion
from nightowl_base.streams import tell

_BUILD = re.compile(r"(?:https://buildkite\.com/)?([\w-]+/[\w-]+)(?:#|/builds/)(\d{1,12})(?:\W.*)?")


@dataclass(frozen=True, kw_only=True)
class TriageQuestion:
    paths: Sequence[Path] = ()
    run_id: str | None = None
    buildkite: str | None = None
    queue_lanes: dict[str, str] = field(default_factory=dict)
    name: str | None = None
    lane: str | None = None
    base: str | None = None
    branch: str | None = None
    repo: Path | None = None


def answer_triage(asked: TriageQuestion, home: Home) -> Triage:
    """Judge what was asked. Nothing is added to the home."""
    check_user_rules()
    tally = Tally()
    with open_store(home) as store, _scratch_store() as scratch:
        if asked.paths or asked.buildkite:
            _read(asked, scratch, tally)
            attempts, own_store = list(scratch.attempts()), scratch
        else:
            attempts = recorded_run(store, asked.run_id, tracked_branches(asked.branch))
            own_store, lanes = store, {attempt.lane for attempt in attempts}
            if asked.lane and asked.lane not in lanes:
                hint = suggestion(asked.lane, lanes)
                raise InputError(f'the run has nothing on the lane "{asked.lane}"{hint}')
            attempts = [attempt for attempt in attempts if asked.lane in (None, attempt.lane)]
        if not attempts:
            raise InputError("these results hold no attempt")
        found = triage_attempts(
            attempts,
            own_store,
            store,
            base=asked.base,
            branch=asked.branch,
            repo=asked.repo,
            own_runs=[asked.run_id] if asked.run_id else [],
        )
    return replace(found, warnings=[*tally.warnings, *found.warnings])


def _read(asked: TriageQuestion, scratch: Store, tally: Tally) -> None:
    labels = Labels(lane=asked.lane)
    with open_intake(scratch, tally) as intake:
        read_files(asked.paths, labels, asked.name, intake)
        if asked.buildkite:
            if not (build := _BUILD.fullmatch(asked.buildkite.strip())):
                raise InputError(
                    f'--buildkite "{asked.buildkite}" should name a build, such as vllm/ci#34315'
                )
            url = os.environ.get("NIGHTOWL_BUILDKITE_URL") or DEFAULT_URL
            token = os.environ.get(TOKEN_VARIABLE, "").strip()
            api = BuildkiteApi(build[1], token, url, progress=tell)
            read_build(api, int(build[2]), Selection(now(), labels, asked.queue_lanes), intake)
    scratch.sync()


@contextmanager
def _scratch_store() -> Iterator[Store]:
    """Make an index that is never the shared one, in a home that is thrown away."""
    with tempfile.TemporaryDirectory() as folder, closing(Store(Home(Path(folder)))) as store:
        yield store
