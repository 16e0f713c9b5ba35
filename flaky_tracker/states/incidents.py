"""Failures that began together, at one commit or on one host, whatever their checks.

A host explains an incident if its share of that night's attempts would bring all those failures to
it with a chance below COINCIDENCE. Checks in the state `new` must be more than start to fail in an
ordinary night, by the same measure.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flaky_tracker.index.packing import FAILED, PASSED
from flaky_tracker.records import UNKNOWN_COMMIT
from flaky_tracker.states.history import History, moment
from flaky_tracker.states.offers import Offers
from flaky_tracker.states.results import WORST_FIRST, Incident, Row
from flaky_tracker.states.rows import Judged
from flaky_tracker.states.rules import DAY
from nightowl_base.wording import counted, listed, short

# In a large suite some flakes start every night. A group must be this unlikely by their chance.
COINCIDENCE = 0.01
_TOGETHER_SECONDS = DAY / 2  # a night's lanes and queues spread over hours


@dataclass(frozen=True)
class _Onset:
    row: Row
    started_at: float
    commit: str
    previous: str  # the commit of the attempt before it
    host: str | None  # if every failure since was on this one

    @property
    def is_at_commit(self) -> bool:
        return self.commit != self.previous and UNKNOWN_COMMIT not in (self.commit, self.previous)


def find_incidents(history: History, cells: list[Judged], offers: Offers) -> list[Incident]:
    """Group the checks that are in trouble by when it began. The largest group comes first."""
    onsets = sorted(filter(None, (_onset(history, c) for c in cells)), key=lambda o: o.started_at)
    if len(onsets) < 2:
        return []
    incidents, on_hosts = [], set()
    for group in _on_one_host(history, onsets):
        incidents.append(_incident(group, group[0].host, offers))
        on_hosts |= set(map(id, group))
    by_commit = defaultdict(list)
    for onset in (onset for onset in onsets if id(onset) not in on_hosts):
        by_commit[onset.commit, onset.is_at_commit].append(onset)
    chances = _Chances(history)
    for (_, is_at_commit), sharing in by_commit.items():
        for group in [sharing] if is_at_commit else _nights(sharing):
            established = sum(onset.row.state != "new" for onset in group)
            if established > 1 or (len(group) > 1 and chances.of(group) <= COINCIDENCE):
                incidents.append(_incident(group, None, offers))
    return sorted(incidents, key=lambda incident: -len(incident.checks))


def _onset(history: History, cell: Judged) -> _Onset | None:
    row, columns = cell.row, history.columns
    if row.state == "regressed":
        at = int(cell.judged.searchsorted(cell.cuts[-1]))
    elif row.state in ("failing", "new") and 0 < row.failing_streak < row.attempts:
        at = row.attempts - row.failing_streak
    else:
        return None
    before, first, since = cell.judged[at - 1], cell.judged[at], cell.judged[at:]
    places = set(columns.place[since[columns.outcome[since] == FAILED]].tolist())
    hosts = {columns.words.place[code].host for code in places}
    commit, previous = (columns.words.commit[columns.commit[index]] for index in (first, before))
    host = hosts.pop() if len(hosts) == 1 else None
    return _Onset(row, float(columns.started_at[first]), commit, previous, host)


def _nights(onsets: list[_Onset]) -> Iterator[list[_Onset]]:
    """Split onsets, which come in order of time, into those of one night."""
    while onsets:
        night = [o for o in onsets if o.started_at - onsets[0].started_at < _TOGETHER_SECONDS]
        onsets = onsets[len(night) :]
        yield night


def _on_one_host(history: History, onsets: list[_Onset]) -> Iterator[list[_Onset]]:
    """Find hosts that hold more of a night's onsets than their share of its attempts explains."""
    columns = history.columns
    for night in _nights(onsets):
        counts = Counter(onset.host for onset in night if onset.host)
        if max(counts.values(), default=0) < 2:
            continue
        is_near = np.abs(columns.started_at - night[0].started_at) < _TOGETHER_SECONDS
        near = np.flatnonzero(is_near & (columns.outcome <= PASSED))
        ran = Counter(
            (history.cells[cell].lane, columns.words.place[place].host)
            for cell, place in zip(history.cell[near], columns.place[near], strict=True)
        )
        for host, count in counts.items():
            own = [onset for onset in night if onset.host == host]
            lane = own[0].row.lane
            peers = [attempts for (where, _), attempts in ran.items() if where == lane]
            rivals = sum(onset.row.lane == lane for onset in night)
            # A bound on the binomial tail, times the hosts that could have been named.
            ways = math.log(max(1, math.comb(rivals, count)) * max(1, len(peers)))
            share = max(1, ran[lane, host]) / max(1, sum(peers))
            if count > 1 and ways + count * math.log(share) <= math.log(COINCIDENCE):
                yield own


class _Chances:
    """How many checks go from passing to failing in an ordinary night, or at an ordinary commit."""

    def __init__(self, history: History) -> None:
        judged = np.flatnonzero(history.columns.outcome <= PASSED)
        failed, cell = history.columns.outcome[judged] == FAILED, history.cell[judged]
        turns = judged[1:][failed[1:] & ~failed[:-1] & (cell[1:] == cell[:-1])]
        days = (history.columns.started_at // DAY).astype(np.int64)
        self._turns = len(turns)
        self._nights = max(len(np.unique(days)), 1)
        self._commits = len(history.columns.words.commit)

    def of(self, group: list[_Onset]) -> float:
        """Bound the Poisson chance of so many at once, by Chernoff's inequality."""
        occasions = max(self._nights, self._commits) if group[0].is_at_commit else self._nights
        count = len(group)
        usual = (max(0, self._turns - count) + 0.5) / occasions
        return math.exp(count - usual + count * math.log(usual / count)) if count > usual else 1


def _incident(group: list[_Onset], host: str | None, offers: Offers) -> Incident:
    # The check that fails most surely is the cheapest to hunt.
    ranked = sorted(group, key=lambda o: (WORST_FIRST.index(o.row.state), -o.row.failing_streak))
    lead = next((onset for onset in ranked if onset.row.offers), ranked[0])
    rows, started_at = [onset.row for onset in group], moment(group[0].started_at)
    checks = sorted({row.check for row in rows})
    lanes = listed(sorted({row.lane for row in rows}), "and")
    command, where = lead.row.offered("Reproduce"), "" if host is None else f" on host {host}"
    if host is None and lead.is_at_commit:
        ends = (lead.previous, lead.commit)
        command = lead.row.offered("Bisect") or offers.command(lead.row, ends) or command
        where = f" at {short(lead.commit)}"
    elif host and all(onset.is_at_commit and onset.commit == lead.commit for onset in group):
        where += f" and at {short(lead.commit)}"  # one job's tests share both, so either may be it
    elif host is None and lead.commit != UNKNOWN_COMMIT:
        where = f" within commit {short(lead.commit)}"
    faults = Counter(max(r.signatures, key=lambda s: s.last_seen.started_at).title for r in rows)
    title, count = faults.most_common(1)[0]
    return Incident(
        sentence=(
            f"{counted(len(checks), 'check')} on {lanes} began to fail together{where}, on "
            f'{started_at:%Y-%m-%d}. {count:,} of {len(rows):,} show "{title}".'
        ),
        state=ranked[0].row.state,
        commit=None if host else lead.commit,
        host=host,
        started_at=started_at,
        checks=sorted((row.check, row.lane) for row in rows),
        lane=lead.row.lane,
        command=command,
    )
