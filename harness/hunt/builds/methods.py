"""The ways to build a commit. Each fills a folder, whose `tree/` is the commit's checkout."""

import os
import shutil
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from flaky_tracker.records import INFRA_KINDS
from harness.engine.cached import StepFailedError, Workshop
from harness.engine.environments import python_in
from harness.hunt.builds.cache import Receipt
from harness.hunt.core.repository import Repository

# What a shell answers for a program that is absent or may not be run, and for one that was killed.
CANNOT_START = (126, 127)
_KILLED = range(128 + 1, 128 + signal.NSIG)


def tree_in(folder: Path) -> Path:
    return folder / "tree"


@dataclass(frozen=True)
class Engine:
    """Where a build's vLLM is. With neither a Python nor a program, the job's own engine runs."""

    python: Path | None = None
    program: Path | None = None
    import_first: Path | None = None


class Method(Protocol):
    def identity(self) -> object:
        """All that decides the build, besides the commit."""

    def make(self, repo: Repository, commit: str, workshop: Workshop) -> Receipt:
        """Raises InfraError where the commit may not be at fault, which is not remembered."""

    def engine(self, folder: Path) -> Engine | None:
        """None if the build holds no vLLM."""


@dataclass(frozen=True)
class Checkout:
    """No build. Runs may write to a checkout, so each hunt has its own."""

    hunt_id: str

    def identity(self) -> object:
        return ["checkout", self.hunt_id]

    def make(self, repo: Repository, commit: str, workshop: Workshop) -> Receipt:
        repo.check_out(commit, tree_in(workshop.folder))
        return Receipt()

    def engine(self, folder: Path) -> Engine | None:
        return None


@dataclass(frozen=True)
class UsersCommand:
    command: str
    place: Path  # within the checkout
    environment: Mapping[str, str]
    surroundings: object  # what else its product depends on

    def identity(self) -> object:
        return ["command", self.command, str(self.place), self.surroundings]

    def make(self, repo: Repository, commit: str, workshop: Workshop) -> Receipt:
        tree = tree_in(workshop.folder)
        repo.check_out(commit, tree)
        (tree / self.place).mkdir(parents=True, exist_ok=True)
        environment = {**self.environment, **commit_environment(commit, workshop.folder)}
        try:
            workshop.run("building", ["sh", "-c", self.command], environment, tree / self.place)
        except StepFailedError as error:
            status = error.status
            was_cut_short = status is None or status < 0 or status in (*CANNOT_START, *_KILLED)
            if was_cut_short or error.kind in INFRA_KINDS | {"host_out_of_memory"}:
                raise
            shutil.rmtree(tree, ignore_errors=True)
            return Receipt(failure=str(error))
        return Receipt()

    def engine(self, folder: Path) -> Engine | None:
        tree = tree_in(folder)
        if python_in(tree / ".venv").exists():
            return Engine(python=python_in(tree / ".venv"))
        return Engine(import_first=tree) if (tree / "vllm").is_dir() else None


@dataclass(frozen=True)
class Wheel:
    vendor: str

    def identity(self) -> object:
        return ["wheel", self.vendor, os.environ.get("NIGHTOWL_ROCM_VARIANT")]

    def make(self, repo: Repository, commit: str, workshop: Workshop) -> Receipt:
        from harness.engine.wheels import install_wheels

        install_wheels(self.vendor, commit, workshop)
        tree = tree_in(workshop.folder)
        repo.check_out(commit, tree)
        # In the checkout's root, its uncompiled sources would be imported instead of the wheel.
        shutil.rmtree(tree / "vllm", ignore_errors=True)
        return Receipt()

    def engine(self, folder: Path) -> Engine | None:
        return Engine(python=python_in(folder))


def commit_environment(commit: str, folder: Path) -> dict[str, str]:
    return {
        "NIGHTOWL_COMMIT": commit,
        "NIGHTOWL_ENGINE_CHECKOUT": str(tree_in(folder)),
        # A shared one would serve one commit's compiled graphs to another.
        "VLLM_CACHE_ROOT": str(folder / "vllm-cache"),
    }
