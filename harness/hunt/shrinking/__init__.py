"""`shrink`: from a failure's trace to a few requests that fail nearly always, and a script."""

from harness.hunt.shrinking.asking import Shrinkage, shrink

__all__ = ["Shrinkage", "shrink"]
