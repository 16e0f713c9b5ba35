"""A container image per commit, behind a `vllm` program that runs in it."""

import json
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from harness import in_engine
from harness.engine.build import commit_of
from harness.engine.cached import StepFailedError, Workshop
from harness.hunt.builds import container
from harness.hunt.builds.cache import Receipt
from harness.hunt.builds.methods import Engine, tree_in
from harness.hunt.core.repository import Repository
from nightowl_base.errors import InfraError, InputError

PLACEHOLDER = "{commit}"


@dataclass(frozen=True)
class Image:
    template: str
    vendor: str

    def __post_init__(self) -> None:
        if self.template.startswith("-") or not shutil.which("docker"):
            cause = "is no image" if self.template.startswith("-") else "needs `docker` on PATH"
            raise InputError(f'--build-from "{self.template}" {cause}')

    def identity(self) -> object:
        return ["image", self.template, self.vendor, sys.executable]

    def make(self, repo: Repository, commit: str, workshop: Workshop) -> Receipt:
        image = self.template.replace(PLACEHOLDER, commit)
        size = _size_of(image, workshop)
        is_pulled = size is None
        if is_pulled:
            workshop.run(f"pulling {image}", ["docker", "pull", image])
            size = _size_of(image, workshop)
        inside = [sys.executable, "-I", "-S", container.__file__, image, self.vendor]
        failure = _mismatch(image, commit, inside, workshop)
        program = workshop.folder / "vllm"
        program.write_text(f'#!/bin/sh\nexec {shlex.join(inside)} vllm "$@"\n')
        program.chmod(0o755)
        repo.check_out(commit, tree_in(workshop.folder))
        # An image that was here before is the user's, and is neither counted nor removed.
        if is_pulled:
            return Receipt(size=size or 0, failure=failure, pulled_image=image)
        return Receipt(failure=failure)

    def engine(self, folder: Path) -> Engine | None:
        return Engine(program=folder / "vllm")


def _size_of(image: str, workshop: Workshop) -> int | None:
    """None if this host does not have it."""
    try:
        asking = ["docker", "image", "inspect", "--format", "{{.Size}}", image]
        workshop.run(f"looking for {image}", asking)
    except StepFailedError:
        return None
    return next(
        (int(word) for word in workshop.log_path.read_text().split() if word.isdecimal()), 0
    )


def _mismatch(image: str, commit: str, inside: list[str], workshop: Workshop) -> str | None:
    describe = (in_engine.FOLDER / "describe_build.py").read_text()
    workshop.run(f"verifying {image}", [*inside, "python3", "-c", describe])
    lines = workshop.log_path.read_text(errors="replace").splitlines()
    described = [line for line in lines if line.startswith('{"installed"')]
    if not described:
        raise InfraError(f"{image} did not describe its vLLM (log: {workshop.log_path})")
    found = json.loads(described[-1])
    held = commit_of(found["version"], found["commit_id"])
    return None if commit.startswith(held) else f"{image} holds vLLM {held}, not this commit"
