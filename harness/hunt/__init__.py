"""Hunts: spending runs to reproduce, bisect, verify, isolate or compare."""
