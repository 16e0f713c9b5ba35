"""Mask what another host's bundle holds: that host may have known of fewer secrets."""

import os
import shutil
from pathlib import Path
from typing import Any

import msgspec

from flaky_tracker.bundle import Bundle, Plan
from flaky_tracker.records import Attempt
from nightowl_base.secrets import Masker
from nightowl_base.textfile import MIB

# Ids, commits and paths are left alone, since other records refer to them.
_TEXT_FIELDS = ("check", "message", "notes", "steps", "diagnosis", "facts", "url")


class BundleMasker:
    """Learns the secrets of each attempt's command and environment, for the logs that follow."""

    def __init__(self) -> None:
        self._masker = Masker(os.environ)
        self._of_plans = Masker(os.environ)  # it learns nothing, so that two copies compare equal
        self._learned: set[tuple[object, ...]] = set()

    def plan(self, plan: Plan) -> Plan:
        replace = msgspec.structs.replace
        return replace(plan, due=[replace(d, check=self._of_plans.text(d.check)) for d in plan.due])

    def copy_plan(self, source: Bundle, target: Bundle) -> None:
        if (masked := self.plan(plan := source.plan())) == plan:
            shutil.copyfile(source.plan_path, target.plan_path)
        else:
            target.plan_path.write_bytes(msgspec.json.format(msgspec.json.encode(masked)))

    def line(self, attempt: Attempt, line: bytes) -> bytes:
        """Mask an attempt as stored. Fields that this version does not know are kept."""
        if (surroundings := (*attempt.command, *attempt.environment.items())) not in self._learned:
            self._learned.add(surroundings)
            own = Masker(attempt.environment, attempt.command).secrets
            self._masker.secrets = sorted({*self._masker.secrets, *own}, key=len, reverse=True)
        record = msgspec.json.decode(line)
        masked = {name: self._texts(record[name]) for name in _TEXT_FIELDS if name in record}
        for name in record.keys() & {"command", "config", "environment"}:
            masked[name] = self._masker.structure(record[name])
        return line if record | masked == record else msgspec.json.encode(record | masked) + b"\n"

    def content(self, content: bytes) -> bytes:
        text = self._masker.text(content.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")

    def copy(self, source: Path, target: Path) -> None:
        """Copy a file. One that is packed or binary would not survive masking."""
        with source.open("rb") as theirs, target.open("wb") as ours:
            if theirs.peek(4).startswith((b"\x1f\x8b", b"PK\x03\x04", b"\x7fELF")):
                shutil.copyfileobj(theirs, ours)
            while block := theirs.read(MIB):
                ours.write(self.content(block + theirs.readline(MIB)))

    def _texts(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._texts(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._texts(inner) for inner in value]
        return self._masker.text(value) if isinstance(value, str) else value
