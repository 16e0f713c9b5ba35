"""What a survey of the history returns: plain records, ready for JSON."""

from datetime import datetime
from typing import Literal, get_args

import msgspec

from flaky_tracker.culprits import Culprit
from flaky_tracker.records import UNKNOWN_COMMIT, Outcome
from nightowl_base.counts import Counts

State = Literal["regressed", "failing", "flaky", "new", "fixed", "unknown", "passing"]
WORST_FIRST: tuple[State, ...] = get_args(State)


class Sighting(msgspec.Struct, frozen=True):
    """One attempt, in brief."""

    outcome: Outcome
    started_at: datetime
    commit: str
    signature: str | None
    run_id: str | None
    key: int  # `Store.records([key])` gives the whole attempt, until the index is rebuilt


class Difference(msgspec.Struct, frozen=True):
    """Something about the surroundings that changed with the rate. None is "not set"."""

    name: str
    before: list[str | None]
    after: list[str | None]


class FaultRise(msgspec.Struct, frozen=True):
    """The fault whose own rate rose at a change."""

    signature: str
    title: str
    before: Counts
    after: Counts


class Change(msgspec.Struct, frozen=True, kw_only=True):
    direction: Literal["rose", "fell"]
    # The change came after the first commit, and no later than the second. For a rise, these
    # are the last good commit and the first bad one.
    last_before: str
    first_after: str
    likeliest: str
    width: int  # how many attempts could be the first at the new rate
    started_at: datetime  # of the likeliest first attempt at the new rate
    evident_at: datetime  # when the evidence first sufficed
    before: Counts
    after: Counts
    within_commit: bool  # the likeliest place lies between two attempts at one commit
    differences: list[Difference] = []  # for the latest change, if it rose within a commit
    fault: FaultRise | None = None  # when one fault shows the rise, and the whole check does not


class SignatureCount(msgspec.Struct, frozen=True, kw_only=True):
    """One signature in one check on one lane."""

    signature: str | None  # None for failures that came without a diagnosis
    kind: str
    title: str
    count: int
    first_seen: Sighting
    last_seen: Sighting


class Offer(msgspec.Struct, frozen=True):
    """A command that runs as it stands, in the folder where it was offered."""

    label: str
    command: str


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """One check on one lane, under its current configuration."""

    check: str
    lane: str
    state: State
    attempts: int  # passed and failed
    failures: int
    interval: tuple[float, float]
    outcomes: dict[Outcome, int]
    current: Counts  # since the latest change
    clean_streak: int
    changes: list[Change]  # oldest first; the last one decides the state
    signatures: list[SignatureCount]  # of failures, commonest first
    first_failure: Sighting | None
    last_failure: Sighting | None
    latest: Sighting  # the newest attempt, whatever its outcome
    judged_at: datetime | None  # the start of the newest attempt that passed or failed
    stale: bool
    recent: list[Sighting]  # by commit, then by time
    config_hash: str | None
    former_names: list[str]
    failing_streak: int = 0  # failures that no pass has followed
    offers: list[Offer] = []

    def offered(self, label: Literal["Reproduce", "Bisect"]) -> str | None:
        return next((offer.command for offer in self.offers if offer.label == label), None)

    @property
    def change(self) -> Change | None:
        return self.changes[-1] if self.changes else None


class Specificity(msgspec.Struct, frozen=True):
    """A signature's failures among the attempts of the same checks, while the fault was there."""

    seen_on: dict[str, Counts]
    not_seen_on: dict[str, Counts]
    chance: float  # of so lopsided a spread, were the lanes alike
    specific: bool  # the evidence suffices


class Signature(msgspec.Struct, frozen=True, kw_only=True):
    """One fault, across checks, lanes and hosts."""

    signature: str
    kind: str
    title: str
    symptom: bool
    state: State | None  # the worst among the checks that it fails; None if it is only infra
    failures: int
    infra: int
    attempts: int  # passed and failed, of the checks and lanes that it was seen on
    interval: tuple[float, float]
    checks: dict[str, int]
    lanes: dict[str, int]
    hosts: dict[str, int]
    specificity: Specificity | None  # None if it is only infra
    seconds_wasted: float
    device_seconds_wasted: float  # times the devices that each attempt held
    first_seen: Sighting
    last_seen: Sighting


class Suspect(msgspec.Struct, frozen=True, kw_only=True):
    """A host, or one of its devices, that does worse than its lane's peers on the same checks."""

    host: str
    device: str | None
    lane: str
    outcome: Literal["failed", "infra"]
    own: Counts
    peers: Counts
    expected: float  # how many of its attempts would end so, were it like its peers


class HostRate(msgspec.Struct, frozen=True, kw_only=True):
    host: str
    lane: str
    outcomes: dict[Outcome, int]
    last_seen: datetime
    stale: bool


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    """Failures that began together, and the one step to take about them all."""

    sentence: str
    state: State  # the worst among its checks
    commit: str | None  # None if a host is to blame
    host: str | None
    started_at: datetime
    checks: list[tuple[str, str]]  # each with its lane
    lane: str  # to run the command on
    command: str | None  # None if nothing here can run its checks
    blamed: str | None = None  # the culprit of one of its checks, once a hunt has found it

    @property
    def next_step(self) -> str:
        if self.blamed:
            return f"Next: revert or mend {self.blamed}."
        place = f"a host of {self.lane} other than {self.host}" if self.host else self.lane
        if self.command is None:
            return f"Next: run one of them again on {place}. Nightowl has no command for them."
        return f"Next, on {place}: {self.command}"


class MetricShift(msgspec.Struct, frozen=True, kw_only=True):
    """A step or a slow drift in a number that a check records."""

    check: str
    lane: str
    metric: str
    shape: Literal["step", "drift"]
    before: float
    after: float
    noise: float  # the standard deviation between nights
    is_worse: bool | None  # None: the metric's name does not say which way is better
    last_before: str  # the commits between which it happened, at 95%
    first_after: str
    started_at: datetime
    nights: int  # since then
    command: str | None = None  # that finds a step's commit
    blamed: str | None = None  # that commit or its range, once a hunt has found it
    hunt: str | None = None  # that hunt's id

    @property
    def step_range(self) -> tuple[str, str] | None:
        """Give the commits to bisect between. A drift has no single commit."""
        ends = (self.last_before, self.first_after)
        is_vague = self.shape == "drift" or UNKNOWN_COMMIT in ends or ends[0] == ends[1]
        return None if is_vague else ends


class Survey(msgspec.Struct, frozen=True, kw_only=True):
    as_of: datetime
    branches: tuple[str, ...]
    commit_order: Literal["git", "time"]
    rows: list[Row]  # worst first
    signatures: list[Signature]  # worst first
    hosts: list[HostRate]
    suspects: list[Suspect]
    left_out: dict[str, int]  # attempts that count toward no state, by reason
    warnings: list[str]
    culprits: list[Culprit] = []  # of the faults that are still there, newest first
    incidents: list[Incident] = []  # largest first
    shifts: list[MetricShift] = []  # those for the worse first
