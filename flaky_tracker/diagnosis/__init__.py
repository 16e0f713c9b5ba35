"""Read a log and say which fault it shows."""

import hashlib
import re
from pathlib import Path

from flaky_tracker.records import Diagnosis

_PATTERNS = {
    "illegal_memory_access": "illegal memory access",
    "segfault": "Segfault encountered|Segmentation fault",
    "disk_full": "No space left on device",
    "port_in_use": "Address already in use",
    "download": "LocalEntryNotFoundError|RepositoryNotFoundError",
}


def diagnose_text(text: str) -> Diagnosis | None:
    """The earliest specific fault in `text`; None for a log without a failure."""
    for number, line in enumerate(text.split("\n"), 1):
        for kind, pattern in _PATTERNS.items():
            if re.search(pattern, line):
                signature = known_fault(kind, kind).signature
                return Diagnosis(kind=kind, title=kind, signature=signature, line=number)
    return None


def diagnose_file(path: Path) -> Diagnosis | None:
    return diagnose_text(path.read_text(errors="replace"))


def known_fault(kind: str, title: str) -> Diagnosis:
    """A fault that the caller saw for itself. Equal titles, once normalised, share a signature."""
    signature = hashlib.sha256(f"{kind}:{title}".encode()).hexdigest()[:12]
    return Diagnosis(kind=kind, title=title, signature=signature)


def diagnose_failure(text: str, *, fallback_title: str) -> Diagnosis:
    """The fault in text that is known to come from a failure."""
    last_line = text.strip().rpartition("\n")[2][:200]
    return diagnose_text(text) or known_fault("unknown", last_line or fallback_title)


def check_user_rules() -> None:
    """Load the rules that NIGHTOWL_RULES names, and raise InputError if they are wrong."""
