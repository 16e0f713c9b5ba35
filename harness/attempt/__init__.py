"""`run_attempt`, the only way that anything runs, and its parts."""

from harness.attempt.running import run_attempt

__all__ = ["run_attempt"]
