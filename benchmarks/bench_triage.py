"""How often triage excuses a guilty change or blames an innocent one, by seeded simulation.

python -m benchmarks.bench_triage [TRIALS]
"""

import sys
from collections.abc import Iterable

import numpy as np

from benchmarks.bench_states import Figure, Random, print_figures
from flaky_tracker.states.rules import DAY
from flaky_tracker.triage.decide import OnChange, on_main, reruns_to_settle, rule_on
from nightowl_base.counts import Counts

KNOWN = ("known_flaky", "broken_on_main")
MOST_ROUNDS = 5  # of advice that anybody would follow


def red_change(
    random: Random, nights: int, main_rate: float, own_rate: float, *, symptom: bool = False
) -> tuple[str, int]:
    """Triage a change whose first attempt failed. Give its last verdict, and the reruns spent."""
    seen = random.random(nights) < main_rate
    main = on_main(seen, DAY * np.arange(nights, dtype=float), np.ones_like(seen), symptom=symptom)
    own = OnChange(Counts(1, 1), passes=0)
    for _ in range(MOST_ROUNDS):
        if rule_on(main, own, symptom=symptom) == "unsure":
            reruns, can_pass = reruns_to_settle(main, own, symptom=symptom)
            failures = int(random.binomial(reruns, own_rate))
            own = own.after(failures, reruns - failures)
            if not can_pass and not failures:
                break  # the advice is then to run main
    return rule_on(main, own, symptom=symptom), own.rate.attempts - 1


def measure(trials: int) -> Iterable[Figure]:
    random = np.random.default_rng(0)

    def changes(nights: int, main_rate: float, own_rate: float) -> tuple[list[str], list[int]]:
        ends = [red_change(random, nights, main_rate, own_rate) for _ in range(trials)]
        return [verdict for verdict, _ in ends], [reruns for _, reruns in ends]

    for nights in (10, 30, 100):
        print(f"After {nights} nights of main")
        for name, main_rate in (("breaks a healthy check", 0), ("makes a 0.1 flake certain", 0.1)):
            verdicts, reruns = changes(nights, main_rate, 1)
            yield f"  {name}: called known", np.isin(verdicts, KNOWN).mean(), "<=", 0.01
            yield "    mean reruns", float(np.mean(reruns)), "", None
        verdicts, _ = changes(nights, 0.1, 0.5)
        yield "  raises a 0.1 flake to 0.5: called known", np.isin(verdicts, KNOWN).mean(), "", None
        for rate in (0.01, 0.05, 0.1, 0.3):
            verdicts, _ = changes(nights, rate, rate)
            blamed = verdicts.count("new") / trials
            # An innocent change is red, and so triaged at all, at the flake's rate.
            yield f"  innocent, beside a {rate} flake: called new", rate * blamed, "<=", 0.02
            yield "    among those that it turned red", blamed, "", None


if __name__ == "__main__":
    print_figures(measure(int(sys.argv[1]) if sys.argv[1:] else 2000))
