"""The simulated faults that `bench_bisect` hunts."""

from benchmarks.simulated_bisect import Scenario
from benchmarks.simulated_hosts import Trouble, bursts, load

# Reserved for reporting: the planner is tuned and tested on other seeds.
FIRST_SEED = 2_000_000
# With their numbers of trials; the rarer the fault, the more a trial costs.
SCENARIOS = {
    Scenario(0, 1): 600,
    Scenario(0, 0.5): 1000,
    Scenario(0, 0.2): 500,
    Scenario(0, 0.1): 400,
    Scenario(0, 0.05): 250,
    Scenario(0.02, 0.3): 600,
    Scenario(0.1, 0.5): 700,
}
STEADY_SCENARIOS = {
    Scenario(0, 0, earlier_attempts=0): 1,
    Scenario(1, 1, earlier_attempts=0): 1,
    Scenario(0.02, 0.02): 100,
    Scenario(0.05, 0.05): 300,
    Scenario(0.1, 0.1): 1000,
    Scenario(0.5, 0.5): 600,
    Scenario(0.1, 0.1, earlier_attempts=0): 500,
    Scenario(0.8, 0.8, commits=1, earlier_attempts=0): 1000,
}
OTHER_SCENARIOS = {
    Scenario(0, 0.02): 50,
    Scenario(0, 0.8): 300,
    Scenario(0.1, 0.2): 60,
    Scenario(0.3, 0.8): 200,
    Scenario(0.3, 1, earlier_attempts=0): 300,
    Scenario(0, 0.3, commits=8, earlier_attempts=0): 300,
    Scenario(0, 1, commits=8, earlier_attempts=0): 100,
}
TROUBLES = {
    "no culprit; bursts of 3": (Trouble((1,), bursts(3)), 1000),
    "no culprit; drifting load": (Trouble((1,), load(50)), 1000),
    "a recorded culprit; bursts of 10": (Trouble((0, 1), bursts(10), is_recorded=True), 250),
    "a recorded culprit; 1 in 100": (Trouble((0, 0.01), is_recorded=True), 100),
    "two culprits; 0 → 0.1 → 0.5": (Trouble((0, 0.1, 0.5)), 300),
    "two culprits; 0 → 0.2 → 0.4": (Trouble((0, 0.2, 0.4)), 300),
    "two culprits; 0 → 0.3 → 1": (Trouble((0, 0.3, 1)), 300),
}
