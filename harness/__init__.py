"""Runs things: the matrix, engines, checks, hunts and the command line."""

from nightowl_base.namesakes import shared_path

__path__ = shared_path(__name__)
