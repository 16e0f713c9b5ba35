"""What every check has: its keys in the matrix, and the few things that it must answer."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from flaky_tracker.records import Identity
from harness.checks.context import Context
from harness.engine.build import Build
from harness.engine.cached import Progress
from harness.engine.launch import ServerRequest
from harness.engine.spec import EngineSpec
from nightowl_base.fields import Arguments, Environment, Seconds, Word
from nightowl_base.yamlfile import Keys, YamlFile

MAX_REPEAT = 10_000


@dataclass(frozen=True)
class Inputs:
    """What a check's results rest on, besides its keys."""

    dataset: Identity | None = None
    seed: int | None = None
    notes: Sequence[str] = ()


class Check(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    # Keys that say when and where a check runs. Changing one does not start a new history.
    SCHEDULING_KEYS: ClassVar[frozenset[str]] = frozenset(
        {"lanes", "description", "tags", "on_request", "skip", "repeat", "timeout_seconds"}
        | {"engine", "fresh_engine"}
    )
    # For kinds whose subject is the start-up, or that leave a server in another state.
    WANTS_FRESH_ENGINE: ClassVar[bool] = False

    kind: str
    lanes: list[Word] = Field(min_length=1)
    description: str = ""
    tags: list[Word] = []
    on_request: bool = False  # runs only when it, or one of its tags, is named
    skip: str | None = Field(default=None, min_length=1)  # the reason
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)
    timeout_seconds: Seconds | None = None
    devices: int | None = Field(default=None, ge=0)
    env: Environment = {}
    engine: EngineSpec | None = None

    @classmethod
    def read_files(cls, entry: dict[str, Any], matrix: YamlFile, keys: Keys) -> list["Variant"]:
        """The entry with the files that it names read in. A list file makes several checks."""
        return [Variant(entry=entry)]

    def inputs(self, vendor: str) -> Inputs:
        """Load and validate the data. It is called before any engine starts."""
        return Inputs()

    def server(self, vendor: str) -> ServerRequest | None:
        return None

    def provide(self, request: ServerRequest, build: Build | None, say: Progress) -> ServerRequest:
        """Make what the server needs, such as a checkpoint, just before it starts."""
        return request

    def needs_engine_python(self, vendor: str) -> bool:
        return False

    def device_count(self, vendor: str) -> int:
        request = self.server(vendor)
        if vendor == "cpu":
            return 1 if request or self.devices else 0
        if self.devices is not None:
            return self.devices
        return request.device_count() if request else 1

    def memory_cap(self) -> float | None:
        """The GiB that are left free on each device while the engine runs; None for all."""
        return None

    @abstractmethod
    def run(self, context: Context) -> str:
        """Return the evidence of a pass in a sentence, or raise."""


@dataclass(frozen=True)
class Variant:
    """One check that a matrix entry stands for."""

    entry: dict[str, Any]
    suffix: str = ""  # added to the entry's name
    warnings: Sequence[str] = ()


class ServerCheck(Check):
    """A check that talks to a server."""

    server_args: Arguments = []
    fresh_engine: bool | None = None
    memory_cap_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)

    def memory_cap(self) -> float | None:
        return self.memory_cap_gib


class ModelCheck(ServerCheck):
    """A check that names its model in the matrix, having no config file."""

    model: str = Field(min_length=1)
    startup_max_wait_seconds: Seconds = 1200

    def server(self, vendor: str) -> ServerRequest:
        return ServerRequest(
            self.model, tuple(self.server_args), self.env, self.startup_max_wait_seconds
        )
