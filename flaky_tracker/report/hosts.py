"""Each host's standing."""

from flaky_tracker.report.findings import Findings
from flaky_tracker.states.results import HostRate

_WORST_FIRST = ("suspect", "missing", "stale", "idle", "fresh")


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
