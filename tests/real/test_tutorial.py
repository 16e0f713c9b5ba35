"""Run the tutorial's commands in one shell, on real vLLM, and compare what they print."""

import os
import re
import subprocess

import pytest

from tests.support.cli import REPOSITORY

pytestmark = pytest.mark.full

_BLOCK = re.compile(r"^```(sh|text)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_STATED_STATUS = re.compile(r"  # exit status (\d+)$", re.MULTILINE)
_END_OF_STEP = "== end of step =="


def steps():
    """Each block of commands, with the lines that the tutorial shows after it."""
    found = []
    for kind, text in _BLOCK.findall((REPOSITORY / "docs" / "tutorial.md").read_text()):
        if kind == "sh":
            found.append((_STATED_STATUS.sub(r" && exit 99 || test $? = \1", text), []))
        else:
            found[-1][1].extend(text.splitlines())
    return found


def pattern_of(shown):
    """An ellipsis stands for what differs from run to run, and a line may be wrapped."""
    return ".*".join(r"\s+".join(map(re.escape, part.split())) for part in shown.split("…"))


def test_the_tutorial_leads_from_init_to_the_verified_fix(real, tmp_path):
    script = f"\necho {_END_OF_STEP}\n".join(commands for commands, _ in steps())
    script = script.replace("~/tutorial", str(tmp_path / "tutorial"))
    env = {name: value for name, value in real.env.items() if name != "NIGHTOWL_HOME"}

    with (tmp_path / "output.txt").open("w+") as output:
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=REPOSITORY,
            env=env | {"PATH": os.environ["PATH"]},
            stdout=output,
            stderr=subprocess.STDOUT,
            timeout=2 * 3600,
        )

    printed = (tmp_path / "output.txt").read_text()
    assert done.returncode == 0, printed[-4000:]
    for (commands, shown), output in zip(steps(), printed.split(_END_OF_STEP), strict=True):
        for line in shown:
            assert re.search(pattern_of(line), output), f"{commands} printed no {line!r}"
