"""Runs things: the matrix, engines, checks, hunts and the command line."""
