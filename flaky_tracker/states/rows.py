"""One row for each check on each lane: its state, and the evidence."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from flaky_tracker.index.packing import FAILED, OUTCOMES, PASSED, PackedFault
from flaky_tracker.records import UNKNOWN_COMMIT
from flaky_tracker.states.changes import FEWEST_FAILURES, Cut, Flags, Integers
from flaky_tracker.states.history import Cell, History, moment
from flaky_tracker.states.results import (
    Change,
    Difference,
    FaultRise,
    Row,
    Sighting,
    SignatureCount,
)
from flaky_tracker.states.rules import DAY, failing_streak, judge_with_faults
from nightowl_base.counts import Counts
from nightowl_base.intervals import wilson_interval

# A weekly check is not stale; one that has missed its week is.
STALE_DAYS = 8
# Attempts on each side of a change whose surroundings are compared.
COMPARED_ATTEMPTS = 10

# From the keys of passes before a rise and of failures after it, to what differs between them.
Comparer = Callable[[list[int], list[int]], list[Difference]]


@dataclass(frozen=True)
class Judged:
    row: Row
    judged: Integers  # the attempts that passed or failed, as indices into the history
    cuts: list[int]  # the first attempt at each new rate, likewise


def judge_cell(history: History, cell: Cell, now: float, recent: int, compare: Comparer) -> Judged:
    columns = history.columns
    outcomes = columns.outcome[cell.start : cell.end]
    judged = cell.start + np.flatnonzero(outcomes <= PASSED)
    failed, started_at = columns.outcome[judged] == FAILED, columns.started_at[judged]
    commits = columns.commit[judged]
    new_commit = np.ones(len(judged), np.bool_)
    new_commit[1:] = commits[1:] != commits[:-1]
    failing = np.flatnonzero(failed)
    by_time = judged[failing[np.argsort(started_at[failing], kind="stable")]]
    signatures = _signature_counts(history, by_time)
    faults = _sightings_by_fault(history, judged, failing, signatures)
    judgement = judge_with_faults(failed, started_at, new_commit, faults)

    cuts = judgement.cuts
    edges = [0, *(cut.at for cut in cuts), len(judged)]
    changes = [
        _change(history, judged, failed, cut, edges[n], edges[n + 2], compare)
        for n, cut in enumerate(cuts)
    ]
    if risen := judgement.signature:
        title = next(found.title for found in signatures if found.signature == risen)
        before, after = faults[risen][edges[-3] : edges[-2]], faults[risen][edges[-2] :]
        fault = FaultRise(risen, title, _rate(before), _rate(after))
        changes[-1] = replace(changes[-1], direction="rose", fault=fault)
    judged_at = float(started_at.max()) if len(judged) else None
    newest = cell.end - 1 - int(columns.started_at[cell.start : cell.end][::-1].argmax())
    shown = history.sightings([*range(max(cell.start, cell.end - recent), cell.end), newest])
    counts = np.bincount(outcomes, minlength=len(OUTCOMES)).tolist()
    row = Row(
        check=cell.check,
        lane=cell.lane,
        state=judgement.state,
        attempts=len(judged),
        failures=len(failing),
        interval=wilson_interval(len(failing), len(judged)),
        outcomes=dict(zip(OUTCOMES, counts, strict=True)),
        current=_rate(failed[edges[-2] :]),
        clean_streak=len(judged) - 1 - int(failing[-1]) if len(failing) else len(judged),
        changes=changes,
        signatures=signatures,
        first_failure=min((s.first_seen for s in signatures), key=_start, default=None),
        last_failure=max((s.last_seen for s in signatures), key=_start, default=None),
        latest=shown.pop(),
        judged_at=None if judged_at is None else moment(judged_at),
        stale=judged_at is not None and now - judged_at > STALE_DAYS * DAY,
        recent=shown,
        config_hash=cell.config_hash,
        former_names=cell.former_names,
        failing_streak=failing_streak(failed),
    )
    return Judged(row, judged, judged[edges[1:-1]].tolist())


def _sightings_by_fault(
    history: History, judged: Integers, failing: Integers, signatures: list[SignatureCount]
) -> dict[str, Flags]:
    """Mark where each repeated fault was seen. A failure without a diagnosis may be any of them."""
    if sum(found.signature is not None for found in signatures) < 2:
        return {}
    faults, codes = history.columns.words.fault, history.columns.fault[judged[failing]].tolist()
    names = np.array([fault.signature if (fault := faults[code]) else "" for code in codes])
    seen = {}
    for found in signatures:
        if found.signature and found.count >= FEWEST_FAILURES:
            seen[found.signature] = np.zeros(len(judged), np.bool_)
            seen[found.signature][failing] = (names == found.signature) | (names == "")
    return seen


def _start(sighting: Sighting) -> float:
    return sighting.started_at.timestamp()


def _rate(failed: Flags) -> Counts:
    return Counts(len(failed), int(np.count_nonzero(failed)))


def _change(
    history: History,
    judged: Integers,
    failed: Flags,
    cut: Cut,
    start: int,
    end: int,
    compare: Comparer,
) -> Change:
    places = [cut.earliest - 1, cut.at - 1, cut.at, cut.latest, cut.evident]
    last_before, previous, likeliest, first_after, evident = history.sightings(judged[places])
    before, after = failed[start : cut.at], failed[cut.at : end]
    rose = after.mean() > before.mean()
    within_commit = previous.commit == likeliest.commit
    differences = []
    if rose and within_commit and end == len(judged):
        keys = history.columns.key[judged]
        # The attempts within the range could belong to either side.
        passes = keys[start : cut.earliest][~failed[start : cut.earliest]][-COMPARED_ATTEMPTS:]
        failures = keys[cut.latest :][failed[cut.latest :]][:COMPARED_ATTEMPTS]
        differences = compare(passes.tolist(), failures.tolist())
    return Change(
        direction="rose" if rose else "fell",
        last_before=last_before.commit,
        first_after=first_after.commit,
        likeliest=likeliest.commit,
        width=cut.latest - cut.earliest + 1,
        started_at=likeliest.started_at,
        evident_at=evident.started_at,
        before=_rate(before),
        after=_rate(after),
        within_commit=within_commit and likeliest.commit != UNKNOWN_COMMIT,
        differences=differences,
    )


def _signature_counts(history: History, failures: Integers) -> list[SignatureCount]:
    """`failures` come in order of time."""
    faults = history.columns.words.fault
    groups: dict[str | None, list[int]] = defaultdict(list)
    titles: dict[str | None, PackedFault | None] = {}
    for index, code in zip(
        failures.tolist(), history.columns.fault[failures].tolist(), strict=True
    ):
        signature = fault.signature if (fault := faults[code]) else None
        groups[signature].append(index)
        titles[signature] = fault
    ends = history.sightings([group[end] for group in groups.values() for end in (0, -1)])
    counts = [
        SignatureCount(
            signature=signature,
            kind=fault.kind if fault else "unknown",
            title=fault.title if fault else "no diagnosis",
            count=len(groups[signature]),
            first_seen=ends[2 * n],
            last_seen=ends[2 * n + 1],
        )
        for n, (signature, fault) in enumerate(titles.items())
    ]
    return sorted(counts, key=lambda found: -found.count)
