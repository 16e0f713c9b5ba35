"""Each fault across checks, lanes and hosts, and whether it belongs to some lanes only.

A signature is specific to the lanes that it was seen on when Fisher's exact test against the other
lanes, times the number of ways to pick those lanes, gives at most SPECIFIC_CHANCE. With three lanes
or more, half of that chance goes to claims about one lane, and larger groups share the rest. Only
the same checks are compared, and only over the commits that had the fault.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from flaky_tracker.index.packing import FAILED, INFRA
from flaky_tracker.states.changes import Integers
from flaky_tracker.states.history import History, spans
from flaky_tracker.states.results import WORST_FIRST, Signature, Specificity, State
from flaky_tracker.states.rows import Judged
from nightowl_base.counts import Counts
from nightowl_base.intervals import wilson_interval

# The chance that five tosses of a coin agree: five sightings on one of two equally used lanes.
SPECIFIC_CHANCE = 1 / 16
# Fewer clean attempts leave room for a rate above 1 in 4, however sure the fault is elsewhere.
FEWEST_CLEAN_ATTEMPTS = 10


def lane_specificity(checks: Iterable[Mapping[str, Counts]]) -> Specificity:
    """From one signature's rate on each lane, for each check that it was seen in."""
    checks = list(checks)
    failures: Counter[str] = Counter()
    attempts: Counter[str] = Counter()
    for lanes in checks:
        for lane, rate in lanes.items():
            failures[lane] += rate.failures
            attempts[lane] += rate.attempts
    rates = {lane: Counts(attempts[lane], failures[lane]) for lane in sorted(+attempts)}
    seen = {lane: rate for lane, rate in rates.items() if rate.failures}
    unseen = {lane: rate for lane, rate in rates.items() if not rate.failures}
    spared = {lane for lane, rate in unseen.items() if rate.attempts >= FEWEST_CLEAN_ATTEMPTS}
    # Fisher's exact test within each check, times the claims that could have been made instead.
    log_chance = math.log(_rival_claims(len(seen), len(seen) + len(spared)))
    for lanes in checks:
        count = sum(rate.failures for rate in lanes.values())
        here = sum(rate.attempts for lane, rate in lanes.items() if lane in seen)
        everywhere = here + sum(rate.attempts for lane, rate in lanes.items() if lane in spared)
        log_chance += _log_draws(here, count) - _log_draws(everywhere, count)
    chance = math.exp(min(0, log_chance))
    return Specificity(seen, unseen, chance, chance <= SPECIFIC_CHANCE)


def _rival_claims(seen: int, lanes: int) -> int:
    """Half of the allowed chance goes to single lanes, and larger groups share the other half."""
    sizes = 1 if lanes <= 2 else 2 if seen == 1 else 2 * (lanes - 2)
    return sizes * math.comb(lanes, seen)


def group_signatures(history: History, cells: list[Judged]) -> list[Signature]:
    columns, faults = history.columns, history.columns.words.fault
    names = sorted({fault.signature for fault in faults if fault})
    numbers = {name: number for number, name in enumerate(names)}
    codes = np.array([numbers[fault.signature] if fault else -1 for fault in faults], np.int64)
    codes = codes[columns.fault]
    seen = np.flatnonzero((codes >= 0) & np.isin(columns.outcome, (FAILED, INFRA)))
    seen = seen[np.argsort(codes[seen], kind="stable")]
    grouper = _Grouper(history, cells)
    signatures = [grouper.signature(seen[start:end]) for start, end in spans(codes[seen])]
    ranks = {state: rank for rank, state in enumerate((*WORST_FIRST, None))}
    return sorted(signatures, key=lambda s: (ranks[s.state], -s.failures, -s.infra))


class _Grouper:
    def __init__(self, history: History, cells: list[Judged]) -> None:
        self.history = history
        self.cells = cells
        self.commits = [history.commit_place[cell.judged] for cell in cells]
        self.by_check: dict[str, list[int]] = defaultdict(list)
        for number, cell in enumerate(cells):
            self.by_check[cell.row.check].append(number)

    def signature(self, seen: Integers) -> Signature:
        """`seen` are its attempts, in the history's order."""
        columns, words = self.history.columns, self.history.columns.words
        times = columns.started_at[seen]
        ends = seen[[times.argmin(), times.argmax()]]
        first_seen, last_seen = self.history.sightings(ends)
        fault = words.fault[columns.fault[ends[1]]]
        assert fault is not None
        numbers = self.history.cell[seen].tolist()
        rows = [self.cells[number].row for number in numbers]
        places = [words.place[code] for code in columns.place[seen].tolist()]
        failed: dict[int, list[int]] = defaultdict(list)
        outcomes = columns.outcome[seen].tolist()
        for number, index, outcome in zip(numbers, seen.tolist(), outcomes, strict=True):
            if outcome == FAILED:
                failed[number].append(index)
        failures = outcomes.count(FAILED)
        attempts = sum(self.cells[number].row.attempts for number in failed or set(numbers))
        states = [_state(self.cells[n], found, fault.signature) for n, found in failed.items()]
        seconds = columns.seconds[seen]
        return Signature(
            signature=fault.signature,
            kind=fault.kind,
            title=fault.title,
            symptom=fault.symptom,
            state=min(states, key=WORST_FIRST.index) if states else None,
            failures=failures,
            infra=len(seen) - failures,
            attempts=attempts,
            interval=wilson_interval(failures, attempts),
            checks=_tally(row.check for row in rows),
            lanes=_tally(row.lane for row in rows),
            hosts=_tally(place.host for place in places if place.host),
            specificity=lane_specificity(self._rates(failed)) if failed else None,
            seconds_wasted=float(seconds.sum()),
            device_seconds_wasted=float(seconds @ [max(1, len(p.devices)) for p in places]),
            first_seen=first_seen,
            last_seen=last_seen,
        )

    def _rates(self, failed: dict[int, list[int]]) -> Iterable[dict[str, Counts]]:
        """Clean attempts from before a fault arrived, or after it left, say nothing of lanes."""
        for check in dict.fromkeys(self.cells[number].row.check for number in failed):
            numbers = self.by_check[check]
            spells = [self._spell(number, failed[number]) for number in numbers if number in failed]
            spell = min(first for first, _ in spells), max(last for _, last in spells) + 1
            rates = {}
            for number in numbers:
                start, end = self.commits[number].searchsorted(spell).tolist()
                failures = len(failed.get(number, ()))
                rates[self.cells[number].row.lane] = Counts(end - start, failures)
            yield rates

    def _spell(self, number: int, failures: list[int]) -> tuple[int, int]:
        """The first and last commit of the stretches that hold these failures."""
        cuts, place = self.cells[number].cuts, self.history.commit_place
        first = max((place[cut] for cut in cuts if cut <= failures[0]), default=0)
        last = min((place[cut - 1] for cut in cuts if cut > failures[-1]), default=np.inf)
        return int(first), int(min(last, np.iinfo(np.int32).max))


def _state(cell: Judged, failures: list[int], signature: str) -> State:
    """An older fault does not take on the state of a later one in the same check."""
    row = cell.row
    if cell.cuts and failures[-1] < cell.cuts[-1] and row.state != "fixed":
        return "passing"
    if row.change and row.change.fault and row.change.fault.signature != signature:
        return "flaky" if len(failures) > 1 else "new"
    return row.state


def _tally(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())


def _log_draws(total: int, drawn: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(total - drawn + 1)
