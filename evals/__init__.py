"""Evaluations that need only a server's URL."""

import nightowl_base  # noqa: F401  (it makes the released import paths work)
