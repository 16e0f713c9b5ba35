"""`isolate`: which switch makes the fault vanish?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace as with_fields
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flaky_tracker.hunts import Finding, Hunt
from flaky_tracker.records import Attempt
from harness.hunt.core.session import Answer, HuntOptions, open_session
from harness.hunt.core.target import Target, require_startable
from harness.hunt.decide.isolate import BASELINE, IsolateDecision, decide_isolate, default_budget
from harness.hunt.decide.left_out import Weight, weigh_left_out
from harness.hunt.doubts import left_out_at
from harness.hunt.evidence import HuntEvidence, Lead, could_be_same
from harness.hunt.ladder import ARM_VARIABLE, Switch, ladder, under_sanitizer
from harness.hunt.repro import describe_counts, describe_unjudged
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.counts import Counts
from nightowl_base.errors import InfraError, InputError
from nightowl_base.intervals import percent
from nightowl_base.wording import counted, listed

_SANITIZER = "compute-sanitizer"


class Isolate:
    def __init__(
        self,
        job: Job,
        switches: Sequence[Switch],
        sanitized: Job | None,
        wanted: str | None,
        budget: int,
    ) -> None:
        self._switches = {switch.name: switch for switch in switches}
        jobs = {BASELINE: job} | {switch.name: switch.applied_to(job) for switch in switches}
        jobs |= {_SANITIZER: sanitized} if sanitized else {}
        self._arms = {str(number): name for number, name in enumerate(jobs)}
        self._jobs = {
            name: with_fields(jobs[name], environment={**job.environment, ARM_VARIABLE: number})
            for number, name in self._arms.items()
        }
        self._evidence = HuntEvidence(wanted)
        self._budget = budget

    def note(self, attempt: Attempt) -> None:
        self._evidence.add(self._arms[attempt.environment[ARM_VARIABLE]], attempt)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        lead, begun = self._lead(), [self._arms[job.environment[ARM_VARIABLE]] for job in pending]
        if BASELINE in self._evidence.unjudgeable(lead):
            return None
        if arm := self._decide(lead, begun).next_arm:
            return self._jobs[arm]
        if open_ones := [n for n, weight in self._doubted(lead).items() if weight == "open"]:
            runs = self._evidence.attempts
            return self._jobs[
                min([BASELINE, *open_ones], key=lambda a: len(runs[a]) + begun.count(a))
            ]
        # It is many times slower, and sees a bad access that does not crash, so it gets one run.
        is_access = lead.example and lead.example.kind == "illegal_memory_access"
        is_due = is_access and not pending and not self._evidence.attempts[_SANITIZER]
        return self._jobs.get(_SANITIZER) if is_due and not self._kernels(self._jobs) else None

    def status(self) -> str:
        counts = {arm: self._evidence.counts(arm, self._lead()) for arm in self._jobs}
        return "; ".join(f"{arm} {n.failures} of {n.attempts}" for arm, n in counts.items())

    def answer(self, hunt: Hunt) -> Answer:
        lead = self._lead()
        baseline, *findings = self._findings(lead)
        verdict, sentence = _verdict(baseline, findings)
        kernels = self._kernels(self._jobs)
        notes = [f"The logs name the kernel {listed(kernels, 'and')}."] if kernels else []
        if self._evidence.attempts[_SANITIZER] and not kernels:
            notes.append(f"One run under {_SANITIZER} named no kernel.")
        notes += [lead.sentence()] if lead.example else []
        for arm, reason in self._evidence.unjudgeable(lead).items():
            notes.append(f"{arm} gives no evidence, as {reason}.")
        for arm in self._doubted(lead):
            notes.append(
                f"{arm} is undecided: {left_out_at(self._evidence, lead, arm, BASELINE)[0]}."
            )
        notes += describe_unjudged(self._evidence.unjudged(self._jobs))
        hunt = replace(
            hunt,
            verdict=verdict,
            sentence=sentence,
            notes=[*hunt.notes, *notes],
            signature=lead.example.signature if lead.example else None,
            title=lead.example.title if lead.example else None,
            findings=[baseline, *findings],
        )
        details = {
            "findings": [msgspec.structs.asdict(finding) for finding in findings],
            "baseline": {"attempts": baseline.runs, "failures": baseline.failures},
            "kernels": kernels,
            "left_out": sum(self._evidence.runs(arm, lead).left_out for arm in self._jobs),
        }
        return Answer(hunt, details)

    def _kernels(self, arms: Iterable[str]) -> list[str]:
        found = (attempt.diagnosis for arm in arms for attempt in self._evidence.attempts[arm])
        return list(dict.fromkeys(d.kernel for d in found if d and d.kernel))

    def _lead(self) -> Lead:
        """A switch often rewords the fault, as a dump does by naming its kernel."""
        lead = self._evidence.leads([BASELINE], "with no switch set")[0]
        reworded = any(
            lead.example and could_be_same(found, lead.example)
            for arm in self._switches
            for found, _ in self._evidence.other_failures(arm, lead)
        )
        return with_fields(lead, by_likeness=True) if reworded else lead

    def _decide(self, lead: Lead, pending: Sequence[str] = ()) -> IsolateDecision:
        unjudgeable = self._evidence.unjudgeable(lead)
        counts = {n: self._evidence.counts(n, lead) for n in self._switches if n not in unjudgeable}
        baseline = self._evidence.counts(BASELINE, lead)
        return decide_isolate(baseline, counts, self._budget, pending=pending)

    def _doubted(self, lead: Lead) -> dict[str, Weight]:
        """The switches that seem to help, but whose runs that were left out could change that."""
        baseline = self._evidence.runs(BASELINE, lead)
        weights = {
            name: weigh_left_out(self._evidence.runs(name, lead), baseline)
            for name, found in self._decide(lead).findings.items()
            if found.effect in ("vanished", "fell")
        }
        return {name: weight for name, weight in weights.items() if weight != "harmless"}

    def _findings(self, lead: Lead) -> list[Finding]:
        decided, findings = self._decide(lead).findings, []
        for name in self._doubted(lead):
            decided[name] = with_fields(decided[name], effect="undecided")
        for switch in (Switch(BASELINE), *self._switches.values()):
            counts, found = self._evidence.counts(switch.name, lead), decided.get(switch.name)
            finding = Finding(
                switch=switch.name,
                setting=switch.setting,
                effect=found.effect if found else "unjudgeable" if switch.setting else "baseline",
                runs=counts.attempts,
                failures=counts.failures,
                residual_rate=found.residual_rate if found else None,
                kernel=next(iter(self._kernels([switch.name])), None),
                meaning=switch.meaning if found and found.effect in ("vanished", "fell") else "",
            )
            findings.append(finding)
        return findings


def _verdict(baseline: Finding, findings: Sequence[Finding]) -> tuple[str, str]:
    if not baseline.failures:
        runs = counted(baseline.runs, "judged run")
        return "inconclusive", f"Inconclusive: the fault did not show in {runs} with no switch set."
    without = f"With no switch set, {describe_counts(Counts(baseline.runs, baseline.failures))}."
    by_effect: Mapping[str, list[Finding]] = {
        effect: [finding for finding in findings if finding.effect == effect]
        for effect in ("vanished", "fell", "undecided", "unchanged")
    }
    sentences = [
        f"The fault vanishes with {f.switch}: 0 of {f.runs} failed, though a rate below "
        f"{percent(f.residual_rate or 0)} cannot be ruled out. {f.meaning}".strip()
        for f in by_effect["vanished"]
    ] + [
        f"The fault is rarer with {f.switch}, but not gone: {f.failures} of {f.runs} failed."
        for f in by_effect["fell"]
    ]
    if sentences:
        return "isolated", " ".join([*sentences, without])
    if by_effect["undecided"] or not by_effect["unchanged"]:
        open_ones = listed([f.switch for f in findings if f.effect != "unchanged"], "and")
        return "inconclusive", f"Inconclusive: too little is known of {open_ones}. {without}"
    return "not_isolated", f"No switch that could be judged makes the fault vanish. {without}"


def isolate(
    target: Target,
    own_switches: Sequence[Switch],
    vendor: str | None,
    wanted: str | None,
    options: HuntOptions,
    display: Display,
    metric: str | None = None,
) -> Answer:
    """`vendor` says whose ladder to climb; with None, only the user's own switches are tried."""
    job = target.job
    if job.skip:
        raise InfraError(f'"{job.name}" is skipped here: {job.skip}')
    if job.server and job.engine.is_remote:
        raise InputError(f'"{job.name}" talks to a server that no switch can reach')
    require_startable(job)

    def switches_for(dump_folder: Path) -> list[Switch]:
        rungs = ladder(job, vendor, dump_folder) if vendor else []
        return list({switch.setting: switch for switch in (*rungs, *own_switches)}.values())

    planned = switches_for(Path())
    if not planned:
        raise InputError(
            f'there is nothing to switch for "{job.name}" on lane {job.lane}; give your own, as in '
            "--switch NAME=VALUE, or a GPU's ladder with --vendor nvidia or amd"
        )
    budget = options.max_runs or default_budget(len(planned))
    options = with_fields(options, max_runs=budget)
    asked = {"switches": repr(planned), "signature": wanted, "commit": job.commit}
    asked |= {"metric": metric} if metric else {}
    with open_session("isolate", target, options, display, asked) as session:
        build = session.prepare(job).build
        sanitized = under_sanitizer(job, build) if vendor == "nvidia" else None
        switches = switches_for(session.bundle.folder)
        if metric:
            from harness.hunt.numbers.series import MetricSeries
            from harness.hunt.numbers.switches import MetricIsolate

            session.save(metric=metric)
            return session.pursue(
                MetricIsolate(job, switches, MetricSeries(metric, session.bundle))
            )
        anew = partial(Isolate, job, switches, sanitized, wanted, budget)
        return session.pursue(anew(), anew=anew)
