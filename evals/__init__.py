"""Evaluations that need only a server's URL."""

from nightowl_base.namesakes import shared_path

__path__ = shared_path(__name__)
