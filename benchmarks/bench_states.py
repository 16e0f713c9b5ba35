"""The error rates of states, suspect hosts and quarantine, by seeded simulation.

python -m benchmarks.bench_states [TRIALS]
"""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median

import numpy as np

from flaky_tracker.quarantine.cover import rise_above
from flaky_tracker.states.changes import Flags, Floats, Integers
from flaky_tracker.states.hosts import Peers
from flaky_tracker.states.rules import DAY, Judgement, judge, judge_with_faults
from flaky_tracker.states.signatures import lane_specificity
from nightowl_base.counts import Counts

Random = np.random.Generator
Figure = tuple[str, float, str, float | None]  # its name, value, relation and target
HOSTS = 20
REPEATS = 20


def look(failed: Flags) -> Judgement:
    """With a minute between attempts, each at a commit of its own, no state ages out."""
    return judge(failed, 60.0 * np.arange(len(failed)))


def share(trials: int, happens: Callable[[], object]) -> float:
    return sum(bool(happens()) for _ in range(trials)) / trials


def false_alarm(random: Random, rate: float) -> bool:
    failed = random.random(200) < rate
    return any(look(failed[:seen]).state in ("regressed", "fixed") for seen in range(1, 201))


def step(random: Random, rate: float, length: int, trials: int) -> tuple[float, float, float]:
    """At the last attempt: how often it is regressed, how often its range is right, how wide."""
    middle, cuts = length // 2, []
    for _ in range(trials):
        found = look((random.random(length) < rate) & (np.arange(length) >= middle))
        if found.state == "regressed":
            cuts.append(found.cuts[-1])
    holds = sum(cut.earliest <= middle <= cut.latest for cut in cuts) / len(cuts)
    return len(cuts) / trials, holds, median(cut.latest - cut.earliest + 1 for cut in cuts)


def alike_nights(random: Random, rates: Floats, correlation: float) -> Flags:
    """Each night draws its own rate, around the one given, for all of its repeats."""
    spread, inside = 1 / correlation - 1, rates.clip(1e-9, 1 - 1e-9)
    own = random.beta(inside * spread, (1 - inside) * spread)
    return random.random(len(rates) * REPEATS) < np.repeat(own, REPEATS)


def look_at_nights(failed: Flags) -> str:
    night, repeat = np.divmod(np.arange(len(failed)), REPEATS)
    return judge(failed, night * DAY + 60.0 * repeat, repeat == 0).state


def nightly_alarms(random: Random, rate: float, correlation: float) -> list[bool]:
    """For each of 30 steady nights, whether the morning's state is `regressed`."""
    failed = alike_nights(random, np.full(30, rate), correlation)
    return [look_at_nights(failed[: n * REPEATS]) == "regressed" for n in range(1, 31)]


def nightly_rise(random: Random, before: float, after: float, nights: int) -> bool:
    rates = np.repeat([before, after], [30, nights])
    return look_at_nights(alike_nights(random, rates, 0.2)) == "regressed"


def look_at_faults(fault: Integers) -> str:
    """Each attempt names its fault by a number, and 0 is a pass."""
    seen = {str(n): fault == n for n in range(1, fault.max() + 1)}
    times, new_commit = 60.0 * np.arange(len(fault)), np.ones(len(fault), np.bool_)
    return judge_with_faults(fault > 0, times, new_commit, seen).state


def false_alarm_among_faults(random: Random) -> bool:
    """A rise can only come to light with a failure."""
    fault = random.choice(4, 200, p=[0.85, 0.05, 0.05, 0.05])
    return any(look_at_faults(fault[: at + 1]) == "regressed" for at in np.flatnonzero(fault))


def measure_nights(random: Random, trials: int) -> Iterable[Figure]:
    for rate, correlation in ((0.1, 0.2), (0.1, 0.05), (0.02, 0.2), (0.3, 0.2)):
        alarms = np.array([nightly_alarms(random, rate, correlation) for _ in range(trials)])
        name = f"30 nights of {REPEATS} at {rate}, correlated at {correlation}"
        yield f"{name}: regressed", alarms[:, -1].mean(), "<=", 0.02
        yield "  on any of the mornings", alarms.any(axis=1).mean(), "", None
    for before, after, nights in ((0, 1, 1), (0.1, 1, 1), (0.1, 1, 2), (0, 0.3, 3), (0.1, 0.5, 5)):
        found = share(trials, partial(nightly_rise, random, before, after, nights))
        yield f"such nights go from {before} to {after}: found after {nights}", found, "", None
    alarms = share(trials, partial(false_alarm_among_faults, random))
    yield "three faults at a steady 0.05 each, 200 looks: ever regressed", alarms, "", None


