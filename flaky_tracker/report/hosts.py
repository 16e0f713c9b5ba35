"""Each host's standing, and the faults that it has met."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from flaky_tracker.index.packing import PackedFault
from flaky_tracker.markup import page_path
from flaky_tracker.records import Attempt
from flaky_tracker.report.failures import troubled_newest_first
from flaky_tracker.report.findings import Findings
from flaky_tracker.states.history import moment
from flaky_tracker.states.results import HostRate
from flaky_tracker.store import Store

# A cloud fleet has a new name for each job, so only the worst hosts get a page.
MOST_HOST_PAGES = 2000
LISTED_HOST_ATTEMPTS = 10
_WORST_FIRST = ("suspect", "missing", "stale", "idle", "fresh")


@dataclass
class HostFault:
    """The attempts of one host that share a signature, or that came without a diagnosis."""

    fault: PackedFault | None
    last_seen: datetime
    checks: Counter[str] = field(default_factory=Counter)
    lanes: Counter[str] = field(default_factory=Counter)

    @property
    def title(self) -> str:
        return self.fault.title if self.fault else "Failures without a diagnosis"

    @property
    def count(self) -> int:
        return self.checks.total()


@dataclass(frozen=True)
class HostPage:
    host: str
    path: str
    lanes: list[tuple[HostRate, str]]  # each with the host's standing in it
    faults: list[HostFault]  # commonest first
    attempts: list[Attempt]  # the latest that failed or ended in infra


class HostPages:
    def __init__(self, findings: Findings, ranked: list[tuple[HostRate, str]]) -> None:
        self._lanes: dict[str, list[tuple[HostRate, str]]] = {}
        for host, _ in ranked:
            has_faults = host.outcomes["failed"] or host.outcomes["infra"]
            if has_faults and len(self._lanes) < MOST_HOST_PAGES:
                self._lanes[host.host] = []
        for host, standing in ranked:
            self._lanes.get(host.host, []).append((host, standing))
        self._faults: dict[str, dict[str, HostFault]] = {host: {} for host in self._lanes}
        self._keys: dict[str, list[int]] = {host: [] for host in self._lanes}
        history = findings.history
        columns, troubled = history.columns, troubled_newest_first(history)
        arrays = (columns.place, columns.fault, columns.started_at, columns.key, history.cell)
        for place, code, time, key, cell in zip(
            *(a[troubled].tolist() for a in arrays), strict=True
        ):
            name, fault = columns.words.place[place].host or "", columns.words.fault[code]
            if name in self._lanes:
                own, signature = self._faults[name], fault.signature if fault else ""
                if signature not in own:
                    own[signature] = HostFault(fault, moment(time))
                own[signature].checks[history.cells[cell].check] += 1
                own[signature].lanes[history.cells[cell].lane] += 1
                self._keys[name].append(key)

    def path(self, host: str) -> str | None:
        return page_path("hosts", host) if host in self._lanes else None

    def faults(self, host: str) -> list[HostFault]:
        return sorted(self._faults.get(host, {}).values(), key=lambda found: -found.count)

    def faults_in_lane(self, host: HostRate) -> list[HostFault]:
        met = (found for found in self.faults(host.host) if found.lanes[host.lane])
        return sorted(met, key=lambda found: -found.lanes[host.lane])

    def pages(self, store: Store) -> Iterator[HostPage]:
        for host, lanes in self._lanes.items():
            attempts = list(store.records(self._keys[host][:LISTED_HOST_ATTEMPTS]))
            yield HostPage(host, page_path("hosts", host), lanes, self.faults(host), attempts)


def rank_hosts(findings: Findings) -> list[tuple[HostRate, str]]:
    suspects = {(suspect.host, suspect.lane) for suspect in findings.survey.suspects}
    absent = {lane.lane for lane in findings.verdict.lanes if lane.standing == "missing"}
    tonight = findings.verdict.started_at

    def standing(host: HostRate) -> str:
        if (host.host, host.lane) in suspects:
            return "suspect"
        if host.stale:
            return "stale"
        if host.lane in absent:
            return "missing"
        return "idle" if tonight and host.last_seen < tonight else "fresh"

    hosts = [(host, standing(host)) for host in findings.survey.hosts]
    return sorted(hosts, key=lambda pair: _WORST_FIRST.index(pair[1]))
