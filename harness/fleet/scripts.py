"""The little shell that both services' steps share, and the YAML around it."""

import os
import shlex
from typing import Any

import yaml

from harness.fleet.build_plan import WORK
from harness.fleet.gathering import GRACE_MINUTES
from harness.hardware.locks import DEFAULT_FOLDER
from harness.matrix import Matrix
from harness.matrix.ci_keys import LaneCi
from harness.matrix.load import DEFAULT_PATH
from nightowl_base.exits import Exit

PLAN_MINUTES = 30
_REPORT_MINUTES = 20
_TOOL = WORK / "tool"

Node = dict[str, Any]


def quote(text: str) -> str:
    """One shell word. A `$` stands apart, since Buildkite would read `\\$`, and GitHub `${{`."""
    return shlex.quote(text).replace("$", "''$''")


def install(matrix: Matrix) -> str:
    """Into an environment that stays off PATH, where it would hide the engine's Python."""
    source = quote(matrix.settings.ci.source)
    return (
        f"rm -rf {_TOOL}\n"
        "if command -v uv >/dev/null; then\n"
        f"  uv venv --quiet --python '>=3.11' {_TOOL} &&\n"
        f"    uv pip install --quiet --python {_TOOL} {source}\n"
        "else\n"
        f"  python3 -m venv {_TOOL} && {_TOOL}/bin/pip install --quiet {source}\n"
        f"fi || exit {Exit.INCOMPLETE}\n"
    )


def step(matrix: Matrix, *words: str) -> str:
    """A call of `nightowl pipeline`. The words are shell already."""
    path = os.path.relpath(matrix.path)
    where = [] if path == str(DEFAULT_PATH) else [f"--matrix={quote(path)}"]
    return " ".join([f"{_TOOL}/bin/nightowl pipeline", *words, *where])


def volumes(lane: LaneCi) -> list[str]:
    """Containers on one host lease its GPUs through one folder."""
    return [f"{DEFAULT_FOLDER}:{DEFAULT_FOLDER}", *lane.volumes]


def device_files(matrix: Matrix, lane: str) -> list[str]:
    hardware = matrix.lanes[lane]
    if hardware.vendor != "amd":
        return []
    return ["/dev/dxg"] if hardware.platform == "wsl" else ["/dev/kfd", "/dev/dri"]


def report_minutes(matrix: Matrix) -> int:
    return round(matrix.settings.ci.deadline_minutes) + GRACE_MINUTES + _REPORT_MINUTES


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(content: Node, purpose: str) -> str:
    heading = f"# {purpose}\n# Generated from the matrix by `nightowl pipeline`. Do not edit.\n"
    return heading + yaml.dump(content, Dumper=_Dumper, sort_keys=False, width=10_000)