def flagged_hosts(random: Random, rate: float, first_host_rate: float, each: int) -> set[int]:
    """Those ever flagged. A host can only cross the line with a failure, or a peer's pass."""
    host = random.permutation(np.arange(HOSTS * each) % HOSTS)
    failed = random.random(len(host)) < np.where(host == 0, first_host_rate, rate)
    own = [np.flatnonzero(host == number) for number in range(HOSTS)]
    counts, flagged = np.zeros((2, HOSTS)), set()
    for seen in range(1, len(host) + 1):
        counts[:, host[seen - 1]] += (1, failed[seen - 1])
        # Nearer to its due than two deviations, no host comes close to being flagged.
        pooled = counts[1].sum() / seen
        due = counts[0] * pooled
        for number in np.flatnonzero(counts[1] > due + 2 * np.sqrt(due * (1 - pooled))).tolist():
            peers = Peers(np.zeros(seen, np.int64), failed[:seen])
            if number not in flagged and peers.compare(own[number][own[number] < seen], HOSTS):
                flagged.add(number)
    return flagged


def ever_lane_specific(random: Random, rate: float, lanes: int) -> bool:
    counts = (random.random((200, lanes)) < rate).cumsum(axis=0).tolist()
    return any(
        lane_specificity([{str(lane): Counts(seen, n) for lane, n in enumerate(row)}]).specific
        for seen, row in enumerate(counts, 1)
        if any(row) and not all(row)
    )


def failures_until_lapse(random: Random, later_rate: float, length: int) -> int | None:
    """An entry accepts 1 in 10, as 100 attempts showed. Which later failure turns a night red?"""
    seen = random.random(100 + length) < np.repeat([0.1, later_rate], [100, length])
    failures = enumerate(100 + np.flatnonzero(seen[100:]), 1)
    return next((count for count, at in failures if rise_above(0.1, seen[: at + 1])), None)


def measure(trials: int) -> Iterable[Figure]:
    random = np.random.default_rng(0)
    for rate in (0.05, 0.1, 0.3):
        alarms = share(trials, lambda rate=rate: false_alarm(random, rate))
        yield f"steady {rate}, 200 looks: ever regressed or fixed", alarms, "<=", 0.02
    found, holds, width = step(random, 0.3, 200, 10 * trials)
    yield "0 to 0.3 midway through 200: found", found, ">=", 0.99
    yield "  the range holds the change", holds, ">=", 0.95
    yield "  median width, in attempts", width, "<=", 15
    yield "0 to 0.1 midway through 400: found", step(random, 0.1, 400, 10 * trials)[0], ">=", 0.95
    for rate in (0.05, 0.3):
        flags = share(trials, lambda rate=rate: flagged_hosts(random, rate, rate, 50))
        yield f"20 equal hosts at {rate}, 1,000 looks: any flagged", flags, "<=", 0.05
    caught = share(trials, lambda: 0 in flagged_hosts(random, 0.05, 0.3, 50))
    yield "one host at 0.3 among 19 at 0.05: flagged within 50 attempts each", caught, "", None
    for lanes in (2, 4):
        wrong = share(trials, lambda lanes=lanes: ever_lane_specific(random, 0.1, lanes))
        yield f"{lanes} equal lanes at 0.1, 200 looks: ever lane-specific", wrong, "", None
    lapsed = share(trials, lambda: failures_until_lapse(random, 0.1, 100))
    yield "quarantined 0.1 stays 0.1: lapses within 100 attempts", lapsed, "", None
    for rate in (0.3, 1.0):
        counts = [failures_until_lapse(random, rate, 200) or np.inf for _ in range(trials)]
        yield f"quarantined 0.1 becomes {rate}: median failures to red", median(counts), "", None
    yield from measure_nights(np.random.default_rng(0), trials)


def print_figures(figures: Iterable[Figure]) -> None:
    """Print each figure beside its target, and exit 1 if one is missed."""
    missed = False
    for name, value, relation, target in figures:
        met = target is None or (value <= target if relation == "<=" else value >= target)
        missed |= not met
        goal = (
            "" if target is None else f"  target {relation} {target}  {'met' if met else 'MISSED'}"
        )
        print(f"{name:<68}{value:>8.4g}{goal}", flush=True)
    sys.exit(bool(missed))


if __name__ == "__main__":
    print_figures(measure(int(sys.argv[1]) if sys.argv[1:] else 1000))
