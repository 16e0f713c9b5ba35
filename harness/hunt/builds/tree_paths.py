"""Find absolute paths to the working tree's tracked files within a line of shell, or a script."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.hunt.core.repository import Repository
from harness.hunt.core.startable import is_compiled
from nightowl_base.textfile import MIB

_REST = r"""[^\s'"`;:,|&<>(){}\[\]=*?$\\]*"""
_HOME = r"(?:~|\$HOME|\$\{HOME\})"


class TreePaths:
    def __init__(self, repo: Repository, ends: Sequence[str], home: str) -> None:
        self._repo = repo
        self._ends = ends
        self._home = home
        # The tree's own path comes first, as it may hold a space.
        start = rf"{re.escape(str(repo.top))}|{_HOME}?/"
        self._pattern = re.compile(rf"(?:(?<![\w./~}})$])|(?<=-[IL]))(?:{start}){_REST}")

    def first_in(self, text: str, *, only_folders: bool = False) -> str | None:
        for path in dict.fromkeys(self._pattern.findall(text)):
            place = self._place(path)
            if place and (not only_folders or (self._repo.top / place).is_dir()):
                return str(path)
        return None

    def moved(self, text: str, checkout: Path) -> str:
        """The text with each such path leading into the checkout."""

        def move(found: re.Match[str]) -> str:
            place = self._place(found[0])
            return f"{checkout / place}{'/' * found[0].endswith('/')}" if place else found[0]

        return self._pattern.sub(move, text)

    def _place(self, path: str) -> Path | None:
        with suppress(OSError, ValueError, RuntimeError):  # text that only looks like a path
            place = self._repo.place_of(Path(re.sub(f"^{_HOME}", lambda _: self._home, path)))
            if place and any(self._repo.tracks(end, place) for end in self._ends):
                return place
        return None


def script_text(path: Path) -> str:
    """A script without its comment lines; empty for a compiled program."""
    with suppress(OSError):
        if path.is_file() and not is_compiled(path):
            with path.open("rb") as stream:
                text = stream.read(MIB).decode(errors="replace")
            return re.sub(r"(?m)^[ \t]*#(?!!).*", "", text)
    return ""
