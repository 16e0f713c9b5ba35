"""Move a job from the user's folder and engine to a commit's checkout and build."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from harness.checks.command import CommandCheck
from harness.engine.spec import EngineSpec
from harness.hunt.builds.container import PASSED_VARIABLE
from harness.hunt.builds.installs import Installs
from harness.hunt.builds.methods import Engine, commit_environment, tree_in
from harness.hunt.builds.recipe import runs_vllm
from harness.hunt.builds.releases import Releases
from harness.hunt.builds.tree_paths import TreePaths, script_text
from harness.hunt.core.repository import Repository
from harness.hunt.core.startable import is_compiled, obstacle_to, script_position
from harness.matrix.job import Job


class UnjudgeableError(Exception):
    """This commit can give no evidence."""


class UnstartableError(UnjudgeableError):
    """The command, or the build command, is not there to be run."""


@dataclass(frozen=True)
class Placement:
    repo: Repository
    ends: Sequence[str]
    inherited: Mapping[str, str]

    def move(self, job: Job, commit: str, folder: Path, engine: Engine | None) -> Job:
        """Raises UnjudgeableError."""
        tree = tree_in(folder)
        own = job
        job = replace(job, commit=commit, modified=False, engine=_anchored(job.engine, job.folder))
        environment = commit_environment(commit, folder)
        if (job.server and job.engine.has_build) or isinstance(self.repo, Releases):
            # It stays where its relative paths hold, and must not import a vLLM that lies there.
            environment["PYTHONSAFEPATH"] = "1"
        else:
            job = self._into_checkout(job, folder)
            environment["PWD"] = str(job.folder)
        given = {**self.inherited, **job.engine.env, **job.check.env}
        environment |= self._search_paths(given, tree)
        if "PWD" in environment:
            environment = self._off_the_working_tree(own, job, tree, given, environment)
        if runs_vllm(job):
            if engine is None:
                raise UnstartableError("the build left neither .venv/ nor vllm/ in the checkout")
            job = _with_engine(job, engine, environment, given)
        job = _overriding(job, environment)
        command = _command_of(job)
        if command and (
            cause := obstacle_to(command, job.folder, (given | environment).get("PATH"))
        ):
            raise UnstartableError(cause)
        return job

    def _into_checkout(self, job: Job, folder: Path) -> Job:
        place = self.repo.place_of(job.folder)
        there = tree_in(folder) / (place or "")
        if not there.is_dir():
            if place and self._is_tracked(place):
                raise UnjudgeableError(f"it has no folder {place}")
            there.mkdir(parents=True)
        command = [self._committed(word, tree_in(folder)) for word in _command_of(job)]
        if command and (position := script_position(command)) is not None:
            command[position] = self._script(command[position], job.folder, there, folder)
        if isinstance(job.check, CommandCheck):
            job = replace(job, check=job.check.model_copy(update={"command": command}))
        elif command:
            job = replace(job, engine=job.engine.model_copy(update={"command": command}))
        return replace(job, folder=there)

    def _off_the_working_tree(
        self,
        own: Job,
        job: Job,
        tree: Path,
        given: Mapping[str, str],
        environment: Mapping[str, str],
    ) -> dict[str, str]:
        """Add the variables that keep the moved job to its checkout, or refuse it."""
        command, script = _command_of(job), ""
        if command and (position := script_position(command)) is not None:
            script = script_text(job.folder / command[position])
            if named := self._paths.first_in(script):
                raise UnstartableError(
                    f"{_command_of(own)[position]} names {named}, which is in the working tree and "
                    "the same at every commit; use a relative path, or $NIGHTOWL_ENGINE_CHECKOUT"
                )
        text = f"{' '.join(command)}\n{script}"
        used = {*re.findall(r"\$\{?(\w+)", text), *own.check.env, *own.engine.env} - {"HOME"}
        values = {name: given[name] for name in used & given.keys() - environment.keys()}
        moved = {name: self._committed(value, tree) for name, value in values.items()}
        changed = {**{n: value for n, value in moved.items() if value != given[n]}, **environment}
        if runs_vllm(job):  # whose build says where vLLM comes from
            return changed
        installs = Installs.seen_by(text, own.folder, {**given, **changed}, self.repo, tree)
        if cause := installs.obstacle():
            raise UnstartableError(cause)
        return changed | installs.redirection()

    @cached_property
    def _paths(self) -> TreePaths:
        return TreePaths(self.repo, self.ends, self.inherited.get("HOME", ""))

    def _committed(self, word: str, tree: Path) -> str:
        """An absolute path to something tracked would be the working tree's at every commit."""
        path, separator, test = word.partition("::")
        if not Path(path).is_absolute() or not os.path.lexists(path):
            return self._within_text(word, tree)
        own = Path(os.path.normpath(path))
        # The last part is not resolved, as a tracked link may lead anywhere.
        parent = self.repo.place_of(own.parent)
        place = self.repo.place_of(own) if parent is None else parent / own.name
        return f"{tree / place}{separator}{test}" if place and self._is_tracked(place) else word

    def _within_text(self, text: str, tree: Path) -> str:
        """As in `--config=/path`, or `sh -c 'cd /path && make'`."""
        moved = self._paths.moved(text, tree)
        if moved != text and shlex.quote(str(tree)) != str(tree):
            raise UnstartableError(
                f"the command names {self._paths.first_in(text)}, which is in the working tree, "
                f"and {tree} cannot safely take its place; use a relative path"
            )
        return moved

    def _script(self, word: str, here: Path, there: Path, folder: Path) -> str:
        """The commit's script, if the repository has it; else the user's own."""
        own = Path(os.path.normpath(here / word))
        place = self.repo.place_of(own.parent)
        if Path(word).is_absolute() or not own.is_file():
            return word
        if place is not None and self._is_tracked(place / own.name):
            return word
        lent = folder / "lent" / (place or "") / own.name
        if (there / word).exists() and not lent.exists():
            return word  # the build made it
        if place is None or ".venv" in place.parts:
            return str(own)
        if not is_compiled(own):  # which would be a product of the user's own tree
            # A copy, as a script finds the code under test from where it lies.
            for path in (lent, tree_in(folder) / place / own.name):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(own, path)
        return word

    def _search_paths(self, given: Mapping[str, str], tree: Path) -> dict[str, str]:
        """PATH and PYTHONPATH, where they lead into the user's tree, lead into the checkout."""
        changed = {}
        for name in ("PATH", "PYTHONPATH"):
            entries = given[name].split(os.pathsep) if given.get(name) else []
            moved = [self._in_checkout(entry, tree) for entry in entries]
            if name == "PATH" and (tree / ".venv" / "bin").is_dir():
                moved.insert(0, str(tree / ".venv" / "bin"))
            if moved != entries:
                changed[name] = os.pathsep.join(moved)
        return changed

    def _in_checkout(self, entry: str, tree: Path) -> str:
        place = self.repo.place_of(Path(entry)) if Path(entry).is_absolute() else None
        return str(tree / place) if place and (tree / place).is_dir() else entry

    def _is_tracked(self, place: Path) -> bool:
        return any(self.repo.tracks(end, place) for end in self.ends)


