"""Baselines: attempts that a person pinned as the reference for a check on a lane."""
