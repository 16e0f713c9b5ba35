"""Which hunt's answer stands as a fault's culprit, and for how long."""

import pytest
from msgspec.structs import replace

from flaky_tracker.culprits import culprits_among, script_text
from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.home import Home
from flaky_tracker.hunts import Commit, Hunt, save_hunt
from flaky_tracker.quarantine import Quarantine
from flaky_tracker.report.findings import ReportOptions, gather
from flaky_tracker.report.webhook import Told, compose
from flaky_tracker.store import open_store
from tests.support.records import attempt, record
from tests.support.repos import IMA

FAULT, OLD, NEW = diagnose_text(IMA), "a" * 40, "b" * 40


def hunt(kind, verdict, hour=0.5, **fields):
    at = attempt(hour=hour).started_at
    return Hunt(
        format=1,
        id=f"x-{kind}-{hour}",
        kind=kind,
        check="it",
        lane="cpu",
        started_at=at,
        updated_at=at,
        status="finished",
        verdict=verdict,
        question="",
        command="",
        folder="",
        title=FAULT.title,
        **{"signature": FAULT.signature, **fields},
    )


def blaming(commit, hour=0.5):
    commits = [Commit(commit=commit, subject="Speed <!channel> up")]
    return hunt("bisect", "culprit", hour, blamed=[commit], commits=commits)


SHRUNK = hunt("shrink", "shrunk", script="bundles/x/repro.py", requests=2, serve="vllm serve m")


@pytest.mark.parametrize(
    ("later", "blamed"),
    [
        ([], [OLD]),
        ([hunt("crosscheck", "inconclusive", 1, blamed=[OLD])], [OLD]),
        ([hunt("crosscheck", "refuted", 1, blamed=[OLD])], []),
        ([hunt("crosscheck", "refuted", 1, blamed=[OLD]), blaming(NEW, 2)], [NEW]),
        ([hunt("bisect", "no_change", 1)], []),
        ([hunt("bisect", "inconclusive", 1), replace(blaming(NEW, 2), status="running")], [OLD]),
    ],
)
def test_the_latest_answer_stands_unless_the_original_workload_refutes_it(later, blamed):
    [culprit] = culprits_among([SHRUNK, blaming(OLD), *later])
    assert (culprit.commits, culprit.script) == (blamed, SHRUNK.script)


def test_a_script_is_never_read_from_outside_the_home(tmp_path):
    (tmp_path / "secret").write_text("secret")
    for path in ("../secret", str(tmp_path / "secret")):
        [culprit] = culprits_among([replace(SHRUNK, script=path)])
        assert script_text(Home(tmp_path / "home"), culprit) is None


def findings_after(home, *outcomes):
    history = [
        attempt(
            outcome, hour, check="it", lane="cpu", diagnosis=FAULT if outcome == "failed" else None
        )
        for hour, outcome in enumerate(outcomes)
    ]
    record(home, history)
    (home.bundles_folder / "x").mkdir()
    (home.folder / SHRUNK.script).write_text("print()")
    for each in (SHRUNK, blaming(OLD)):
        save_hunt(home, each)
    with open_store(home) as store:
        return gather(store, ReportOptions(Quarantine(home.folder), site_url="https://ci.test/n/"))


def test_the_webhook_leads_with_a_culprit_and_tells_it_once(tmp_path):
    findings = findings_after(Home(tmp_path), "failed")

    text, told = compose(findings, Told())

    first = text.splitlines()[1]
    assert first.startswith(f'• Culprit: {OLD[:12]}, "Speed &lt;!channel&gt; up"')
    assert "2 requests shows it: https://ci.test/n/scripts/repro-" in first
    assert compose(findings, told)[0] == ""


def test_a_fault_that_was_mended_and_came_back_has_no_culprit_yet(tmp_path):
    findings = findings_after(Home(tmp_path), *["failed"] * 10, *["passed"] * 30, *["failed"] * 10)
    assert (findings.survey.rows[0].state, findings.survey.culprits) == ("regressed", [])
