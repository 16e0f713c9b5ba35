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
