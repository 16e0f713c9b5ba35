"""Known faults that do not turn the night red, for a time and up to a rate."""

from flaky_tracker.quarantine.cover import Excuse, excuse
from flaky_tracker.quarantine.entries import Entry, Quarantine, load_quarantine, quarantine_path

__all__ = ["Entry", "Excuse", "Quarantine", "excuse", "load_quarantine", "quarantine_path"]
