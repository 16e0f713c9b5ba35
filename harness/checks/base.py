"""What every check has: its keys in the matrix, and the few things that it must answer."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from flaky_tracker.records import Identity
from harness.checks.context import Context
from harness.engine.build import Build
from harness.engine.cached import Progress
from harness.engine.launch import ServerRequest
from harness.engine.memory_cap import MemoryCap
from harness.engine.spec import EngineSpec
from harness.hardware.processor import InstructionSet
from nightowl_base.fields import Arguments, Environment, Seconds, Word
from nightowl_base.yamlfile import Keys, YamlFile

MAX_REPEAT = 10_000
Count = Annotated[int, Field(ge=1, le=MAX_REPEAT)]
# One number for every lane, or a number for each lane that differs from 1.
Repeats = Annotated[
    Annotated[Count, Tag("[number]")] | Annotated[dict[Word, Count], Tag("[by lane]")],
    Discriminator(lambda value: "[by lane]" if isinstance(value, dict) else "[number]"),
]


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
        | {"engine", "fresh_engine", "instruction_sets", "min_memory_gib"}
    )
    # For kinds whose subject is the start-up, or that leave a server in another state.
    WANTS_FRESH_ENGINE: ClassVar[bool] = False

    kind: str
    lanes: list[Word] = Field(min_length=1)
    description: str = ""
    tags: list[Word] = []
    on_request: bool = False  # runs only when it, or one of its tags, is named
    skip: str | None = Field(default=None, min_length=1)  # the reason
    instruction_sets: list[InstructionSet] = []  # a cpu lane's host that lacks one skips it
    repeat: Repeats = 1
    timeout_seconds: Seconds | None = None
    devices: int | None = Field(default=None, ge=0)
    env: Environment = {}
    engine: EngineSpec | None = None
    # A host whose devices are smaller skips it.
    min_memory_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)

    @classmethod
    def read_files(cls, entry: dict[str, Any], matrix: YamlFile, keys: Keys) -> list["Variant"]:
        """The entry with the files that it names read in. A list file makes several checks."""
        return [Variant(entry=entry)]

    def decisive(self, keys: dict[str, Any]) -> dict[str, Any]:
        """Those of its keys, as they are recorded, whose change starts a new history."""
        return {name: value for name, value in keys.items() if name not in self.SCHEDULING_KEYS}

    def on_lane(self, lane: str) -> Self:
        """The check as it runs there."""
        return self

    def with_seed(self, seed: int) -> Self:
        """The check as it ran in the attempt that recorded this seed."""
        return self

    def repeats_on(self, lane: str) -> int:
        return self.repeat if isinstance(self.repeat, int) else self.repeat.get(lane, 1)

    def inputs(self, vendor: str) -> Inputs:
        """Load and validate the data. It is called before any engine starts."""
        return Inputs()

    def install(self, progress: Progress) -> None:
        """Put the check's own tools into the cache. It is called before any engine starts."""

    def skip_reason(self, vendor: str, architecture: str | None) -> str | None:
        return None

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

    def memory_cap(self) -> MemoryCap | None:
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
    lane_server_args: dict[Word, Arguments] = {}
    fresh_engine: bool | None = None
    memory_cap_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    # On the cpu lane, this much of the host's memory counts as the engine's device.
    host_memory_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)

    def on_lane(self, lane: str) -> Self:
        arguments = [*self.server_args, *self.lane_server_args.get(lane, ())]
        return self.model_copy(update={"server_args": arguments, "lane_server_args": {}})

    def memory_cap(self) -> MemoryCap | None:
        return MemoryCap(self.memory_cap_gib, self.host_memory_gib) if self.memory_cap_gib else None


class ModelCheck(ServerCheck):
    """A check that names its model in the matrix, having no config file."""

    model: str = Field(min_length=1)
    startup_max_wait_seconds: Seconds = 1200

    def server(self, vendor: str) -> ServerRequest:
        return ServerRequest(
            self.model, tuple(self.server_args), self.env, self.startup_max_wait_seconds
        )
