"""Save imported attempts: each once, and each file whole or not at all."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from flaky_tracker.bundle import Bundle, new_plan
from flaky_tracker.importers.executions import (
    LOG_NAME,
    UNKNOWN_LANE,
    AttemptMaker,
    Identifier,
    Labels,
    ReportedExecution,
)
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt
from flaky_tracker.store import Store
from nightowl_base.errors import InputError
from nightowl_base.locks import holding
from nightowl_base.secrets import Masker
from nightowl_base.textfile import MIB

# Large enough that asking the index costs little, small enough to stay in the CPU's cache.
_BATCH_EXECUTIONS = 2000
_BATCH_CHARACTERS = 32 * MIB


@dataclass
class Tally:
    """What a call has done so far."""

    outcomes: Counter[str] = field(default_factory=Counter)  # of the attempts added
    duplicates: int = 0
    bundles: list[str] = field(default_factory=list)  # written or extended
    history_files: int = 0  # of hunts and renames
    absent_labels: set[str] = field(default_factory=set)  # keys of ADVICE
    warnings: list[str] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)

    @property
    def attempts_added(self) -> int:
        return self.outcomes.total()


class Intake:
    def __init__(self, store: Store, drafts: Path, tally: Tally) -> None:
        self.home = store.home
        self.tally = tally
        self._store = store
        self._drafts = drafts
        self._added: dict[str, str] = {}  # id -> outcome; the index has yet to see these
        self._missing: set[str] | None = None

    def unknown(self, outcomes: dict[str, str]) -> set[str]:
        """The ids that would add something. A result replaces `missing`, and never the reverse."""
        new = outcomes.keys() - self._store.known_ids(outcomes.keys())
        new -= {id_ for id_ in self._added.keys() & new if self._added[id_] != "missing"}
        if "missing" in outcomes.values():
            missing = (id_ for id_ in new if outcomes[id_] == "missing")
            if self._missing is None:
                self._missing = {a.id for a in self._store.attempts(outcomes=["missing"])}
            new -= {id_ for id_ in missing if id_ in self._missing or id_ in self._added}
        return new

    def count(self, bundle_id: str | None, added: dict[str, str], duplicates: int) -> None:
        """Note what is now in place."""
        self._added |= added
        self.tally.duplicates += duplicates
        self.tally.bundles += [bundle_id] if bundle_id else []
        self.tally.outcomes.update(added.values())

    @contextmanager
    def draft_folder(self) -> Iterator[Path]:
        """A place that no reader looks in, on the file system of the bundles."""
        self._drafts.mkdir()
        try:
            yield self._drafts
        finally:
            shutil.rmtree(self._drafts, ignore_errors=True)

    def publish(self, draft: Bundle) -> None:
        with draft.attempts_path.open("ab") as stream:
            os.fsync(stream.fileno())
        draft.folder.rename(self.home.bundles_folder / draft.folder.name)

    def save(self, executions: Iterable[ReportedExecution], labels: Labels, masker: Masker) -> None:
        """Write those that are new as one bundle; if `executions` raises, write nothing."""
        identifier, maker = Identifier(labels), AttemptMaker(labels, masker)
        added: dict[str, str] = {}
        absent: set[str] = set()
        total = 0
        with self.draft_folder() as folder:
            draft: Bundle | None = None
            for batch in _batches(executions):
                total += len(batch)
                by_id: dict[str, ReportedExecution] = {}
                for execution in batch:
                    id_ = identifier.id_of(execution)
                    if id_ not in added and by_id.setdefault(id_, execution).outcome == "missing":
                        by_id[id_] = execution
                new = self.unknown({id_: each.outcome for id_, each in by_id.items()})
                if not new:
                    continue
                plan = new_plan("import", run_id=labels.run_id, branch=labels.branch)
                draft = draft or Bundle.create(folder, plan)
                fresh = (maker.make(id_, each) for id_, each in by_id.items() if id_ in new)
                draft.append(_keeping_logs(fresh, draft, added), durable=False)
                absent |= _absent_labels(batch, labels)
            if draft:
                self.publish(draft)
            self.count(draft.folder.name if draft else None, added, total - len(added))
            self.tally.absent_labels |= absent


@contextmanager
def open_intake(store: Store, tally: Tally, queue: str = "files") -> Iterator[Intake]:
    """Imports of one `queue` take turns, so each sees the last one's work and can tidy after it."""
    folder = store.home.bundles_folder
    folder.mkdir(parents=True, exist_ok=True)
    with holding(store.home.folder / f".import-{queue}.lock"):
        drafts = folder / f".import-{queue}"
        shutil.rmtree(drafts, ignore_errors=True)
        store.sync()
        yield Intake(store, drafts, tally)


def _keeping_logs(
    made: Iterable[tuple[Attempt, str]], draft: Bundle, outcomes: dict[str, str]
) -> Iterator[Attempt]:
    """Pass the attempts on one by one, which spares the garbage collector, noting each outcome."""
    for attempt, log in made:
        outcomes[attempt.id] = attempt.outcome
        if log:
            path = draft.folder / attempt.logs[LOG_NAME]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(log.encode() + b"\n")
        yield attempt


def _batches(executions: Iterable[ReportedExecution]) -> Iterator[list[ReportedExecution]]:
    batch: list[ReportedExecution] = []
    characters = 0
    for execution in executions:
        batch.append(execution)
        characters += len(execution.output) + len(execution.message)
        if len(batch) == _BATCH_EXECUTIONS or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _absent_labels(batch: Collection[ReportedExecution], labels: Labels) -> set[str]:
    fields = {"lane": labels.lane, "commit": labels.commit, "started_at": None}
    return {
        name for name, given in fields.items() if not (given or all(map(attrgetter(name), batch)))
    }


ADVICE = {
    "lane": f'results that name no lane are on "{UNKNOWN_LANE}"; --lane names it',
    "commit": f'results that name no commit are at "{UNKNOWN_COMMIT}"; --commit names it',
    "started_at": "results without a time are dated now; use --run-id to tell equal runs apart",
}
