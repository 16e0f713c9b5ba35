"""The hunts that the demo's last nights made unattended, and one shrink that is still running."""

from datetime import datetime, timedelta
from typing import Any

import msgspec

from flaky_tracker.bundle import FORMAT_VERSION as BUNDLE_FORMAT
from flaky_tracker.bundle import Bundle, Plan
from flaky_tracker.demo.cases import AWQ, AWQ_GREW, MOE
from flaky_tracker.demo.hunts import SUBJECTS
from flaky_tracker.demo.month import TONIGHT, Month, made_up_hash
from flaky_tracker.demo.traffic import INCIDENT_NIGHT, MIXED_UP, REQUESTS, TRAFFIC
from flaky_tracker.hunts import FORMAT_VERSION, Commit, Fault, Hunt, Kind, save_hunt
from flaky_tracker.records import Attempt, Diagnosis

_COMMITS, _CULPRIT = 32, 21
_RUN_AT = (0, 16, 20, 21, 22, 24, _COMMITS)  # the halving that finds it
_RUN_SECONDS = 45
# The requests of each run of a shrink. A negative count did not show the fault.
_SHRUNK = (209, 209, -104, 105, 53, -26, 27, 14, -7, 7, 4, -2, 3, 2, -1, -1, *[2] * 10)
_SHRINKING = (1319, -1319, 1319, -660, 659, -330, -329, 495, 248, -124, 124, -62, -62, 93, 47, -24)
_SCRIPT = """\
#!/usr/bin/env python3
# `nightowl demo` made this file up. A real one sends the requests to a server, judges the answers,
# and exits 1 when the fault shows.
raise SystemExit("This script is simulated, and sends nothing.")
"""


def record_night_hunts(month: Month, crash: Diagnosis) -> Bundle:
    """Give the bundle of the running shrink, which the caller holds while it writes the report."""
    _record_incident(month)
    _record_step(month)
    hunt = _hunt(month, TONIGHT, 2.5, "shrink", MOE, "l4", "nightowl shrink simulated")
    hunt = msgspec.structs.replace(hunt, status="running", resume=hunt.command)
    save_hunt(month.home, hunt)
    return _record_runs(month, hunt, TONIGHT, _SHRINKING, crash)


def _hunt(
    month: Month,
    night: int,
    hours: float,
    kind: Kind,
    check: str,
    lane: str,
    command: str,
    **fields: Any,
) -> Hunt:
    started_at = month.start(night) + timedelta(hours=hours)
    return Hunt(
        format=FORMAT_VERSION,
        id=f"simulated-{kind}-{check}",
        kind=kind,
        check=check,
        lane=lane,
        started_at=started_at,
        updated_at=started_at,
        status="finished",
        question=kind,
        command=command,
        folder=".",
        host=f"{lane}-1",
        **fields,
    )


def _record_runs(
    month: Month, hunt: Hunt, night: int, sizes: tuple[int, ...], fault: Diagnosis
) -> Bundle:
    def run(number: int, size: int, started_at: datetime) -> Attempt:
        return Attempt(
            id=made_up_hash(f"{hunt.id} {number}")[:16],
            check=hunt.check,
            lane=hunt.lane,
            commit=made_up_hash(night),
            outcome="failed" if size > 0 else "passed",
            started_at=started_at,
            purpose="shrink",
            run_id=hunt.id,
            host=hunt.host,
            facts={"simulated": "by nightowl demo"},
            duration_seconds=_RUN_SECONDS,
            metrics={"requests": abs(size)},
            diagnosis=fault if size > 0 else None,
        )

    plan = Plan(
        format=BUNDLE_FORMAT,
        id=hunt.id,
        purpose="shrink",
        created_at=hunt.started_at,
        run_id=hunt.id,
    )
    bundle, pace = Bundle.create(month.home.bundles_folder, plan), timedelta(seconds=_RUN_SECONDS)
    runs = [run(n, size, hunt.started_at + n * pace) for n, size in enumerate(sizes)]
    bundle.append(runs, durable=False)
    return bundle


