"""The demo's hunts: the random crash is run down, and a fix for ROCm is compared on an A100."""

from datetime import timedelta
from typing import Any

from flaky_tracker.demo.cases import MOE, MROPE_FIXED, MROPE_SPEED
from flaky_tracker.demo.month import Month, made_up_hash
from flaky_tracker.hunts import (
    FORMAT_VERSION,
    Commit,
    ComparisonRow,
    Fault,
    Finding,
    Hunt,
    Kind,
    save_hunt,
)
from flaky_tracker.records import Diagnosis
from nightowl_base.intervals import percent

_RATE = 0.12
_COMMITS, _CULPRIT = 64, 41
# For each commit that the bisect ran: its runs, and its failures.
_RUNS = {
    23: (18, 0),
    36: (22, 0),
    39: (16, 0),
    40: (34, 0),
    41: (11, 2),
    43: (6, 1),
    49: (9, 1),
    64: (7, 1),
}
SUBJECTS = (
    "[Core] Trim the scheduler's bookkeeping",
    "[Doc] Describe prefix caching",
    "[Frontend] Validate tool schemas earlier",
    "[Model] Tidy the rotary embedding's options",
    "[CI] Split the kernel tests",
    "[Bugfix] Free encoder inputs on abort",
    "[Misc] Drop an unused flag",
)


def record_hunts(month: Month, crash: Diagnosis) -> None:
    _record_crash_hunts(month, crash)
    save_hunt(month.home, _comparison(month))


def _comparison(month: Month) -> Hunt:
    before, after = made_up_hash(MROPE_FIXED - 1), made_up_hash(MROPE_FIXED)
    started_at = month.start(MROPE_FIXED) + timedelta(hours=8)
    speed = ComparisonRow(
        lane="a100",
        check=MROPE_SPEED,
        measure="output rate",
        verdict="worse",
        before_text="2,480 tokens/s",
        after_text="2,282 tokens/s",
        evidence="-8.0% (99% interval -9.4% to -6.5%), over 4 and 4 engine starts",
    )
    kernel = ComparisonRow(
        lane="a100",
        check="mrope-kernel",
        measure="failures",
        verdict="same",
        before_text="0 of 1",
        after_text="0 of 1",
        evidence="it passed at both commits",
    )
    return Hunt(
        format=FORMAT_VERSION,
        id=f"simulated-compare-{MROPE_FIXED}",
        kind="compare",
        check=f"{speed.check}, {kernel.check}",
        lane="a100",
        started_at=started_at,
        updated_at=started_at,
        status="finished",
        question="compare",
        command=f"nightowl compare --repo vllm --before {before[:12]} --after {after[:12]} "
        f"{speed.check} {kernel.check}",
        folder=".",
        verdict="worse",
        sentence=f"Worse: {after[:12]} against {before[:12]} on a100: 1 worse, 1 same.",
        runs=10,
        builds=2,
        commits=[
            Commit(commit=before, subject="before", runs=5),
            Commit(commit=after, subject="after", runs=5),
        ],
        rows=[speed, kernel],
    )


def _record_crash_hunts(month: Month, crash: Diagnosis) -> None:
    def save(night: int, kind: Kind, tried: list[Commit] | list[Finding], **fields: Any) -> None:
        started_at = month.start(night) + timedelta(hours=8)
        fault = Fault(
            signature=crash.signature,
            kind=crash.kind,
            title=crash.title,
            failures=sum(each.failures for each in tried),
            attempt="simulated",
            excerpt=crash.excerpt,
        )
        hunt = Hunt(
            format=FORMAT_VERSION,
            id=f"simulated-{kind}-{night}",
            kind=kind,
            check=MOE,
            lane="l4",
            started_at=started_at,
            updated_at=started_at,
            status="finished",
            question=kind,
            folder=".",
            host="l4-1",
            signature=crash.signature,
            title=crash.title,
            runs=sum(each.runs for each in tried),
            faults=[fault],
            commits=[each for each in tried if isinstance(each, Commit)],
            findings=[each for each in tried if isinstance(each, Finding)],
            builds=sum(isinstance(each, Commit) and each.runs > 0 for each in tried),
            **fields,
        )
        save_hunt(month.home, hunt)

    before, after = made_up_hash(12), made_up_hash("lucky fix")
    save(
        12,
        "verify",
        [
            Commit(commit=before, subject="[Misc] Drop an unused flag", runs=31, failures=4),
            Commit(
                commit=after, subject="[Bugfix] Synchronise before sampling", runs=14, failures=2
            ),
        ],
        command=f"nightowl verify --repo vllm --before {before[:12]} --after {after[:12]} {MOE}",
        verdict="not_fixed",
        sentence=f"{after[:12]} does not fix it: 2 of 14 failed after it, and 4 of 31 before.",
    )
    save(
        21,
        "isolate",
        _findings(),
        command=f"nightowl isolate {MOE}",
        verdict="isolated",
        sentence="The fault vanishes without the shared experts' stream: 0 of 40, against 5 of 40.",
    )
    commits = _bisected_commits()
    good, culprit, bad = commits[0].commit, commits[_CULPRIT], commits[-1].commit
    save(
        26,
        "bisect",
        commits,
        command=f"nightowl bisect --repo vllm --good {good[:12]} --bad {bad[:12]} {MOE}",
        verdict="culprit",
        blamed=[culprit.commit],
        confidence=culprit.probability,
        sentence=f'The culprit is {culprit.commit[:12]}, "{culprit.subject}", with probability '
        f"{percent(culprit.probability or 0)}.",
    )


def _findings() -> list[Finding]:
    return [
        Finding(switch="as configured", setting="", effect="baseline", runs=40, failures=5),
        Finding(
            switch="no prefix caching",
            setting="--no-enable-prefix-caching",
            effect="unchanged",
            runs=17,
            failures=3,
        ),
        Finding(
            switch="no shared experts' stream",
            setting="VLLM_DISABLE_SHARED_EXPERTS_STREAM=1",
            effect="vanished",
            runs=40,
            failures=0,
            meaning="The fault needs that stream, or a race that it opens.",
        ),
    ]


def _bisected_commits() -> list[Commit]:
    """With the probabilities that those runs imply, when no commit before the culprit fails."""

    def likelihood(culprit: int) -> float:
        if any(failures for at, (_, failures) in _RUNS.items() if at < culprit):
            return 0
        return (1 - _RATE) ** sum(
            r - failures for at, (r, failures) in _RUNS.items() if at >= culprit
        )

    total = sum(map(likelihood, range(1, _COMMITS + 1)))
    return [
        Commit(
            commit=made_up_hash(f"bisect {n}"),
            subject="[Kernel] Reuse the Marlin MoE workspace"
            if n == _CULPRIT
            else SUBJECTS[n % len(SUBJECTS)],
            probability=likelihood(n) / total if n else None,
            runs=_RUNS.get(n, (0, 0))[0],
            failures=_RUNS.get(n, (0, 0))[1],
        )
        for n in range(_COMMITS + 1)
    ]
