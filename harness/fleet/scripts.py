"""The little shell that both services' steps share, and the YAML around it."""

import os
import shlex
from typing import Any

import yaml

from harness.fleet.absences import causes_folder
from harness.fleet.build_plan import WORK
from harness.fleet.gathering import GRACE_MINUTES
from harness.hardware.locks import DEFAULT_FOLDER
from harness.matrix import Matrix
from harness.matrix.ci_keys import LaneCi
from harness.matrix.load import DEFAULT_PATH
from nightowl_base.exits import Exit

PLAN_MINUTES = 30
REPORT_MINUTES = 20
_TOOL = WORK / "tool"
_UV = WORK / "uv"
_LOG = WORK / "install.log"
_LOCK = _TOOL / "share/nightowl/requirements.lock"
# Amazon Linux has Python 3.9 and Ubuntu 22.04 has 3.10. There uv fetches a newer one.
UV_PIN = "uv==0.13.15"
_HAS_PYTHON = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"

Node = dict[str, Any]


def quote(text: str) -> str:
    """One shell word. A `$` stands apart, since Buildkite would read `\\$`, and GitHub `${{`."""
    return shlex.quote(text).replace("$", "''$''")


def install(matrix: Matrix, lane: str | None = None, status: int = Exit.INCOMPLETE) -> str:
    """Into an environment that stays off PATH, where it would hide the engine's Python.

    Nightowl comes first and alone, since it brings the list of its requirements' versions.
    """
    source, cause = quote(matrix.settings.ci.source), ""
    if lane is not None:
        folder = causes_folder(lane)
        cause = (
            f"  mkdir -p {folder}\n"
            f'  {{ echo "Nightowl could not be installed:"; tail -n 3 {_LOG}; }}'
            f' >"{folder}/$(date +%s)-$$.txt"\n'
        )
    return (
        f"rm -rf {_TOOL} {_UV} && mkdir -p {WORK}\n"
        "(\n"
        f"  if ! command -v uv >/dev/null && ! python3 -c {shlex.quote(_HAS_PYTHON)}; then\n"
        f"    python3 -m pip install --quiet --target {_UV} {UV_PIN} ||\n"
        f"      {{ python3 -m venv {_UV} && {_UV}/bin/pip install --quiet {UV_PIN}; }} || exit\n"
        f'    PATH="$PWD/{_UV}/bin:$PATH"\n'
        "  fi\n"
        "  if command -v uv >/dev/null; then\n"
        f"    uv venv --quiet --python '>=3.11' {_TOOL} &&"
        f" add='uv pip install --quiet --python {_TOOL}'\n"
        "  else\n"
        f"    python3 -m venv {_TOOL} && add='{_TOOL}/bin/pip install --quiet'\n"
        "  fi &&\n"
        f"    $add {source} --no-deps && mkdir -p {_LOCK.parent} && touch {_LOCK} &&\n"
        f"    UV_CONSTRAINT={_LOCK} PIP_CONSTRAINT={_LOCK} $add {source}\n"
        f") 2>{_LOG} || {{\n"
        f"  cat {_LOG} >&2\n"
        f"{cause}"
        f"  exit {status}\n"
        "}\n"
    )


def alarm(url: str) -> str:
    """Tell the chat without Nightowl, which may be what broke. `url` is shell, within quotes."""
    text = f"Nightowl: the night ended without a report, and nothing is known to work. {url}"
    return (
        '[ -z "${NIGHTOWL_WEBHOOK_URL-}" ] || curl --silent --fail --max-time 8 --output /dev/null'
        f' --header "Content-Type: application/json" --data "{{\\"text\\": \\"{text}\\"}}"'
        ' --url "$NIGHTOWL_WEBHOOK_URL"'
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
    return round(matrix.settings.ci.deadline_minutes) + GRACE_MINUTES + REPORT_MINUTES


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
