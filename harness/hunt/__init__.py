"""Hunts: spending runs to reproduce, shrink, bisect, verify, isolate or compare."""
