"""False alarms and delays of the search for steps in a nightly number, looked at every night.

python -m benchmarks.bench_trends [TRIALS [FIRST_SEED]]
"""

import statistics
import sys

import numpy as np

from benchmarks.markdown import print_header, print_row, share
from flaky_tracker.states.trends import Trend, latest_trend

FIRST_SEED = 1_000_000  # the thresholds were set on seeds from 0
STEADY_NIGHTS = 200


def nights(seed: int, count: int, outliers: float = 0) -> np.ndarray:
    random = np.random.default_rng(seed)
    slow = (random.random(count) < outliers) * random.uniform(3, 15, count)
    return 100 + random.normal(size=count) - slow


def first_alarm(values: np.ndarray, start: int = 0) -> tuple[int, Trend] | None:
    looks = ((seen, latest_trend(values[:seen])) for seen in range(start + 1, len(values) + 1))
    return next(((seen - start, trend) for seen, trend in looks if trend), None)


def main(trials: int = 500, first_seed: int = FIRST_SEED) -> int:
    seeds, missed = range(first_seed, first_seed + trials), False
    print_header(f"{STEADY_NIGHTS} steady nights", "outliers", "ever an alarm (target 2%)")
    for outliers in (0, 0.02):
        alarms = sum(bool(first_alarm(nights(s, STEADY_NIGHTS, outliers))) for s in seeds)
        print_row(f"{outliers:.0%}", share(alarms, trials))
        missed |= not outliers and alarms > 0.02 * trials

    columns = ("nights before", "found within 10 nights (target 95%)", "median nights")
    print_header("A step of 2 standard deviations", *columns, "range holds it, 20 nights on")
    for before in (30, 100, STEADY_NIGHTS):
        series = [nights(s, before + 20) - 2 * (np.arange(before + 20) >= before) for s in seeds]
        delays = [found[0] for each in series if (found := first_alarm(each[:-10], before))]
        trends = filter(None, map(latest_trend, series))
        held = sum(trend.earliest <= before <= trend.latest for trend in trends)
        print_row(
            before, share(len(delays), trials), statistics.median(delays), share(held, trials)
        )
        missed |= len(delays) < 0.95 * trials

    print_header("A drift of 1 deviation in 20 nights", "called a drift, 100 nights on")
    slope = np.maximum(np.arange(200) - 100, 0) / 20
    trends = filter(None, (latest_trend(nights(seed, 200) + slope) for seed in seeds))
    print_row(share(sum(trend.shape == "drift" for trend in trends), trials))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
