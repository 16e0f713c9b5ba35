"""`--build-from release`: the published versions stand in for a repository's commits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from harness.engine.cached import Workshop
from harness.engine.environments import python_in
from harness.engine.install import install_from
from harness.engine.releases import published_releases, release_named
from harness.hunt.builds.cache import Receipt
from harness.hunt.builds.methods import Engine, tree_in
from harness.hunt.core.repository import Repository
from nightowl_base.cache import cache_folder
from nightowl_base.errors import InputError, suggestion


@dataclass(frozen=True)
class Releases(Repository):
    """A line of commits named `v<version>`, which hold no files."""

    tags: tuple[str, ...] = ()  # oldest first

    @classmethod
    def published(cls) -> "Releases":
        nowhere = cache_folder() / "releases"
        return cls(nowhere, nowhere, tuple(f"v{version}" for version in published_releases()))

    def find(self, revision: str) -> str | None:
        return tag if (tag := revision.removeprefix("refs/tags/")) in self.tags else None

    def resolve(self, revision: str, option: str) -> str:
        if tag := self.find(f"v{release_named(revision)}"):
            return tag
        hint = suggestion(revision, (tag[1:] for tag in self.tags))
        raise InputError(f'{option} "{revision}" is not a published release of vLLM{hint}')

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.tags.index(older) <= self.tags.index(newer)

    def candidates(self, good: str, bad: str) -> dict[str, list[str]]:
        if self.is_ancestor(bad, good):
            raise InputError(
                f"--good {good} is no older than --bad {bad}; for what mended it, add --find fix"
            )
        line = self.tags[self.tags.index(good) : self.tags.index(bad) + 1]
        return {tag: [before] for before, tag in pairwise(line)}

    def subjects(self, commits: Iterable[str]) -> dict[str, str]:
        return {tag: f"vLLM {tag[1:]}" for tag in commits}

    def touching(self, good: str, bad: str, pathspecs: Sequence[str]) -> list[str]:
        return []

    def tracks(self, commit: str, path: Path) -> bool:
        return False


@dataclass(frozen=True)
class Release:
    vendor: str
    source: str

    def identity(self) -> object:
        return ["release", self.vendor, self.source]

    def make(self, repo: Repository, commit: str, workshop: Workshop) -> Receipt:
        install_from(self.source, self.vendor, commit[1:], workshop)
        tree_in(workshop.folder).mkdir()
        return Receipt()

    def engine(self, folder: Path) -> Engine | None:
        return Engine(python=python_in(folder))
