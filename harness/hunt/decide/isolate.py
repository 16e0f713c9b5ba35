"""Which switches make a fault vanish or fall, against a baseline with no switch set.

The baseline runs alone until the fault shows, and then takes turns with the switches that are still
undecided. The test asks only in which arm each failure fell, so the unknown rate drops out. A
switch is credited at odds of 20 times the number of switches to 1: as `vanished` if nothing failed
under it, and else as `fell`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.hunt.decide.repro import rate_ruled_out
from nightowl_base.counts import Counts

Effect = Literal["vanished", "fell", "unchanged", "undecided"]

BASELINE = "baseline"
# The chance that any idle switch is credited; each switch gets an equal share of it (Bonferroni).
FALSE_CREDIT_CHANCE = 0.05
# What a switch that helps leaves of the rate, with prior weights. Most such switches remove it.
HELPFUL_RATIOS = ((0.0, 0.5), (0.1, 0.2), (0.25, 0.2), (0.5, 0.1))
# `unchanged` rules out, at 20 to 1, a fall to this share of the baseline's rate.
RATIO_RULED_OUT = 0.25
UNCHANGED_ODDS = 20
# A 1-in-10 fault shows about 15 times in an arm; crediting one of six switches takes eight.
DEFAULT_RUNS_PER_ARM = 150


@dataclass(frozen=True, slots=True)
class SwitchEffect:
    effect: Effect  # `unchanged` covers a rate that rose
    counts: Counts
    residual_rate: float | None  # the rate that cannot be ruled out; None once the arm has failed


@dataclass(frozen=True, slots=True)
class IsolateDecision:
    findings: dict[str, SwitchEffect]  # by switch, in the order given
    next_arm: str | None  # `BASELINE` or a switch; None with nothing pending ends the hunt


def default_budget(switches: int) -> int:
    return DEFAULT_RUNS_PER_ARM * (switches + 1)


def decide_isolate(
    baseline: Counts,
    switches: Mapping[str, Counts],
    budget: int | None = None,
    *,
    pending: Sequence[str] = (),
) -> IsolateDecision:
    """Each switch's effect so far, and the arm to run next.

    The baseline runs alone until the fault shows, for at most its share of the budget. Then it
    takes turns with the switches that are still undecided. `switches` holds every switch, run or
    not; leave out one that cannot be judged.
    """
    if BASELINE in switches:
        raise ValueError(f'a switch cannot be named "{BASELINE}"')
    budget = default_budget(len(switches)) if budget is None else budget
    findings = {
        name: SwitchEffect(
            _effect(baseline, counts, len(switches)),
            counts,
            None if counts.failures else rate_ruled_out(counts.attempts),
        )
        for name, counts in switches.items()
    }
    arms = {BASELINE: baseline, **switches}
    started = {name: counts.attempts + pending.count(name) for name, counts in arms.items()}
    undecided = [name for name, finding in findings.items() if finding.effect == "undecided"]
    if not undecided or sum(started.values()) >= budget:
        return IsolateDecision(findings, None)
    if not baseline.failures:
        within_share = started[BASELINE] * len(arms) < budget
        return IsolateDecision(findings, BASELINE if within_share else None)
    return IsolateDecision(findings, min([BASELINE, *undecided], key=started.__getitem__))


def _effect(baseline: Counts, switch: Counts, switches: int) -> Effect:
    if not baseline.failures or not switch.attempts:
        return "undecided"
    odds_needed = switches / FALSE_CREDIT_CHANCE
    odds_of_help = sum(weight * _odds(baseline, switch, ratio) for ratio, weight in HELPFUL_RATIOS)
    if odds_of_help >= odds_needed:
        return "fell" if switch.failures else "vanished"
    if switch.failures and _odds(baseline, switch, RATIO_RULED_OUT) <= 1 / UNCHANGED_ODDS:
        return "unchanged"
    return "undecided"


def _odds(baseline: Counts, switch: Counts, ratio: float) -> float:
    """The likelihood that the switch multiplies the rate by `ratio`, over that of no effect.

    It asks only in which arm each failure fell, so the unknown rate drops out, and a likelihood
    ratio may be looked at after every run without raising its error rate.
    """
    if ratio == 0 and switch.failures:
        return 0.0
    share = switch.attempts / (switch.attempts + baseline.attempts)
    log_odds = -(baseline.failures + switch.failures) * math.log1p(share * (ratio - 1))
    if switch.failures:
        log_odds += switch.failures * math.log(ratio)
    return math.exp(min(log_odds, 700))  # exp overflows just above
