"""Read what the one-file pytest recorder wrote."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec

from flaky_tracker.importers.executions import Labels, ReportedExecution
from flaky_tracker.importers.names import check_name, commit_name
from flaky_tracker.importers.source import Source
from flaky_tracker.records import Outcome

MARK = '{"nightowl_recorder"'
FORMAT_VERSION = 1


class RecordedSession(msgspec.Struct, frozen=True):
    nightowl_recorder: int
    session: str
    host: str | None = None
    lane: str | None = None
    commit: str | None = None
    branch: str | None = None
    pull_request: str | None = None
    run_id: str | None = None
    url: str | None = None


class RecordedCase(msgspec.Struct, frozen=True):
    """One execution of a test. It is `missing` if pytest died while it ran."""

    id: str
    session: str
    node_id: str
    outcome: Outcome
    started: Annotated[float, msgspec.Meta(ge=0, le=7e9)]  # Unix time
    duration_seconds: float | None = None
    message: str = ""
    output: str = ""


@dataclass(frozen=True)
class Recording:
    sessions: dict[str, RecordedSession]
    cases: list[RecordedCase]  # in the order that they began

    def executions(self, labels: Labels) -> Iterator[ReportedExecution]:
        """The caller's labels win: the recorder only guesses them from its surroundings."""
        for case in self.cases:
            session = self.sessions[case.session]
            yield ReportedExecution(
                id=case.id,
                check=check_name(case.node_id),
                outcome=case.outcome,
                started_at=datetime.fromtimestamp(case.started, UTC),
                lane=labels.lane or session.lane,
                commit=labels.commit or (session.commit and commit_name(session.commit)),
                host=session.host,
                duration_seconds=case.duration_seconds,
                message=case.message,
                output=case.output,
                details={
                    "run_id": labels.run_id or session.run_id or session.session,
                    "branch": labels.branch or session.branch,
                    "pull_request": session.pull_request,
                    "url": session.url,
                },
            )


def read_recording(path: Path) -> Recording:
    """Every execution in the recorder's file, reruns included."""
    return parse_recording(Source(path, str(path)))


def parse_recording(source: Source) -> Recording:
    """A later line about an execution replaces an earlier one."""
    sessions: dict[str, RecordedSession] = {}
    cases: dict[str, RecordedCase] = {}
    torn: int | None = None  # a kill can tear only the last line of a session
    for number, line in enumerate(source.lines(), 1):
        if not line.strip():
            continue
        begins_session = line.startswith(MARK)
        if torn and not begins_session:
            raise source.error("is not a line that the recorder wrote", torn)
        torn = None
        try:
            if begins_session:
                session = msgspec.json.decode(line, type=RecordedSession)
                if session.nightowl_recorder > FORMAT_VERSION:
                    raise source.error("is from a newer recorder; upgrade Nightowl", number)
                sessions[session.session] = session
                continue
            case = msgspec.json.decode(line, type=RecordedCase)
        except msgspec.ValidationError as error:
            raise source.error(f"is not a line that the recorder wrote: {error}", number) from None
        except (msgspec.DecodeError, RecursionError):
            torn = number
            continue
        if case.session not in sessions:
            raise source.error("belongs to a session whose first line is gone", number)
        cases[case.id] = case
    return Recording(sessions, list(cases.values()))