def _command_of(job: Job) -> list[str]:
    if isinstance(job.check, CommandCheck):
        return list(job.check.command)
    return list(job.engine.command) if job.server else []


def _anchored(spec: EngineSpec, folder: Path) -> EngineSpec:
    """An engine that is named by a relative path is not in the checkout."""
    paths = {"python": spec.python, "program": spec.program}
    relative = {key: path for key, path in paths.items() if path and "/" in path}
    return spec.model_copy(
        update={k: str(folder / Path(p).expanduser()) for k, p in relative.items()}
    )


def _with_engine(
    job: Job, engine: Engine, environment: dict[str, str], given: Mapping[str, str]
) -> Job:
    """Adds to `environment` what the engine needs."""
    if engine.import_first:
        behind = environment.get("PYTHONPATH") or given.get("PYTHONPATH")
        environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(engine.import_first), behind])
        )
        return job
    if engine.program:
        asked = job.server.environment if job.server else {}
        environment[PASSED_VARIABLE] = " ".join({**job.engine.env, **job.check.env, **asked})
        return replace(job, engine=EngineSpec(program=str(engine.program), env=job.engine.env))
    return replace(job, engine=EngineSpec(python=str(engine.python), env=job.engine.env))


def _overriding(job: Job, environment: Mapping[str, str]) -> Job:
    """A check's and an engine's own variables win over a job's, so they are changed too."""

    def changed(own: Mapping[str, str]) -> dict[str, dict[str, str]]:
        return {"env": {name: environment.get(name, value) for name, value in own.items()}}

    return replace(
        job,
        environment={**job.environment, **environment},
        check=job.check.model_copy(update=changed(job.check.env)),
        engine=job.engine.model_copy(update=changed(job.engine.env)),
    )
