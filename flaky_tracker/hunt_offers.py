"""The commands that follow from a hunt. Each keeps the hunt's own target and places."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.home import Home
from flaky_tracker.hunts import Hunt
from nightowl_base.advice import command_line
from nightowl_base.git import is_ancestor
from nightowl_base.wording import short, short_path

# Every option of a hunt takes a value, except these.
_FLAGS = {"--warm", "--fresh", "--resume", "--until-failure", "--no-ladder", "--merge"}
_PLACES = ("--matrix", "--home", "--lane", "--engine", "--timeout")
_BUILDS = ("--repo", "--build", "--build-from")
# Stored hunts may hold steps with these blanks, for which there are now whole commands.
_BLANKS = re.compile(r"--after FIX|--good GOOD|`nightowl (repro|bisect|verify)`")


def next_commands(hunt: Hunt, home: Home) -> list[tuple[str, str]]:
    """List what to run after a hunt, each command with its label."""
    hunt = _moved_to(home, hunt)
    if hunt.resume:
        return [("Resume", _as_stored(hunt, hunt.resume))]
    if hunt.kind == "shrink" and hunt.verdict == "shrunk" and hunt.trace:
        trace = short_path(home.folder / hunt.trace)
        kept = _split(hunt, (*_PLACES, "--url"))[0]
        return [("Replay it", command_line(["replay", *kept, trace]))]
    if awaits_fix(hunt) and _head_follows_culprit(hunt):
        asked = ["verify", "--before", short(hunt.blamed[0]), "--after", "HEAD"]
        asked += ["--good", short(hunt.commits[0].commit)] if hunt.metric and hunt.commits else []
        kept_names = (*_BUILDS, "--signature", "--metric", "--on")
        return [("Once HEAD has a fix", _asking(hunt, asked, kept_names))]
    if hunt.kind in ("bisect", "verify") and hunt.runs and not (hunt.faults or hunt.metric):
        return [("Try to make it fail", _asking(hunt, ["repro"], ["--on"]))]
    return []


def page_commands(hunt: Hunt, home: Home, *, is_running: bool) -> list[tuple[str, str]]:
    """List a hunt's commands for its page. A hunt that is running needs no second start."""
    if is_running:
        return []
    repeat = [] if hunt.resume else [("Repeat", _as_stored(hunt, _moved_to(home, hunt).command))]
    return [*next_commands(hunt, home), *repeat]


def advice(hunt: Hunt) -> str | None:
    """Give the hunt's next step in words."""
    if awaits_fix(hunt) and not _head_follows_culprit(hunt):
        return "Once a fix is committed, check it with verify; see `nightowl verify --help`."
    return None if _BLANKS.search(hunt.next_step or "") else hunt.next_step


def awaits_fix(hunt: Hunt) -> bool:
    return (hunt.kind, hunt.verdict) == ("bisect", "culprit") and not hunt.seeks_fix


def _head_follows_culprit(hunt: Hunt) -> bool:
    """`verify` refuses a HEAD that is the culprit or older, and releases have no HEAD."""
    if "release" in _split(hunt, ["--build-from"])[0] or not hunt.blamed:
        return False
    return not (hunt.repo and is_ancestor(Path(hunt.repo), "HEAD", hunt.blamed[0]))


def _moved_to(home: Home, hunt: Hunt) -> Hunt:
    """Point a hunt's commands at this home, which may be a copy of the one where it ran."""

    def here(line: str) -> str:
        words = _words(line)
        end = words.index("--") if "--" in words else len(words)
        name = short_path if end == len(words) else str  # a bare command may change the folder
        for n, word in enumerate(words[:end]):
            _, is_in_bundle, rest = word.rpartition(f"/{home.bundles_folder.name}/")
            own = home.bundles_folder / rest if is_in_bundle else None
            own = home.folder if words[n - 1 : n] == ["--home"] else own
            # Unlike Path.exists, it does not raise on a name that is too long.
            if own and os.path.exists(own) and Path(hunt.folder, word) != own:  # noqa: PTH110
                words[n] = name(own)
        return shlex.join(["nightowl", *words]) if words else line

    return replace(hunt, command=here(hunt.command), resume=hunt.resume and here(hunt.resume))


def _asking(hunt: Hunt, words: Sequence[str], also: Sequence[str]) -> str:
    """Write another question about the hunt's target."""
    kept, target = _split(hunt, (*_PLACES, "--name", *also))
    return command_line([*words, *kept, *target], _folder(hunt, target))


def _as_stored(hunt: Hunt, line: str) -> str:
    words = _words(line)
    return command_line(words, _folder(hunt, words)) if words else line


def _folder(hunt: Hunt, words: Sequence[str]) -> Path | None:
    """Only a bare command depends on the folder in which it was given."""
    return Path(hunt.folder) if "--" in words and Path(hunt.folder).is_dir() else None


def _split(hunt: Hunt, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Give the hunt's options that have these names, and its target."""
    words, kept, target = iter(_words(hunt.command)[1:]), [], []
    for word in words:
        if word == "--":
            target = [word, *words]
        elif not word.startswith("-"):
            target.append(word)
        elif word not in _FLAGS:
            value = next(words, "")
            kept += [word, value] if word in names else []
    return kept, target


def _words(line: str) -> list[str]:
    """Split a stored call into the words after the program's name."""
    try:
        return shlex.split(line)[1:]
    except ValueError:  # an imported hunt may hold anything
        return []
