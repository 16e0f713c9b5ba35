"""The faults that deserve an issue, each with its draft."""

from collections.abc import Sequence

from flaky_tracker.github.upkeep import WantedIssue
from flaky_tracker.report.faults import FaultSummary, list_faults
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.signature_page import SignaturePages
from flaky_tracker.store import Store
from nightowl_base.errors import InputError, suggestion


def wanted_issues(findings: Findings, store: Store, signatures: Sequence[str]) -> list[WantedIssue]:
    """Draft the faults that are named, or else all that are established. The worst comes first."""
    pages, succession = SignaturePages(findings, store), findings.history.columns.words.succession
    wanted = []
    for fault in list_faults(findings):
        if (found := fault.signature) is None:
            continue
        names = [found.signature, *(old for new, old in succession if new == found.signature)]
        if set(names) & set(signatures) if signatures else _is_established(fault):
            draft = pages.page(fault, found).draft
            wanted.append(WantedIssue(names, draft, found.last_seen.started_at))
    for name in set(signatures).difference(*(issue.signatures for issue in wanted)):
        hint = suggestion(name, findings.signatures)
        raise InputError(f'no fault has the signature "{name}"{hint}')
    return wanted


def _is_established(fault: FaultSummary) -> bool:
    is_troubled = fault.state in ("regressed", "failing", "flaky") and fault.failures > 1
    return is_troubled and fault.row is not None and not fault.row.stale
