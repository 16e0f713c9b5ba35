"""What the first step of a build settles for all the others, and where steps leave their files."""

import re
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from flaky_tracker.bundle import MAX_PLAN_BYTES
from flaky_tracker.home import Home
from harness.matrix.job import digest
from nightowl_base.errors import InputError, suggestion
from nightowl_base.textfile import read_bytes, write_atomically

# Relative to the checkout, and without a leading dot, since uploaders drop hidden files.
WORK = Path("nightowl-ci")
PLAN = WORK / "plan"
RESULTS = WORK / "results"  # a home for each shard
EARLIER = WORK / "earlier"  # the results of a shard's earlier jobs
HISTORY = WORK / "history"
REPORT = WORK / "report"
REPORTED = WORK / "reported"  # exists once the report has had its say
_PLAN_FILE = PLAN / "build.json"
UNMERGED = "unmerged/"  # begins the branch of a commit that is not on the tracked one

HuntKind = Literal["repro", "bisect", "compare"]


class Planned(msgspec.Struct, frozen=True):
    id: str
    check: str
    repeat: int


class HuntRequest(msgspec.Struct, frozen=True, kw_only=True):
    """Its commit is the build's: the one to repro, the bad one, or the one after."""

    kind: HuntKind
    check: str | None
    before: str | None  # in full; for a bisect, the good one
    runs: int | None


class BuildPlan(msgspec.Struct, frozen=True, kw_only=True):
    run_id: str
    commit: str
    tags: list[str]  # a release's build reports its version, and no hash
    branch: str | None
    deadline: datetime
    shards: dict[str, list[list[Planned]]]  # by lane; a hunt has one empty shard on each
    hunt: HuntRequest | None = None
    unpublished: dict[str, str] = {}  # by lane, the image or wheel that the commit lacks
    warnings: list[str] = []  # where the matrix does not fit the commit's source

    @property
    def is_merged(self) -> bool:
        return not (self.branch or "").startswith(UNMERGED)

    def shard(self, lane: str, index: int) -> list[Planned]:
        if lane not in self.shards:
            raise InputError(f'has no lane "{lane}"{suggestion(lane, self.shards)}', _PLAN_FILE)
        if index >= len(self.shards[lane]):
            cause = f'lane "{lane}" has the shards 0 to {len(self.shards[lane]) - 1}, not {index}'
            raise InputError(f"{cause}; generate the pipeline again", _PLAN_FILE)
        return self.shards[lane][index]


def save_plan(plan: BuildPlan) -> None:
    PLAN.mkdir(parents=True, exist_ok=True)
    write_atomically(_PLAN_FILE, msgspec.json.format(msgspec.json.encode(plan)))


def load_plan() -> BuildPlan:
    if not _PLAN_FILE.exists():
        raise InputError(f"no such file; copy {PLAN} from `nightowl pipeline plan`", _PLAN_FILE)
    try:
        return msgspec.json.decode(read_bytes(_PLAN_FILE, MAX_PLAN_BYTES), type=BuildPlan)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"is not a build's plan: {error}", _PLAN_FILE) from None


def slug(lane: str) -> str:
    """A lane's name in the few characters that keys, paths and queues all allow."""
    plain = re.sub(r"[^a-z0-9_]+", "-", lane.lower()).strip("-")[:40]
    return lane if plain == lane else f"{plain or 'lane'}-{digest(lane)[:6]}"


def step_key(lane: str) -> str:
    return f"nightowl-lane-{slug(lane)}"


def shard_name(lane: str, index: int | str) -> str:
    return f"{slug(lane)}.{index}"


def shard_home(lane: str, index: int) -> Home:
    return Home.locate(RESULTS / shard_name(lane, index))
