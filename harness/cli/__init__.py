"""The `nightowl` program."""
