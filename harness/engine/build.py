"""An installed vLLM: how to start it, and which version and commit it is."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from flaky_tracker.records import UNKNOWN_COMMIT
from harness import in_engine
from nightowl_base.errors import InputError

_LOOK_SECONDS = 120  # a `vllm` program imports torch before it prints its version


@dataclass(frozen=True)
class Build:
    launcher: tuple[str, ...]  # what goes before `serve`
    python: Path | None
    source: str  # official, pypi or user
    version: str | None
    commit: str
    facts: dict[str, str] = field(default_factory=dict)
    takes_all_memory: bool = False  # by default, as vLLM 0.35 does where its cache can grow

    def with_tools(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment with its programs last on PATH. vLLM compiles kernels with its ninja."""
        path = environment.get("PATH", os.defpath).split(os.pathsep)
        if self.python and str(self.python.parent) not in path:
            return {**environment, "PATH": os.pathsep.join([*path, str(self.python.parent)])}
        return dict(environment)

    def is_of(self, commit_names: Sequence[str]) -> bool:
        """A build reports the beginning of its hash or, if it is a release, its tag."""
        is_hash = re.fullmatch(r"[0-9a-f]+", self.commit)
        return any(n.startswith(self.commit) if is_hash else n == self.commit for n in commit_names)


def commit_of(version: str | None, commit_id: str | None = None) -> str:
    """The build's hash, which a version carries as in `0.18.1.dev211+g6dad4c572`; else `v...`."""
    if found := re.search(r"[+.]g([0-9a-f]{7,40})(?![0-9a-z])", f"{version}.{commit_id}"):
        return found[1]
    return f"v{version.partition('+')[0]}" if version else UNKNOWN_COMMIT


def build_of_python(python: Path, source: str, environment: Mapping[str, str]) -> Build:
    """Read an environment's metadata, without the many seconds that importing vLLM takes."""
    script = in_engine.FOLDER / "describe_build.py"
    try:
        found = json.loads(_last_line([str(python), str(script)], environment))
    except ValueError:
        raise InputError("is not a Python", python) from None
    if not found["installed"]:
        raise InputError("this Python has no vLLM; install it there, or name another", python)
    program = python.with_name("vllm")
    as_module = (str(python), "-m", "vllm.entrypoints.cli.main")
    return Build(
        launcher=(str(program),) if program.is_file() else as_module,
        python=python,
        source=source,
        version=found["version"],
        commit=commit_of(found["version"], found["commit_id"]),
        facts=found["packages"],
        takes_all_memory=found["takes_all_memory"],
    )


def build_of_program(program: Path, environment: Mapping[str, str]) -> Build:
    with program.open("rb") as stream:
        shebang = re.match(rb"#!\s*(/\S*/python[\d.]*)\s*\n", stream.read(512))
    if shebang:
        try:
            build = build_of_python(Path(shebang[1].decode()), "user", environment)
        except InputError:
            pass  # a wrapper, which finds its vLLM in its own way
        else:
            return replace(build, launcher=(str(program),))
    found = re.search(r"\d+\.\d+\S*", _last_line([str(program), "--version"], environment))
    version = found[0] if found else None
    return Build((str(program),), None, "user", version, commit_of(version))


def find_program(name: str, folder: Path, environment: Mapping[str, str]) -> Path:
    """A bare name is looked up on PATH. Links stay, since a virtual environment's Python is one."""
    wanted = str(folder.absolute() / Path(name).expanduser()) if "/" in name else name
    found = shutil.which(wanted, path=environment.get("PATH"))
    if found is None:
        raise InputError("is not a program that can be run", wanted)
    return Path(found).absolute()


def _last_line(command: list[str], environment: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LOOK_SECONDS,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"did not answer within {_LOOK_SECONDS} s", command[0]) from None
    except OSError as error:
        raise InputError(f"cannot be run: {error.strerror}", command[0]) from None
    return done.stdout.strip().rpartition("\n")[2]
