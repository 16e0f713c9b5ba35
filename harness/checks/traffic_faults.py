"""The violations of one attempt: their signatures, which are expected, and what is kept of them."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from pydantic import BaseModel, ConfigDict, Field

from evals.client import RequestError
from evals.traffic.judge import DIED, Violation
from evals.traffic.rules import ANSWERED, CACHE, CLAIMS
from evals.traffic.session import RoundReport
from flaky_tracker.diagnosis import known_fault
from flaky_tracker.records import BrokenRule, Diagnosis
from harness.checks.context import CheckFailedError, Context
from nightowl_base.fields import Word
from nightowl_base.secrets import Masker
from nightowl_base.wording import counted

LOG_NAME = "violations"
_KEPT_PER_SIGNATURE = 3
_LONGEST_DETAIL = 400


class ExpectedFault(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    signature: Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]
    reason: str = Field(min_length=1)
    lanes: list[Word] = []  # without any, all of the check's


def kind_of(rule: str) -> str:
    return "unknown" if rule in (ANSWERED, CACHE) else "accuracy"


def diagnosis_of(violation: Violation) -> Diagnosis:
    return known_fault(kind_of(violation.rule), violation.title)


class ViolationLedger:
    """It writes the evidence after each round, so that a crash loses none of it."""

    def __init__(self, context: Context, expected: Sequence[ExpectedFault]) -> None:
        self.found: dict[str, list[tuple[Violation, RoundReport]]] = {}  # by signature
        self._context = context
        self._reasons = {fault.signature: fault.reason for fault in expected}

    @property
    def expected_a_death(self) -> bool:
        broken = self._context.evidence.violations
        return any(each.expected and DIED in each.title for each in broken)

    def add(self, report: RoundReport) -> None:
        if not report.violations:
            return
        for violation in report.violations:
            self.found.setdefault(diagnosis_of(violation).signature, []).append((violation, report))
        evidence, masker = self._context.evidence, Masker(self._context.environment)
        rules = list(CLAIMS)
        evidence.violations = sorted(
            (self._summed_up(signature, masker) for signature in self.found),
            key=lambda each: (each.expected, rules.index(each.rule), each.title),
        )
        kept = [
            {"signature": each.signature, "expected": each.expected, "round": report.name}
            | msgspec.to_builtins(violation, str_keys=True)
            for each in evidence.violations
            for violation, report in self.found[each.signature][:_KEPT_PER_SIGNATURE]
        ]
        path = self._context.log_path(f"{LOG_NAME}.jsonl")
        path.write_text(masker.text(msgspec.json.Encoder().encode_lines(kept).decode()), "utf-8")
        evidence.logs = {LOG_NAME: path} | evidence.logs  # first, where a verdict points

    def raise_unexpected(self, *, engine_died: bool) -> None:
        """The attempt is signed by the first in the rules' order, which no seed changes."""
        unexpected = [each for each in self._context.evidence.violations if not each.expected]
        if engine_died and not self.expected_a_death:
            death = next(each for each in unexpected if DIED in each.title)
            raise RequestError(death.title, death.detail)  # its log may say more
        if unexpected:
            first, others = unexpected[0], len(unexpected) - 1
            message = f"{first.title}, in {counted(first.count, 'request')}"
            message += f", and {counted(others, 'other fault')}" if others else ""
            kind = diagnosis_of(self.found[first.signature][0][0]).kind
            raise CheckFailedError(kind, first.title, f"{message} (seed {self._context.seed})")

    def note_expected(self) -> None:
        for signature, reason in self._reasons.items():
            if signature not in self.found:
                self._context.evidence.notes.append(
                    f"The expected fault {signature} did not show ({reason}). "
                    "If the engine has been mended, take it out of `expected`."
                )

    def _summed_up(self, signature: str, masker: Masker) -> BrokenRule:
        first = self.found[signature][0][0]
        # After any other death the rest of the traffic was not sent, so nothing can excuse it.
        reason = None if first.symptom == DIED else self._reasons.get(signature)
        return BrokenRule(
            rule=first.rule,
            signature=signature,
            expected=reason is not None,
            title=masker.text(first.title),
            detail=masker.text(first.detail)[:_LONGEST_DETAIL],
            count=len(self.found[signature]),
            request=first.request.id if first.request else None,
            neighbours=[neighbour.id for neighbour in first.neighbours],
            reason=reason,
        )
