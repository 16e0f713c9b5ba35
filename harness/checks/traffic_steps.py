"""What an attempt of traffic verified, and what it could not reach."""

from collections import defaultdict

from evals.traffic.options import OPTIONS, options_for
from evals.traffic.pairs import possible_pairs
from evals.traffic.rules import CACHE, CLAIMS
from evals.traffic.session import TrafficSession
from flaky_tracker.records import Step
from harness.checks.context import Evidence
from harness.checks.traffic_faults import ViolationLedger
from nightowl_base.wording import counted, listed

_NEED_A_SCORING = ("score", "alternatives", "context", "sampling", "text")


def note_coverage(
    evidence: Evidence, session: TrafficSession, ledger: ViolationLedger, *, wants_pressure: bool
) -> None:
    coverage, noise = session.coverage, session.noise
    counts = {
        "requests": coverage.requests,
        "aborts": coverage.hang_ups,
        "most_at_once": coverage.most_at_once,
        "longest_tokens": coverage.longest_tokens,
        "preemptions": coverage.preemptions,
        "cache_hits": coverage.cache_hits,
        "pairs": len(coverage.pairs),
        "neighbour_pairs": len(coverage.neighbour_pairs),
        "tolerance": noise.tolerance,
        "noise": noise.measured if noise.top else None,
    }
    evidence.measure(**{name: count for name, count in counts.items() if count is not None})
    if session.fate == "alive" or ledger.expected_a_death:
        _note_rules(evidence, session)
        _note_reach(evidence, session, wants_pressure)
        _note_options(evidence, session)


def summary_of(session: TrafficSession, ledger: ViolationLedger, seed: int) -> str:
    coverage, tolerance = session.coverage, session.noise.tolerance
    rules = counted(sum(map(bool, coverage.judged.values())), "rule")
    but = f", but for {counted(len(ledger.found), 'expected fault')}" if ledger.found else ""
    reached = [counted(coverage.hang_ups, "hang-up"), counted(len(coverage.pairs), "option pair")]
    if coverage.preemptions is not None and coverage.cache_hits is not None:
        reached += [counted(coverage.preemptions, "preemption")]
        reached += [counted(coverage.cache_hits, "cached token")]
    smallest = "no log-probability was compared"
    if tolerance and coverage.judged["score"] + coverage.judged["neighbours"]:
        smallest = f"a log-probability that moved by more than {tolerance:.2g} would have shown"
    return (
        f"{counted(coverage.requests, 'request')} kept {rules}{but} (seed {seed}), with "
        f"{listed(reached, 'and')}; {smallest}"
    )


def _note_rules(evidence: Evidence, session: TrafficSession) -> None:
    unjudged = defaultdict(list)
    for rule, claim in CLAIMS.items():
        judged = session.coverage.judged[rule]
        if broken := [v for v in evidence.violations if v.rule == rule and not v.expected]:
            evidence.steps.append(Step(rule, "failed", "; ".join(each.title for each in broken)))
        elif judged:
            evidence.verified(rule, f"{claim}: {counted(judged, 'request')}")
        else:
            unjudged[_why_unjudged(rule, session)].append(rule)
    for reason, rules in unjudged.items():
        evidence.not_verified(f"the rule{'s' * (len(rules) > 1)} {', '.join(rules)}", reason)


def _why_unjudged(rule: str, session: TrafficSession) -> str:
    if rule == CACHE:
        return "the server has no vLLM /metrics, or was not idle"
    if session.noise.tolerance is None and rule in (*_NEED_A_SCORING, "pick", "neighbours"):
        return "the server gives no log-probabilities"
    if not session.noise.top and rule in _NEED_A_SCORING:
        return "the server does not give token ids, or cannot score a prompt"
    return "it applied to none of the answered requests"


def _note_reach(evidence: Evidence, session: TrafficSession, wants_pressure: bool) -> None:
    coverage, context = session.coverage, session.profile.context_tokens
    counters = {"prefix cache": (coverage.cache_hits, "cached token")}
    counters |= {"preemption": (coverage.preemptions, "preemption")} if wants_pressure else {}
    counters |= {"hang-ups": (coverage.hang_ups, "hang-up")}
    for step, (count, noun) in counters.items():
        if count:
            evidence.verified(step, counted(count, noun))
        else:
            reason = "the server does not count it" if count is None else f"there was no {noun}"
            evidence.not_verified(step, reason)
    longest = f"the longest request had {counted(coverage.longest_tokens, 'token')}"
    if context and coverage.longest_tokens >= context:
        evidence.verified("the context's end", longest)
    else:
        of = f"of {context:,}" if context else "and the server does not say how many fit"
        evidence.not_verified("the context's end", f"{longest}, {of}")


def _note_options(evidence: Evidence, session: TrafficSession) -> None:
    coverage, profile = session.coverage, session.profile
    names = options_for(profile)
    possible = possible_pairs(names)
    met = f"{len(coverage.pairs & possible):,} of {len(possible):,} met in one request"
    met += f", and {len(coverage.neighbour_pairs):,} in two that overlapped"
    note = evidence.verified if possible <= coverage.pairs else evidence.not_verified
    note("pairs of options", met)
    for name, reason in profile.left_out.items():
        evidence.not_verified(f"the option {name}", reason)
    if not profile.is_vllm:
        count = sum(not option.is_openai for option in OPTIONS.values())
        evidence.not_verified(f"vLLM's own {count} options", "this server is not vLLM")
    for reason, count in coverage.refusals.most_common(5):
        evidence.notes.append(f"The server refused {counted(count, 'request')}: {reason}")
