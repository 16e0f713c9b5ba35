"""One file per command: parse, call, print.

Each has `register(app)`, and imports what is heavy inside the command, so `--help` stays quick.
"""
