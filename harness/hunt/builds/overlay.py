"""A commit's Python files over an installed vLLM's compiled ones: seconds instead of an hour."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.engine.build import Build
from harness.engine.cached import Workshop
from harness.hunt.builds.cache import Receipt
from harness.hunt.builds.methods import Engine, tree_in
from harness.hunt.core.repository import Repository
from nightowl_base.errors import InputError
from nightowl_base.git import git

# What vLLM's compiled files are made from, and the Python that must match their signatures.
KERNEL_PATHS = ("csrc", "cmake", "rust", "CMakeLists.txt", "pyproject.toml", "vllm/_custom_ops.py")
OTHER_WAYS = "use `--build-from wheel`, an image, or `--build CMD`"
_FIND_PACKAGE = "import importlib.util; print(importlib.util.find_spec('vllm').origin)"


@dataclass(frozen=True)
class Overlay:
    package: Path  # the installed `vllm` folder
    version: str | None

    @classmethod
    def over(cls, build: Build | None, environment: Mapping[str, str]) -> "Overlay":
        if build is None or build.python is None:
            raise InputError(
                f"the engine's Python is not known; name it with --engine, or {OTHER_WAYS}"
            )
        asking = [str(build.python), "-c", _FIND_PACKAGE]
        found = subprocess.run(asking, env=environment, cwd="/", capture_output=True)
        if found.returncode:
            raise InputError("cannot say where its vLLM is installed", build.python)
        return cls(Path(os.fsdecode(found.stdout.splitlines()[-1])).parent, build.version)

    def identity(self) -> object:
        installed_at = (self.package / "__init__.py").stat().st_mtime
        return ["python", str(self.package), self.version, installed_at]

    def make(self, repo: Repository, commit: str, workshop: Workshop) -> Receipt:
        tree = tree_in(workshop.folder)
        repo.check_out(commit, tree)
        if not (tree / "vllm" / "__init__.py").exists():
            return Receipt(failure="it has no vllm/ package")
        for name in self._products(tree):
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).symlink_to(self.package.parent / name)
        self._lend_bytecode(tree)
        return Receipt()

    def engine(self, folder: Path) -> Engine | None:
        return Engine(import_first=tree_in(folder))

    def _lend_bytecode(self, tree: Path) -> None:
        """Link the installed bytecode of each file that the commit leaves as it is installed."""
        for compiled in self.package.rglob("__pycache__/*.pyc"):
            source = compiled.parents[1] / f"{compiled.name.partition('.')[0]}.py"
            own = tree / source.relative_to(self.package.parent)
            link = own.parent / "__pycache__" / compiled.name
            with suppress(FileNotFoundError, FileExistsError):
                if not own.is_symlink() and own.read_bytes() == source.read_bytes():
                    # Python takes bytecode for current if it records the source's time and size.
                    os.utime(own, ns=(source.stat().st_mtime_ns,) * 2)
                    link.parent.mkdir(exist_ok=True)
                    link.symlink_to(compiled)

    def _products(self, tree: Path) -> list[str]:
        """What a build adds to the sources. Python that the commit merely lacks stays absent."""
        installed = (
            str(Path(parent, name).relative_to(self.package.parent))
            for parent, _, names in os.walk(self.package)
            for name in names
            if not name.endswith(".pyc")
        )
        absent = [name for name in installed if not os.path.lexists(tree / name)]
        asked = "".join(f"{name}\0" for name in absent)
        ignored = git(tree, "check-ignore", "-z", "--stdin", stdin=asked, allow=[1]).split("\0")
        generated = {*ignored, "vllm/_version.py"}
        return [name for name in absent if name in generated or not name.endswith(".py")]


def refuse_kernel_changes(repo: Repository, ends: Sequence[str], is_range: bool) -> None:
    """Every commit would run the same kernels, and a fault in them would read "no change"."""
    if is_range and (commits := repo.touching(ends[0], ends[1], KERNEL_PATHS)):
        change = f"commit {commits[-1][:12]} touches kernels"
        if paths := repo.differing(f"{commits[-1]}^", commits[-1], KERNEL_PATHS):
            change += f" ({paths[0]})"
    elif paths := repo.differing(ends[0], ends[1], KERNEL_PATHS):
        change = f"the commits differ in kernels ({paths[0]})"
    else:
        return
    raise InputError(f"{change}, which `--build-from python` does not rebuild; {OTHER_WAYS}")
