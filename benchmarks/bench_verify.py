"""The error rates and costs of `verify` (exact) and of `isolate` (simulated).

python -m benchmarks.bench_verify
"""

import statistics

from benchmarks.markdown import print_header, print_row, share
from benchmarks.simulated_arms import isolate_trial, verify_odds

VERIFY_CASES: dict[str, list[tuple[float, float]]] = {
    "non-fix": [(rate, rate) for rate in (0.01, 0.05, 0.1, 0.2, 0.3, 0.5)],
    "partial fix": [(0.2, 0.05)],
    "true fix": [(rate, 0) for rate in (1, 0.5, 0.2, 0.1, 0.05, 0.02)],
    "never shows": [(0, 0)],
}
# The baseline's rate, the rate under one switch, the number of other, idle switches, and trials.
ISOLATE_CASES = [
    (0.1, 0.1, 5, 400),
    (0.3, 0.3, 5, 600),
    (0.1, 0.1, 0, 1000),
    (1, 0, 5, 1),
    (0.3, 0, 5, 200),
    (0.1, 0, 5, 200),
    (0.05, 0, 5, 100),
    (0.5, 0.1, 5, 200),
]
FIRST_SEED = 1_000_000
CREDITED = ("vanished", "fell")


def verify_table() -> None:
    verdicts = ("fixed", "not_fixed", "inconclusive")
    print_header("verify, at its default budget", "case", "rate", *verdicts, "median runs")
    for case, rates in VERIFY_CASES.items():
        for before, after in rates:
            odds = verify_odds(before, after)
            chances = (f"{odds.verdicts[verdict]:.2%}" for verdict in verdicts)
            print_row(case, f"{before} → {after}", *chances, odds.median_runs)


def isolate_table() -> None:
    effects = ("vanished", "fell", "unchanged", "undecided")
    print_header(
        "isolate, at its default budget",
        *("rate", "switches", "trials", *effects, "credits an idle switch", "median runs"),
    )
    for baseline, switched, others, trials in ISOLATE_CASES:
        rates = {"tested": switched} | {f"idle {number}": baseline for number in range(others)}
        idle = [name for name, rate in rates.items() if rate == baseline]
        results = [isolate_trial(baseline, rates, FIRST_SEED + seed) for seed in range(trials)]
        tested: list[str] = [findings["tested"].effect for findings, _ in results]
        wrong = sum(any(found[name].effect in CREDITED for name in idle) for found, _ in results)
        print_row(
            *(f"{baseline} → {switched}", len(rates), trials),
            *(f"{tested.count(effect) / trials:.0%}" for effect in effects),
            share(wrong, trials),
            f"{statistics.median(runs for _, runs in results):.0f}",
        )


if __name__ == "__main__":
    verify_table()
    isolate_table()