def _record_incident(month: Month) -> None:
    def save(hours: float, kind: Kind, command: str, failures: int, **fields: Any) -> Hunt:
        signature, title = MIXED_UP.signature, MIXED_UP.title
        fault = Fault(
            signature=signature,
            kind=MIXED_UP.kind,
            title=title,
            failures=failures,
            attempt="simulated",
        )
        fields |= {"signature": signature, "title": title, "faults": [fault]}
        hunt = _hunt(month, INCIDENT_NIGHT, hours, kind, TRAFFIC, "l4", command, **fields)
        save_hunt(month.home, hunt)
        return hunt

    folder = f"bundles/simulated-shrink-{TRAFFIC}"
    shrunk = save(
        2,
        "shrink",
        "nightowl shrink simulated",
        sum(size > 0 for size in _SHRUNK),
        verdict="shrunk",
        sentence=f'{TRAFFIC} on l4: "{MIXED_UP.title}" is down to 2 requests, from {_SHRUNK[0]}. '
        "The trace failed in 10 of 10 new runs.",
        runs=len(_SHRUNK),
        trace=f"{folder}/trace.json",
        script=f"{folder}/reproduce.py",
        serve="vllm serve Qwen/Qwen3-0.6B --enforce-eager",
        requests=len(REQUESTS),
    )
    bundle = _record_runs(month, shrunk, INCIDENT_NIGHT, _SHRUNK, MIXED_UP)
    (bundle.folder / "trace.json").write_bytes(msgspec.json.encode({"requests": REQUESTS}))
    (bundle.folder / "reproduce.py").write_text(_SCRIPT, "utf-8")

    commits = _range(INCIDENT_NIGHT, "[Sampler] Keep penalty masks between steps", None)
    culprit = commits[_CULPRIT]
    save(
        2.5,
        "bisect",
        f"nightowl bisect {_ends(commits)} trace.json",
        sum(commit.failures for commit in commits),
        **_blaming(commits, "Without it, 0 of 9 attempts failed; with it, 12 of 12."),
    )
    save(
        3,
        "crosscheck",
        f"nightowl bisect {_ends(commits[_CULPRIT - 1 : _CULPRIT + 1])} whole-trace.json",
        1,
        verdict="confirmed",
        blamed=[culprit.commit],
        runs=4,
        sentence="The original workload agrees: it failed there, and not at the commit before.",
    )


def _record_step(month: Month) -> None:
    commits = _range(
        AWQ_GREW, "[Model] Profile the vision encoder with a full batch", (171.6, 168.7)
    )
    command = f"nightowl bisect --metric headroom_gib {_ends(commits)} {AWQ}"
    fields = _blaming(commits, "With it, headroom_gib fell from 171.6 to 168.7.")
    hunt = _hunt(
        month, TONIGHT, 2, "bisect", AWQ, "mi300", command, metric="headroom_gib", **fields
    )
    save_hunt(month.home, hunt)


def _range(night: int, subject: str, levels: tuple[float, float] | None) -> list[Commit]:
    """Make up a day's commits. With `levels` the culprit moves a number, and else it fails."""
    ends = {0: night - 1, _COMMITS: night}
    return [
        Commit(
            commit=made_up_hash(ends.get(n, f"{night} {n}")),
            subject=subject if n == _CULPRIT else SUBJECTS[n % len(SUBJECTS)],
            probability=(0.995 if n == _CULPRIT else 0.005 / (_COMMITS - 1)) if n else None,
            runs=3 * (n in _RUN_AT),
            failures=3 * (n in _RUN_AT and n >= _CULPRIT and not levels),
            level=levels[n >= _CULPRIT] if levels and n in _RUN_AT else None,
        )
        for n in range(_COMMITS + 1)
    ]


def _ends(commits: list[Commit]) -> str:
    return f"--good {commits[0].commit[:12]} --bad {commits[-1].commit[:12]}"


def _blaming(commits: list[Commit], evidence: str) -> dict[str, Any]:
    culprit = commits[_CULPRIT]
    named = f'{culprit.commit[:12]}, "{culprit.subject}"'
    return {
        "verdict": "culprit",
        "sentence": f"The culprit is {named} (99% sure). {evidence}",
        "blamed": [culprit.commit],
        "confidence": culprit.probability,
        "commits": commits,
        "runs": sum(commit.runs for commit in commits),
        "builds": len(_RUN_AT),
    }
