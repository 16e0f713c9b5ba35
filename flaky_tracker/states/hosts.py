"""Hosts and devices, and those among them that do worse than their peers.

Each is compared with its lane's peers on the same checks, within the same stretch of each check's
history, for failures and for `infra` separately. It is a suspect when Chernoff's bound on its
excess is below FALSE_FLAG_CHANCE divided by the lane's number of machines. A device of a suspect
host is named only if it is worse than that host's other devices.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np

from flaky_tracker.index.packing import FAILED, INFRA, MISSING, OUTCOMES, PASSED, HostDevices
from flaky_tracker.states.changes import Flags, Integers
from flaky_tracker.states.history import History, moment, spans
from flaky_tracker.states.results import HostRate, Suspect
from flaky_tracker.states.rows import STALE_DAYS
from flaky_tracker.states.rules import DAY
from nightowl_base.counts import Counts

# Shared among a lane's hosts, or its devices. With a look after every attempt, it leaves 20 equal
# hosts unflagged in over 95% of histories; benchmarks/bench_states.py measures it.
FALSE_FLAG_CHANCE = 0.02

Unit = tuple[str, str | None]  # a host, or one device of it


class Peers:
    """Attempts in strata, within each of which every machine should fail alike."""

    def __init__(self, stratum: Integers, bad: Flags) -> None:
        self.stratum, self.bad = stratum, bad
        self.attempts = np.bincount(stratum)
        self.failures = np.bincount(stratum[bad], minlength=len(self.attempts))

    def compare(self, own: Integers, rivals: int) -> tuple[Counts, Counts, float] | None:
        """The rate of `own`, that of its peers, and its due; None if chance can explain it."""
        strata, attempts = np.unique(self.stratum[own], return_counts=True)
        with_peers = attempts < self.attempts[strata]
        alone = self.failures[strata[~with_peers]].sum()
        failures = int(np.count_nonzero(self.bad[own]) - alone)
        strata, attempts = strata[with_peers], attempts[with_peers]
        all_attempts, all_failures = self.attempts[strata], self.failures[strata]
        expected = float((attempts * all_failures / all_attempts).sum())
        if failures <= expected:
            return None
        # Given each stratum's failures, this machine's share is a sum of this many coin tosses,
        # so Chernoff's bound holds for it.
        tosses = int(np.minimum(attempts, all_failures).sum())
        surprise = failures * math.log(failures / expected)
        if rest := tosses - failures:
            surprise += rest * math.log(rest / (tosses - expected))
        if surprise < math.log(rivals / FALSE_FLAG_CHANCE):
            return None
        total = int(attempts.sum())
        peers = Counts(int(all_attempts.sum()) - total, int(all_failures.sum()) - failures)
        return Counts(total, failures), peers, expected


def survey_hosts(
    history: History, cuts: list[int], now: float
) -> tuple[list[HostRate], list[Suspect]]:
    """`cuts` are the attempts at which a check's rate changed."""
    columns = history.columns
    # A host that joined during a regression is compared with its peers during that regression.
    begins = np.zeros(len(history.cell), np.bool_)
    begins[[cell.start for cell in history.cells] + cuts] = True
    stratum = begins.cumsum()
    hosts: list[HostRate] = []
    suspects: list[Suspect] = []
    for lane, indices in _by_lane(history):
        outcome, started_at = columns.outcome[indices], columns.started_at[indices]
        units = _units(columns.place[indices].astype(np.int64), columns.words.place)
        for (host, device), own in units.items():
            if device is None:
                counts = np.bincount(outcome[own], minlength=len(OUTCOMES)).tolist()
                last = float(started_at[own].max())
                hosts.append(
                    HostRate(
                        host=host,
                        lane=lane,
                        outcomes=dict(zip(OUTCOMES, counts, strict=True)),
                        last_seen=moment(last),
                        stale=now - last > STALE_DAYS * DAY,
                    )
                )
        suspects += _suspects(lane, units, stratum[indices], outcome.astype(np.int64), "failed")
        suspects += _suspects(lane, units, stratum[indices], outcome.astype(np.int64), "infra")
    return hosts, suspects


def _by_lane(history: History) -> Iterator[tuple[str, Integers]]:
    columns = history.columns
    named = np.array([bool(place.host) for place in columns.words.place], np.bool_)
    # A missing attempt bears the name of the host that planned it, which may be in no lane.
    usable = named[columns.place] & (columns.outcome != MISSING)
    parts = defaultdict(list)
    for cell in history.cells:
        parts[cell.lane].append(cell.start + np.flatnonzero(usable[cell.start : cell.end]))
    for lane in sorted(parts):
        yield lane, np.concatenate(parts[lane])


def _units(place: Integers, places: list[HostDevices]) -> dict[Unit, Integers]:
    order = np.argsort(place, kind="stable")
    parts: dict[Unit, list[Integers]] = defaultdict(list)
    for start, end in spans(place[order]):
        host, devices = places[place[order[start]]]
        for device in (None, *dict.fromkeys(devices)):
            parts[host or "", device].append(order[start:end])
    by_name = sorted(parts, key=lambda unit: (unit[0], unit[1] is not None, unit[1]))
    return {unit: np.concatenate(parts[unit]) for unit in by_name}


def _suspects(
    lane: str,
    units: dict[Unit, Integers],
    stratum: Integers,
    outcomes: Integers,
    outcome: Literal["failed", "infra"],
) -> Iterator[Suspect]:
    bad = outcomes == (FAILED if outcome == "failed" else INFRA)
    if not bad.any():
        return
    relevant = bad | (outcomes <= PASSED)
    positions = relevant.cumsum() - 1
    units = {unit: positions[own[relevant[own]]] for unit, own in units.items()}
    peers = Peers(stratum[relevant], bad[relevant])
    host_count = sum(device is None for _, device in units)
    flagged = set()
    for (host, device), own in units.items():
        rivals = host_count if device is None else len(units)
        if (found := peers.compare(own, rivals)) is None:
            continue
        # Every device of a bad host looks bad; one is named only if it is worse than its siblings.
        if host in flagged:
            whole = units[host, None]
            siblings = Peers(peers.stratum[whole], peers.bad[whole])
            devices = sum(name == host for name, _ in units) - 1
            if not siblings.compare(np.flatnonzero(np.isin(whole, own)), devices):
                continue
        elif device is None:
            flagged.add(host)
        yield Suspect(
            host=host,
            device=device,
            lane=lane,
            outcome=outcome,
            own=found[0],
            peers=found[1],
            expected=found[2],
        )
