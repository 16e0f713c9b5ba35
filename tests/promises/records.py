"""Where the records of each release are. record.py writes them."""

from pathlib import Path

import pytest

RELEASES = sorted(path for path in (Path(__file__).parent / "releases").iterdir() if path.is_dir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def refuse(losses, remedy):
    """Fail with every loss on a line of its own, and how to mend them."""
    if losses := [loss for loss in losses if loss]:
        pytest.fail("\n".join([*losses, "", remedy]), pytrace=False)
