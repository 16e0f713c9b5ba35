"""An engine's repository with a build of each commit, and a checkout that tests it."""

import os
import sys
from pathlib import Path

from tests.support.cli import PROGRAM
from tests.support.engines import write_matrix
from tests.support.repos import Repo

AGENT = Path(__file__).with_name("stand_in_agent.py")
SOURCE = "nightowl @ file:///srv/night owl's $HOME"
ODD_LANE = 'it\'s "odd" $HOME \\$x ${{ github.token }} $(touch pwned) `id`'


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def shell_check(script, **keys):
    return {"kind": "command", "command": ["sh", "-c", script], **keys}


class Fleet:
    def __init__(self, folder, environment):
        self.folder = folder
        self.engine = Repo(folder / "engine")
        self.checkout = Repo(folder / "checkout")
        self.remote = folder / "remote.git"
        self.checkout.git("init", "--quiet", "--bare", "--initial-branch=main", self.remote)
        self.checkout.git("remote", "add", "origin", self.remote)
        self.python = f"{folder}/builds/{{commit}}/python"
        write_program(folder / "bin/buildkite-agent", f'exec {sys.executable} -IS {AGENT} "$@"')
        # Installing takes the network, so this notes the source and links the program.
        write_program(
            folder / "bin/uv",
            '[ "$1" = venv ] && exit\n'
            '[ -z "$STAND_IN_NO_INDEX" ] || { echo no index >&2; exit 2; }\n'
            f'printf %s "$6" > {folder}/installed\n'
            f'mkdir -p "$5/bin" && ln -sf {PROGRAM} "$5/bin/nightowl"',
        )
        self.environment = {
            **{name: value for name, value in environment.items() if name != "NIGHTOWL_HOME"},
            "PATH": f"{folder}/bin:{environment['PATH']}",
            "GIT_CONFIG_GLOBAL": os.devnull,
        }

    def merge(self, files=None):
        commit = self.engine.commit("a change", files)
        self.build(commit, f"0.33.0.dev1+g{commit[:9]}")
        return commit

    def build(self, commit, version):
        """A Python that has that vLLM."""
        python = Path(self.python.format(commit=commit))
        write_program(python, f'PYTHONPATH={python.parent} exec {sys.executable} -S "$@"')
        (python.parent / "vllm").mkdir(exist_ok=True)
        (python.parent / "vllm/__init__.py").touch()
        (python.parent / "vllm/_version.py").write_text(f"__version__ = {version!r}")

    def configure(self, checks, lanes=None, hunt=None, **ci):
        """`lanes` holds each lane's `ci:` keys. Checks run on all of them."""
        lanes = {
            name: {"vendor": "cpu", "ci": {"python": self.python, **keys}}
            for name, keys in (lanes or {"cpu": {}}).items()
        }
        checks = {name: {"lanes": list(lanes), **check} for name, check in checks.items()}
        ci = {"source": SOURCE, "repo": str(self.engine.folder), **ci}
        return write_matrix(self.checkout.folder, checks, lanes, ci=ci, hunt=hunt)

    def publish(self):
        self.checkout.commit("the matrix and its pipelines")
        self.checkout.git("push", "--quiet", "origin", "main")

    def fresh_agent(self):
        folder = self.folder / "agents" / str(len(list(self.folder.glob("agents/*"))))
        self.checkout.git("clone", "--quiet", self.remote, folder)
        return folder
