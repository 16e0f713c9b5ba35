"""Runs things: the matrix, engines, checks, hunts and the command line."""

import nightowl_base  # noqa: F401  (it makes the released import paths work)
