"""Evaluations that need only a server's URL."""
