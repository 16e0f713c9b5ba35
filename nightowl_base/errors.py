"""The two errors that reach the user as a message instead of a traceback."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class InputError(Exception):
    """A wrong call, config or input file (exit 2). It reads `file:line: cause; way out`."""

    def __init__(self, cause: str, path: Path | str | None = None, line: int | None = None) -> None:
        place = "" if path is None else f"{path}: " if line is None else f"{path}:{line}: "
        super().__init__(place + cause)
        self.cause = cause
        self.path = path
        self.line = line


class InfraError(Exception):
    """The surroundings kept something from running (exit 3). `kind` is a failure kind."""

    def __init__(self, cause: str, kind: str = "unknown") -> None:
        super().__init__(cause)
        self.kind = kind


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of an error about an unknown name: the closest known one, or else a few of them."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.6)
    if close:
        return f'; did you mean "{by_folded[close[0]]}"?'
    names = sorted(by_folded.values())
    if not names:
        return ""
    return f"; choose from {', '.join(names[:15])}" + (", ..." if len(names) > 15 else "")
