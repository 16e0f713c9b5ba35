"""One name for a test or a commit, whichever format reports it."""

import re
import unicodedata

from flaky_tracker.importers.executions import digest
from nightowl_base.git import COMMIT_HASH

# pytest puts a test's parameters, even whole prompts, in its name.
MAX_CHECK_CHARACTERS = 500
_XDIST_GROUP = re.compile(r"@[^\[\]/:@]*$")


def check_name(node_id: str) -> str:
    """`tests/test_a.py::TestB::test_c[x]` is `tests.test_a.TestB::test_c[x]`.

    That is JUnit's class and name. A node id always converts to it, and not always back.
    """
    address, bracket, parameters = without_xdist_group(node_id).partition("[")
    path, *names = address.split("::")
    module = re.sub(r"[/\\]", ".", path.removeprefix("./")).removesuffix(".py")
    if not names:
        return shortened(module + bracket + parameters)
    return shortened(f"{'.'.join([module, *names[:-1]])}::{names[-1]}{bracket}{parameters}")


def shortened(check: str) -> str:
    """Long names are cut, and a hash of the whole keeps them apart."""
    if len(check) <= MAX_CHECK_CHARACTERS:
        return check
    return f"{check[: MAX_CHECK_CHARACTERS - 11]}...{digest(check)[:8]}"


def as_typed(text: str) -> str:
    """Undo what a Mac or a browser does to text: split accents and no-break spaces."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def without_xdist_group(name: str) -> str:
    """`--dist loadgroup` appends `@group` to a test's name."""
    return _XDIST_GROUP.sub("", name)


def commit_name(commit: str) -> str:
    """A hash is the same in either letter case; a tag is not."""
    return commit.lower() if COMMIT_HASH.fullmatch(commit) else commit
