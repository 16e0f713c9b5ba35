"""The paired gate beside vLLM's fixed gate, in seeded simulation."""

import statistics

from benchmarks.markdown import print_header, print_row, share
from benchmarks.simulated_answers import QUESTIONS, Scenario, trials

HEALTHY_TRIALS = 20_000
FAULTY_TRIALS = 2_000
DROPS = (0, 0.03, 0.05, 0.10, 0.30)


def report(label: str, scenario: Scenario) -> None:
    found = trials(scenario, FAULTY_TRIALS if scenario.drop else HEALTHY_TRIALS)
    print_row(
        label,
        f"{100 * scenario.drop:g}",
        share(sum(trial.test.is_drop() for trial in found), len(found)),
        f"{statistics.median(trial.questions_asked for trial in found):,.0f}",
        share(sum(trial.fixed_gate_fails for trial in found), len(found)),
    )


def main() -> None:
    print_header(
        f"{QUESTIONS:,} questions at 45%; 5% of answers flip each way between healthy runs. "
        "The fixed gate asks them all.",
        "baseline",
        "drop (points)",
        "paired gate fails",
        "median questions",
        "fixed gate fails",
    )
    for drop in DROPS:
        report("1 attempt", Scenario(drop))
    for drop in DROPS[:3]:
        report("5 attempts", Scenario(drop, attempts=5))
    report("1 attempt, no flips", Scenario(0.02, flips=0))


if __name__ == "__main__":
    main()
