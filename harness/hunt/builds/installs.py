"""Installs of the repository's own Python package, which would stand in for a commit's code."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from harness import in_engine
from harness.hunt.core.repository import Repository

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_LINKS = ("*.pth", "*.egg-link", "__editable__*.py", "_*_editable.py")
_PROGRAM = re.compile(r"""([^\s'"=;&|(!]*)/bin/[\w.-]+""")
_QUOTED_OR_ALONE = re.compile(r"""(?m)['"](/[^'"\n]+)['"]|^(/.+)$""")
# Ways to start Python that drop the PYTHONPATH it was given.
_ISOLATED = re.compile(r"python[\d.]* +-[A-Za-z]*[IE]\b|\benv +-i\b|\bunset +PYTHONPATH\b")
_REPLACED = re.compile(r"\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)(\S*)")


@dataclass(frozen=True)
class Installs:
    text: str  # of the command and its script
    environment: Mapping[str, str]
    repo: Repository
    checkout: Path
    sites: tuple[Path, ...]  # the site-packages that the command may use

    @classmethod
    def seen_by(
        cls, text: str, folder: Path, environment: Mapping[str, str], repo: Repository, tree: Path
    ) -> "Installs":
        """`folder` is where the user runs the command, and `tree` a commit's checkout."""
        prefixes = {folder / prefix for prefix in _PROGRAM.findall(text) if prefix}
        for name in ("python", "python3"):
            if found := shutil.which(name, path=environment.get("PATH")):
                prefixes.add(Path(found).parent.parent)
        if not any((prefix / "pyvenv.cfg").exists() for prefix in prefixes):
            prefixes |= {Path(environment.get("HOME", "/"), ".local"), Path("/usr/local")}
        sites = (site for prefix in prefixes for site in prefix.glob("lib/python*/*-packages"))
        return cls(text, environment, repo, tree, tuple(sorted(sites)))

    def redirection(self) -> dict[str, str]:
        """The variables that make an editable install import the checkout.

        Any Python project gets them, as a launcher may pick an environment that cannot be seen.
        """
        is_project = any((self.checkout / name).exists() for name in _PROJECT_FILES)
        if not is_project and not any(self._editable()):
            return {}
        entries = [str(in_engine.FOLDER / "redirect"), self.environment.get("PYTHONPATH")]
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, entries)),
            "NIGHTOWL_WORKING_TREE": str(self.repo.top),
        }

    def obstacle(self) -> str | None:
        """Why the command would not run the checkout's code; None if it would."""
        for link, place in self._editable():
            # A PYTHONPATH of the command's own will do if it names the same folder.
            folders = {place.name, place.parent.name}
            replaced = _REPLACED.search(self.text)
            if replaced and folders & {_last_name(entry) for entry in replaced[1].split(":")}:
                replaced = None
            if found := _ISOLATED.search(self.text) or replaced:
                return (
                    f"the editable install {link} imports the working tree, and `{found[0]}` keeps "
                    "Nightowl from redirecting it to each commit's checkout; leave that out"
                )
        for record, source in self._copies():
            if source.is_relative_to(self.checkout.resolve().parent.parent):
                return (
                    f"a build installed {record} outside its checkout, so every commit would run "
                    "the one built last; install with -e, or into a .venv in the checkout"
                )
            is_hidden = "PYTHONPATH" in self.text or self.environment.get("PYTHONPATH")
            if self.repo.place_of(source) and (source / "src").is_dir() and not is_hidden:
                return (
                    f"{record} is a copy of the working tree, which every commit would run; "
                    "install it with -e"
                )
        return None

    def _editable(self) -> Iterator[tuple[Path, Path]]:
        """Each file that leads imports into the working tree, with the place that it names."""
        for link in (link for site in self.sites for name in _LINKS for link in site.glob(name)):
            with suppress(OSError):
                for named in _QUOTED_OR_ALONE.findall(link.read_text(errors="replace")):
                    place = self.repo.place_of(Path("".join(named)))
                    if place and "site-packages" not in place.parts:
                        yield link, place

    def _copies(self) -> Iterator[tuple[Path, Path]]:
        """Each package that was copied from a local folder, with that folder (PEP 610)."""
        outside = [site for site in self.sites if not site.is_relative_to(self.checkout)]
        for record in (found for site in outside for found in site.glob("*/direct_url.json")):
            with suppress(OSError, ValueError, KeyError, TypeError):
                origin = json.loads(record.read_bytes())
                if not origin["dir_info"].get("editable"):
                    yield record.parent, Path(unquote(urlsplit(origin["url"]).path)).resolve()


def _last_name(entry: str) -> str:
    """The top of the checkout, as `.` or `$PWD`, has the empty name."""
    return Path(re.sub(r"""["']|\$\{?PWD\}?|\$\(pwd\)""", "", entry)).name
