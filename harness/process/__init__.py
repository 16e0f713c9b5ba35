"""Processes that cannot outlive Nightowl, their logs, signals and progress."""
