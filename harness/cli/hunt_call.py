"""Tell a check's name from a command among a hunt's positional words."""

import shlex
import sys
from collections.abc import Sequence

from nightowl_base.errors import InputError


def target_of(words: Sequence[str] | None) -> str | list[str] | None:
    """Give the check's name, or the command. Click has dropped the `--` that tells them apart."""
    words = list(words or ())
    after = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    split = max(0, len(words) - after)
    names, command = words[:split], words[split:]
    if len(names) > 1:
        raise InputError(f"name one check; a command goes after `--`: -- {shlex.join(names)}")
    if names and command:
        raise InputError("name a check of the matrix, or give a command after `--`, not both")
    return names[0] if names else command or None
