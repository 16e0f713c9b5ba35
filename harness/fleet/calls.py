"""Answer a hunt's call where it asks: on this host, or on Slurm."""

from typing import TYPE_CHECKING

from harness.hunt import calls
from harness.hunt.core.asking import Site
from harness.hunt.core.session import Answer
from nightowl_base.calls import (
    BisectCall,
    CompareCall,
    HuntCall,
    IsolateCall,
    ReplayCall,
    ReproCall,
    ShrinkCall,
    VerifyCall,
)

if TYPE_CHECKING:
    from harness.hunt.comparing.calls import Comparison


def site_of(on: str) -> Site:
    if on == "local":
        return Site()
    from harness.fleet.slurm.hunts import SlurmSite

    return SlurmSite()


def answer_hunt(call: HuntCall, site: Site | None = None) -> Answer:
    site = site or site_of(getattr(call, "on", "local"))
    match call:
        case ReproCall():
            return calls.answer_repro(call, site)
        case BisectCall():
            return calls.answer_bisect(call, site)
        case VerifyCall():
            return calls.answer_verify(call, site)
        case IsolateCall():
            return calls.answer_isolate(call, site)
        case ReplayCall() | ShrinkCall():
            from harness.hunt.trace_calls import answer_trace_call

            return answer_trace_call(call)
    raise TypeError(f"{type(call).__name__} is no hunt's call")


def answer_comparison(call: CompareCall, site: Site | None = None) -> "Comparison":
    from harness.hunt.comparing.calls import PlannedComparison, compare_here, merge_lanes

    if call.merge:
        return merge_lanes(call)
    if call.on == "local":
        return compare_here(PlannedComparison(call), site or Site())
    from harness.fleet.slurm.compare import compare_lanes

    return compare_lanes(PlannedComparison(call))
