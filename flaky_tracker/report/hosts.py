"""Each host's standing."""

from flaky_tracker.states.results import Host, Survey

_WORST_FIRST = ("suspect", "stale", "fresh")


def rank_hosts(survey: Survey) -> list[tuple[Host, str]]:
    suspects = {(suspect.host, suspect.lane) for suspect in survey.suspects}
    hosts = [
        (
            host,
            "suspect" if (host.host, host.lane) in suspects else "stale" if host.stale else "fresh",
        )
        for host in survey.hosts
    ]
    return sorted(hosts, key=lambda pair: _WORST_FIRST.index(pair[1]))
