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
    model_config = ConfigDict(
        frozen=True, extra="forbid", protected_namespaces=(), use_attribute_docstrings=True
    )

    # Keys that say when and where a check runs. Changing one does not start a new history.
    SCHEDULING_KEYS: ClassVar[frozenset[str]] = frozenset(
        {"lanes", "description", "tags", "on_request", "skip", "repeat", "timeout_seconds"}
        | {"engine", "fresh_engine", "instruction_sets", "min_memory_gib"}
    )
    # For kinds whose subject is the start-up, or that leave a server in another state.
    WANTS_FRESH_ENGINE: ClassVar[bool] = False

    kind: str
    """How it is checked. `nightowl keys` lists the kinds."""
    lanes: list[Word] = Field(min_length=1)
    """The lanes that run it."""
    description: str = ""
    """Why the check exists."""
    tags: list[Word] = []
    """Names by which `--tag` selects it."""
    on_request: bool = False
    """Run it only when it, or one of its tags, is named."""
    skip: str | None = Field(default=None, min_length=1)
    """Record it as skipped, for this reason."""
    instruction_sets: list[InstructionSet] = []
    """On a cpu lane, a host that lacks one of these skips it: avx2, avx512f, avx512_vnni,
    avx512_bf16, amx_tile; on Arm asimd, bf16, i8mm, sve.
    """
    repeat: Repeats = 1
    """Attempts in each run: a number, or numbers for the lanes that differ from 1: {l4: 20}."""
    timeout_seconds: Seconds | None = None
    """The time for an attempt once it has its devices, with the engine's start. The default is
    3,600 plus the start-up wait.
    """
    devices: int | None = Field(default=None, ge=0)
    """GPUs to lease. The default is the product of the server's parallel sizes, or else 1."""
    env: Environment = {}
    """Environment variables for the engine or the command."""
    engine: EngineSpec | None = None
    """Its own engine, in place of the lane's or the matrix's."""
    min_memory_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """A host whose devices are smaller skips it."""

    @classmethod
    def read_files(cls, entry: dict[str, Any], matrix: YamlFile, keys: Keys) -> list["Variant"]:
        """The entry with the files that it names read in. A list file makes several checks."""
        return [Variant(entry=entry)]

    def decisive(self, keys: dict[str, Any]) -> dict[str, Any]:
        """Those of its keys, as they are recorded, whose change starts a new history."""
        return {name: value for name, value in keys.items() if name not in self.SCHEDULING_KEYS}

    def needs_a_cold_start(self) -> bool:
        """Whether a forked engine would change what this check measures."""
        return self.WANTS_FRESH_ENGINE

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
    """The server's options: a list, or a text that is split as a shell would."""
    lane_server_args: dict[Word, Arguments] = {}
    """More options for single lanes, added last: {cpu: --dtype float32}."""
    fresh_engine: bool | None = None
    """Never share a server. By default it is true for repeats, load, sleep_wake, throughput and
    traffic.
    """
    memory_cap_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Leave only this much of a large card's memory free, to imitate a small card."""
    host_memory_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """On a cpu lane, how much of the host's memory counts as the engine's device."""

    def on_lane(self, lane: str) -> Self:
        arguments = [*self.server_args, *self.lane_server_args.get(lane, ())]
        return self.model_copy(update={"server_args": arguments, "lane_server_args": {}})

    def memory_cap(self) -> MemoryCap | None:
        return MemoryCap(self.memory_cap_gib, self.host_memory_gib) if self.memory_cap_gib else None


class ModelCheck(ServerCheck):
    """A check that names its model in the matrix, having no config file."""

    model: str = Field(min_length=1)
    """The model to serve."""
    startup_max_wait_seconds: Seconds = 1200
    """How long the server may take to start."""

    def server(self, vendor: str) -> ServerRequest:
        return ServerRequest(
            self.model, tuple(self.server_args), self.env, self.startup_max_wait_seconds
        )
