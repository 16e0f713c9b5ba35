"""What a signature's page shows."""

from dataclasses import dataclass

from flaky_tracker.culprit_text import led_by
from flaky_tracker.drafts import Draft
from flaky_tracker.quarantine.cover import Excuse, judge_entry, recent_attempts, sightings
from flaky_tracker.records import Attempt, Diagnosis
from flaky_tracker.report.draft import signature_draft
from flaky_tracker.report.failures import troubled_newest_first
from flaky_tracker.report.faults import FaultSummary
from flaky_tracker.report.findings import Findings
from flaky_tracker.states.results import Signature
from flaky_tracker.store import Store

LISTED_SIGHTINGS = 12


@dataclass(frozen=True)
class ExcerptLine:
    number: int | None
    text: str
    deciding: bool


@dataclass(frozen=True)
class SignaturePage:
    fault: FaultSummary
    signature: Signature
    sightings: list[Attempt]  # newest first
    quoted: Attempt | None  # the one whose excerpt is shown
    excerpt: list[ExcerptLine]
    quarantine: list[Excuse]
    draft: Draft

    @property
    def violator(self) -> Attempt | None:
        """The latest sighting in which a request broke a rule with this signature."""
        own = self.signature.signature
        return next((a for a in self.sightings for v in a.violations if v.signature == own), None)


class SignaturePages:
    def __init__(self, findings: Findings, store: Store) -> None:
        self._findings, self._store = findings, store
        columns = findings.history.columns
        seen = troubled_newest_first(findings.history)
        self._keys: dict[str, list[int]] = {}
        for code, key in zip(columns.fault[seen].tolist(), columns.key[seen].tolist(), strict=True):
            if fault := columns.words.fault[code]:
                keys = self._keys.setdefault(fault.signature, [])
                if len(keys) < LISTED_SIGHTINGS:
                    keys.append(key)

    def page(self, fault: FaultSummary, signature: Signature) -> SignaturePage:
        attempts = list(self._store.records(self._keys[signature.signature]))
        quoted = next((a for a in attempts if a.diagnosis and a.diagnosis.excerpt), None)
        excerpt = _excerpt(quoted.diagnosis) if quoted and quoted.diagnosis else []
        text, simulated = "\n".join(line.text for line in excerpt), self._findings.simulated
        draft = signature_draft(fault, signature, attempts, text, simulated=simulated)
        if culprit := fault.culprit:
            draft = led_by(draft, culprit, self._findings.scripts.get(culprit.script or ""))
        standings = self._standings(fault)
        return SignaturePage(fault, signature, attempts, quoted, excerpt, standings, draft)

    def _standings(self, fault: FaultSummary) -> list[Excuse]:
        findings, standings = self._findings, []
        for entry in fault.quarantine:
            names = findings.renames.all_names(entry.check)
            history = recent_attempts(self._store, names, entry.lane, findings.options.branch)
            seen = sightings(history, entry.signature)
            standings.append(judge_entry(entry, seen, findings.written_at.date()))
        return standings


def _excerpt(diagnosis: Diagnosis) -> list[ExcerptLine]:
    start = diagnosis.excerpt_start
    return [
        ExcerptLine(start and start + n, text, start is not None and start + n == diagnosis.line)
        for n, text in enumerate(diagnosis.excerpt.split("\n"))
    ]
