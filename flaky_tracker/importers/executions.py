"""What every reader yields, and how it becomes an attempt with a stable id.

A bundle's attempt, a recording's, a Buildkite job and a row with an `id` keep that id, across all
files. Any other id is a hash of check, lane, commit, outcome, time, host, message and `--run-id`,
and of its occurrence among equal ones in the file. Without a time, the hash also covers all results
of its suite, or the whole text of its pytest session. A file's path, name, modification time and
order of rows play no part.
"""

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from flaky_tracker.diagnosis import diagnose_failure
from flaky_tracker.records import INFRA_KINDS, UNKNOWN_COMMIT, Attempt, Diagnosis, Outcome, now
from nightowl_base.secrets import Masker

UNKNOWN_LANE = "unknown"
LOG_NAME = "output"
# About three lines of a terminal. A longer message is kept whole as the attempt's log.
MESSAGE_CHARACTERS = 300
MAX_MESSAGE_CHARACTERS = 10_000  # of an attempt that has no log, such as a skipped one
_PLAIN_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


class ReportedExecution(msgspec.Struct, kw_only=True, gc=False):
    """One execution of a check, as far as its source describes it."""

    check: str
    outcome: Outcome
    started_at: datetime | None = None
    id: str | None = None
    lane: str | None = None
    commit: str | None = None
    host: str | None = None
    duration_seconds: float | None = None
    message: str = ""  # in the source's words, which are diagnosed with the output
    summary: str = ""  # in the reader's words, which are not
    output: str = ""  # the traceback or the log
    fingerprint: str = ""  # tells apart the runs of a source that has no times
    fallback_title: str = ""  # how it ended, for when its text does not say
    known_fault: Diagnosis | None = None  # seen by the reader, and not in the text
    details: dict[str, Any] = {}  # further fields of `Attempt`


@dataclass(frozen=True)
class Labels:
    """What the caller says of the results, for sources that do not say it themselves."""

    lane: str | None = None
    commit: str | None = None
    run_id: str | None = None
    branch: str | None = None


def digest(value: object) -> str:
    """96 bits: a billion attempts collide with a chance of 1 in 10**11."""
    return hashlib.blake2b(msgspec.msgpack.encode(value), digest_size=12).hexdigest()


class Identifier:
    """Gives ids to the executions of one file. Changing its recipe would duplicate history."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._occurrences: dict[str, int] = {}

    def id_of(self, execution: ReportedExecution) -> str:
        if execution.id:
            return execution.id
        fields = (
            execution.check,
            execution.lane or self._labels.lane or UNKNOWN_LANE,
            execution.commit or self._labels.commit or UNKNOWN_COMMIT,
            execution.outcome,
            execution.started_at,
            execution.host,
            execution.message.split(),
            execution.fingerprint,
            execution.details.get("run_id") or self._labels.run_id,
        )
        key = digest(fields)
        earlier = self._occurrences.get(key, 0)
        self._occurrences[key] = earlier + 1
        return digest((key, earlier)) if earlier else key


class AttemptMaker:
    """Masks, diagnoses and labels executions."""

    def __init__(self, labels: Labels, masker: Masker) -> None:
        self._masker = masker
        # Copying a record is several times quicker than filling in all its defaults anew.
        self._blank = Attempt(
            id="",
            check="",
            lane=labels.lane or UNKNOWN_LANE,
            commit=labels.commit or UNKNOWN_COMMIT,
            outcome="missing",
            started_at=now(),
            purpose="import",
            run_id=labels.run_id,
            branch=labels.branch,
        )
        # A long history repeats a few short messages many times.
        self._diagnose_message = lru_cache(maxsize=8192)(diagnose_failure)
        # A test's parameters are part of its name.
        self._mask_name = lru_cache(maxsize=65_536)(masker.text)

    def make(self, attempt_id: str, execution: ReportedExecution) -> tuple[Attempt, str]:
        """The attempt, and the text to store at its `logs[LOG_NAME]`, if it has one."""
        outcome, details = execution.outcome, execution.details
        message = execution.message and self._masker.text(execution.message)
        log = ""
        if outcome in ("failed", "infra") and "diagnosis" not in details:
            text = _failure_text(message, self._masker.text(execution.output))
            log = text if "\n" in text or len(text) > MESSAGE_CHARACTERS else ""
            subject = "it" if text else execution.check
            fallback = execution.fallback_title or f"{subject} failed without a message"
            diagnose = diagnose_failure if log else self._diagnose_message
            diagnosis = execution.known_fault or diagnose(text, fallback_title=fallback)
            details = details.copy()
            if log:
                folder = attempt_id if _PLAIN_ID.fullmatch(attempt_id) else digest(attempt_id)
                details["logs"] = {LOG_NAME: f"logs/{folder}/{LOG_NAME}.log"}
                diagnosis = msgspec.structs.replace(diagnosis, log=LOG_NAME)
            details["diagnosis"] = diagnosis
            outcome = "infra" if diagnosis.kind in INFRA_KINDS else outcome
            message = _telling_line(message, diagnosis)[:MESSAGE_CHARACTERS] or diagnosis.title
        if details:
            details = self._masked(details)
        attempt = msgspec.structs.replace(
            self._blank,
            id=attempt_id,
            check=self._mask_name(execution.check),
            lane=execution.lane or self._blank.lane,
            commit=execution.commit or self._blank.commit,
            outcome=outcome,
            started_at=execution.started_at or now(),
            host=execution.host,
            duration_seconds=execution.duration_seconds,
            message=execution.summary or message[:MAX_MESSAGE_CHARACTERS],
            **details,
        )
        return attempt, log

    def _masked(self, details: dict[str, Any]) -> dict[str, Any]:
        """The fields of free text that a source may give itself."""
        mask, masked = self._masker.text, details.copy()
        if url := details.get("url"):
            masked["url"] = mask(url)
        if facts := details.get("facts"):
            masked["facts"] = {name: self._mask_name(value) for name, value in facts.items()}
        if diagnosis := details.get("diagnosis"):
            masked["diagnosis"] = msgspec.structs.replace(diagnosis, title=mask(diagnosis.title))
        return masked


def _failure_text(message: str, output: str) -> str:
    """The output, and after it the message unless that only repeats a part of it."""
    if message.partition("\n")[0].removesuffix("...") in output:
        return output.strip() or message
    return f"{output.rstrip()}\n{message}".strip()


def _telling_line(message: str, fault: Diagnosis) -> str:
    """Give the message's line that decided the diagnosis, or else its first."""
    first, _, rest = message.partition("\n")
    has_cause = fault.kind != "unknown" or first.startswith("Traceback")
    if rest and has_cause and fault.line and fault.excerpt_start:
        cause = "".join(fault.excerpt.split("\n")[fault.line - fault.excerpt_start :][:1]).strip()
        if cause and cause in rest and cause not in first:
            return cause
    return first
