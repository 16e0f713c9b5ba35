"""A job is all that one attempt needs to know: the check, the lane and the engine."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flaky_tracker.records import Identity
from harness.checks.base import Check
from harness.engine.launch import ServerRequest
from harness.engine.spec import EngineSpec
from nightowl_base.secrets import Masker, StableMasker


@dataclass(frozen=True)
class Job:
    name: str
    check: Check
    lane: str
    vendor: str
    folder: Path  # where commands run
    engine: EngineSpec = field(default_factory=EngineSpec)
    fresh_engine: bool = True
    skip: str | None = None  # the reason
    repeat: int = 1  # which of the check's repeats this is
    commit: str | None = None  # None: the engine's own
    # If any: the engine's build must report one of these, the commit's full hash or a tag of it.
    commit_names: tuple[str, ...] = ()
    modified: bool = False
    # Where a hunt's build is to be found, and the like. It is no part of the configuration.
    environment: Mapping[str, str] = field(default_factory=dict)
    place: tuple[str, int] | None = None  # the file and line that errors name
    baseline: Path | None = None  # where its baseline is, if it has one; no part of the config
    fast_start: bool = False  # its engine may be forked, by a worker that has fork servers

    @property
    def label(self) -> str:
        repeats = self.check.repeats_on(self.lane)
        return f"{self.name}[{self.repeat}/{repeats}]" if repeats > 1 else self.name

    @property
    def server(self) -> ServerRequest | None:
        request = None if self.skip else self.check.server(self.vendor)
        return request and request.for_engine(self.engine)

    @property
    def shared_server(self) -> str | None:
        """Equal for jobs that one running server can serve; None if this job shares none."""
        if self.fresh_engine or self.server is None:
            return None
        surroundings = (str(self.folder), sorted(self.environment.items()), self.commit)
        devices = (self.check.device_count(self.vendor), repr(self.check.memory_cap()))
        return digest([self.server.identity(), self.engine.model_dump(), surroundings, devices])

    def config(self) -> dict[str, Any]:
        """The check with its files read in and its secrets masked: enough to run it again."""
        return self._config(Masker)

    def _config(self, masking: type[StableMasker]) -> dict[str, Any]:
        config = self.check.model_dump(mode="json", exclude_defaults=True, exclude={"engine"})
        if engine := self.engine.model_dump(mode="json", exclude_defaults=True):
            config["engine"] = engine
        # Only its own secrets, so that the hash does not depend on a host's environment.
        request, command = self.check.server(self.vendor), config.get("command", ())
        own = {**self.engine.env, **self.check.env, **(request.environment if request else {})}
        masker = masking(own, self.engine.command, command, request.arguments if request else ())
        masked: dict[str, Any] = masker.structure(config)
        return masked

    def config_hash(self, dataset: Identity | None) -> str:
        """A hash of what decides the result. Where the engine is installed does not."""
        config = self._config(StableMasker)
        engine = config.get("engine", {}) if self.check.server(self.vendor) else {}
        decisive = self.check.decisive(config)
        how_served = {k: v for k, v in engine.items() if k not in ("python", "program", "url")}
        return digest([decisive, how_served, dataset and [dataset.name, dataset.revision]])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
