import gzip

import numpy as np
import pytest
from msgspec.structs import replace

import nightowl as api
from benchmarks.bench_triage import KNOWN, red_change
from flaky_tracker.diagnosis import diagnose_text, known_fault
from flaky_tracker.home import Home
from flaky_tracker.hunts import Commit, Hunt, save_hunt
from flaky_tracker.triage.asking import TriageQuestion, answer_triage
from flaky_tracker.triage.showing import triage_markdown
from tests.support.cli import REPOSITORY
from tests.support.engines import command_check, write_matrix
from tests.support.histories import IMA, OOM, history
from tests.support.imports import loopback_server
from tests.support.records import START, record
from tests.support.repos import PASSES, Repo

CLEAN, FLAKY = "." * 60, "....X....." * 10
SEGFAULT = diagnose_text("Segmentation fault")
KEY_ERROR = "KeyError: 'lm_head.weight'"
REAL_LOGS = REPOSITORY.parent / "shared" / "data" / "ci-logs"


@pytest.fixture
def home(nightowl):
    return Home(nightowl.home)


def change(marks, **fields):
    return history(marks, 500, **{"pull_request": "7", "run_id": "pr", "commit": "head"} | fields)


def triaged(home, *histories, **asked):
    record(home, [made for attempts in histories for made in attempts])
    return answer_triage(TriageQuestion(run_id="pr", branch="main", **asked), home)


def junit(path, message):
    failure = f'<failure message="{message}"/>' if message else ""
    path.write_text(f'<testsuite><testcase name="maths">{failure}</testcase></testsuite>')
    return path


@pytest.mark.parametrize(
    ("main", "own", "verdict", "reruns"),
    [
        (CLEAN, "X", "new", None),
        (CLEAN, "X..", "new", None),
        (CLEAN, "!", "infra", None),
        (CLEAN, "!.", "passed", None),
        (CLEAN, "--", "infra", None),
        (FLAKY, "X", "unsure", 3),
        (FLAKY, "X.", "known_flaky", None),
        (FLAKY, "XXXX", "new", None),
        (FLAKY, "XXXX.XXXX", "new", None),
        (FLAKY + "X", "XXXX", "new", None),
        (CLEAN + "X", "X", "broken_on_main", None),
        (CLEAN[:10] + "X", "XXXXXX", "unsure", 2),
        (FLAKY + "XXXXX", "X", "broken_on_main", None),
        ("X" * 20 + CLEAN, "X.", "new", None),
        ("", "X", "unsure", 2),
        ("", "X......", "unsure", 2),
        ("", "XXX", "new", None),
    ],
)
def test_verdicts(home, main, own, verdict, reruns):
    found = triaged(home, history(main), change(own))
    assert (found.verdict, found.rows[0].reruns if found.rows else None) == (verdict, reruns)


@pytest.mark.parametrize(
    "other", [{"fault": OOM}, {"lane": "cpu"}, {"check": "o"}, {"config_hash": "b"}]
)
def test_only_the_same_fault_in_the_same_place_excuses(home, other):
    main = history(CLEAN + "XXXXX", **{"config_hash": "a"} | other)
    assert triaged(home, main, change("X", config_hash="a")).verdict in ("new", "unsure")


@pytest.mark.parametrize(
    ("main", "own", "verdict"),
    [(CLEAN + "X", "X", "unsure"), (CLEAN + "X.", "X.", "unsure"), (FLAKY, "X.", "known_flaky")],
)
def test_a_symptom_needs_more_than_one_sighting(home, main, own, verdict):
    found = triaged(home, history(main, fault=SEGFAULT), change(own, fault=SEGFAULT))
    assert found.verdict == verdict


def crashed(home, marks, before, made=history):
    text = f"{before}\nSegmentation fault\n"
    attempts = made(marks, fault=replace(diagnose_text(text), log="it"), logs={"it": "log"})
    (record(home, attempts).folder / "log").write_text(text)


FRAME = 'Traceback (most recent call last):\n  File "/{}/moe.py", line 1, in {}\n    g()'


@pytest.mark.parametrize(
    ("on_main", "here", "own", "verdict", "reruns"),
    [
        ("a.py::test_a", "a.py::test_a", "X", "broken_on_main", None),
        (FRAME.format("a", "route"), FRAME.format("b", "route"), "X", "broken_on_main", None),
        ("a.py::test_a", "a.py::test_b", "X", "unsure", 2),
        ("a.py::test_a", "a.py::test_b", "XXX", "new", None),
        (FRAME.format("a", "route"), FRAME.format("a", "load"), "XXX", "new", None),
        ("", "", "XXX", "unsure", 1),
        ("", "a.py::test_a", "XXX", "unsure", 1),
    ],
)
def test_a_symptom_is_mains_only_in_the_same_place(home, on_main, here, own, verdict, reruns):
    crashed(home, "XXXXX", on_main)
    crashed(home, own, here, change)
    (row,) = triaged(home).rows
    assert (row.verdict, row.reruns) == (verdict, reruns)


def test_a_single_test_is_its_own_place(home):
    same = {"fault": SEGFAULT, "check": "a::test_a"}
    assert triaged(home, history("XXXXX", **same), change("X", **same)).verdict == "broken_on_main"


@pytest.mark.parametrize(("own", "bound"), [("X.", "79%"), ("X" + "." * 20, "16%")])
def test_a_known_flake_says_what_rise_is_not_ruled_out(home, own, bound):
    found = triaged(home, history(FLAKY), change(own))
    assert (found.verdict, f"{found.rows[0].rate_at_most:.0%}") == ("known_flaky", bound)
    assert (f"a rise to {bound}" in triage_markdown(found)) == (bound == "79%")


def test_a_collapse_is_not_mains_near_miss(home):
    low = known_fault("accuracy", "accuracy is low")
    main = history("XXXXX", fault=low, metrics={"accuracy": 0.58})
    (row,) = triaged(home, main, change("X", fault=low, metrics={"accuracy": 0.1})).rows
    assert (row.verdict, "its accuracy is 0.1" in row.evidence) == ("new", True)


def test_a_run_on_main_is_not_its_own_excuse(home):
    assert triaged(home, history(CLEAN), history("XXXXX", 60, run_id="pr")).verdict == "new"


@pytest.mark.parametrize(
    ("base", "verdict"), [("c50", "new"), ("c64", "broken_on_main"), ("c99", "new")]
)
def test_main_is_read_at_the_base_with_its_culprit(home, base, verdict):
    asked = {"format": 1, "id": "1-bisect-1", "kind": "bisect", "question": "", "command": ""}
    times = {"started_at": START, "updated_at": START, "status": "finished", "folder": ""}
    answer = {"verdict": "culprit", "blamed": ["c60"], "commits": [Commit(commit="c60")]}
    save_hunt(
        home, Hunt(check="maths", lane="l4", signature=IMA.signature, **asked | times | answer)
    )
    (row,) = triaged(home, history(CLEAN + "X" * 9 + CLEAN), change("X"), base=base).rows
    assert (row.verdict, row.culprit and row.culprit.blamed) == (
        verdict,
        "c60" if base == "c64" else None,
    )


def test_git_finds_the_base_between_two_nights(home, tmp_path):
    repo = Repo(tmp_path / "repo")
    good, between, bad = repo.line([PASSES] * 3)
    main = history(CLEAN, commit=good) + history("XXXXX", 90, commit=bad)
    (row,) = triaged(home, main, change("X", commit=between), repo=repo.folder).rows
    assert (row.verdict, "rebase" in row.evidence) == ("unsure", True)
    assert triaged(home, base="HEAD", repo=repo.folder).verdict == "broken_on_main"
    assert triaged(home, base="HEAD~2", repo=repo.folder).verdict == "new"
    assert "nothing ran at the base" in triaged(home, base="elsewhere").warnings[0]


def test_reruns_of_the_same_commit_count_and_earlier_pushes_do_not(home):
    earlier = change("..", commit="aaaaaaa", run_id="earlier")
    assert triaged(home, history(FLAKY), earlier, change("X", commit="bbbbbbb")).verdict == "unsure"
    assert triaged(home, change(".", commit="bbbbbbb", run_id="again")).verdict == "known_flaky"


def test_files_through_the_program_and_the_api(home, quick, tmp_path):
    record(home, history(FLAKY, fault=diagnose_text(KEY_ERROR)))
    before = quick("status", "--json").json["rows"]
    red = [junit(tmp_path / f"red{n}.xml", KEY_ERROR) for n in range(4)]
    green, other = (
        junit(tmp_path / "green.xml", ""),
        junit(tmp_path / "other.xml", "OSError: @here"),
    )

    def ask(*paths):
        done = quick("triage", *paths, "--lane", "l4", "--json", "--markdown", "out/a.md")
        return done.status, *(row["verdict"] for row in done.json.get("rows", ()))

    assert ask(red[0], red[0]) == (4, "unsure")
    assert ask(red[0], green) == (0, "known_flaky")
    assert ask(*red) == (1, "new")
    assert ask(green, tmp_path / "absent.xml") == (2,)
    assert ask(red[0], green, other) == (1, "new")
    assert "@&#8288;here" in (tmp_path / "out" / "a.md").read_text()
    assert "only on l4 (see --lane)" in quick("triage", red[0]).out
    assert api.triage(red[0], lane="l4", home=home.folder)["rows"][0]["reruns"] == 3
    assert quick("status", "--json").json["rows"] == before
    assert len(home.bundles()) == 1


def test_a_jobs_log_and_a_buildkite_build(home, quick, tmp_path):
    record(home, history("XXXXX", fault=diagnose_text(KEY_ERROR)))
    (tmp_path / "maths.log").write_text(f"starting\n{KEY_ERROR}\n")
    (tmp_path / "quiet.log").write_text("starting\n")
    assert quick("triage", "maths.log", "--lane", "l4").out.startswith("broken_on_main maths on l4")
    assert quick("triage", "quiet.log", "--name", "maths").status == 2
    job = {"id": "j", "step_key": "maths", "state": "failed", "exit_status": 1}
    jobs = [job | {"agent_query_rules": ["queue=gpu_1_queue"]}, {"id": "k", "state": "running"}]
    build = {"number": 5, "created_at": "2026-02-01T00:00:00Z", "branch": "fork:main", "jobs": jobs}
    with loopback_server() as server:
        server.answers = {"/builds/5": [(200, {}, build)], "log.txt": [(200, {}, KEY_ERROR)]}
        env = {"NIGHTOWL_BUILDKITE_URL": server.url, "BUILDKITE_API_TOKEN": "token"}
        done = quick("triage", "--buildkite", "vllm/ci#5", "--json", env=env)
    assert [row["verdict"] for row in done.json["rows"]] == ["infra", "broken_on_main"]
    assert done.status == 3


@pytest.mark.parametrize(("after", "status"), [("", 0), ("Segmentation fault (core dumped)", 4)])
def test_a_job_that_fails_after_its_tests_is_not_green(quick, tmp_path, after, status):
    lines = ["= test session starts =", "a.py::test_a PASSED", "=== 1 passed in 0.1s ===", after]
    (tmp_path / "job.log").write_text("\n".join(lines))
    assert quick("triage", "job.log").status == status


PASSED = "= test session starts =\na.py::test_a PASSED\n=== 1 passed in 0.1s ===\n"
FAILED = f"= test session starts =\nFAILED a.py::test_a - {KEY_ERROR}\n=== 1 failed in 0.1s ===\n"


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("job.log.gz", f"{PASSED}Segmentation fault\n", "unsure"),
        ("logs/job.log", f"{PASSED}Segmentation fault\n", "unsure"),
        ("logs/job.log", f"building\n{KEY_ERROR}\n", "unsure"),
        ("logs/job.log", "building\n", "passed"),
        ("job.log", "test_a (m.T) ... ok\nRan 1 test in 0.1s\n\nOK\nAborted\n", "unsure"),
        ("job.log", FAILED, "broken_on_main"),
        ("job.log", f"{FAILED}Error: The command exited with status 1\n", "broken_on_main"),
        ("job.log", f"{FAILED}Segmentation fault\n", "unsure"),
        ("job.log", "= test session starts =\na.py::test_a PASSED\n", "infra"),
    ],
)
def test_no_form_of_a_jobs_log_hides_its_end(home, tmp_path, name, text, verdict):
    record(home, history("XXXXX", check="a::test_a", fault=diagnose_text(KEY_ERROR)))
    (tmp_path / "logs").mkdir()
    junit(tmp_path / "logs" / "green.xml", "")
    pack = gzip.compress if name.endswith(".gz") else bytes
    (tmp_path / name).write_bytes(pack(text.encode()))
    given = tmp_path / name.partition("/")[0]
    assert api.triage(given, lane="l4", home=home.folder)["verdict"] == verdict


def test_a_secret_in_a_jobs_log_stays_out_of_the_comment(home, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "correct-horse-42-battery")
    (tmp_path / "job.log").write_text("ValueError: refused correct-horse-42-battery\n")
    assert "horse" not in str(api.triage(tmp_path / "job.log", home=home.folder))


@pytest.mark.parametrize(
    ("state", "status"), [("canceled", 3), ("timing_out", 3), ("waiting_failed", 3), ("blocked", 0)]
)
def test_a_job_that_never_ended_is_not_green(quick, state, status):
    jobs = [{"id": "j", "state": "passed"}, {"id": "k", "name": "other", "state": state}]
    build = {"number": 5, "created_at": "2026-02-01T00:00:00Z", "jobs": jobs}
    with loopback_server() as server:
        server.answers = {"/builds/5": [(200, {}, build)]}
        env = {"NIGHTOWL_BUILDKITE_URL": server.url, "BUILDKITE_API_TOKEN": "token"}
        assert quick("triage", "--buildkite", "vllm/ci#5", env=env).status == status


@pytest.mark.slow
def test_a_run_of_a_pull_request_ends_with_the_answer(nightowl, quick, home, tmp_path):
    record(home, history("XXXXX", lane="cpu", fault=diagnose_text(KEY_ERROR)))
    write_matrix(tmp_path, {"maths": command_check(f"raise SystemExit({KEY_ERROR!r})")})
    done = nightowl("run", env={"GITHUB_ACTIONS": "true", "GITHUB_REF": "refs/pull/7/merge"})
    again = quick("triage")
    assert (done.status, again.status) == (1, 0)
    assert "broken_on_main" in again.out
    assert done.out.endswith(again.out)


@pytest.mark.skipif(not REAL_LOGS.exists(), reason="the real job logs are not in ../shared/data")
def test_a_real_job_log_is_known_only_where_main_had_it(quick):
    log, other = (next(REAL_LOGS.glob(f"*{name}*")) for name in ("cudagraph", "nixl"))
    for night in range(3):
        quick("import", log, "--commit", f"c{night}", "--run-id", night)
    rows = quick("triage", log, other, "--json").json["rows"]
    assert [row["verdict"] for row in rows] == ["unsure", *["broken_on_main"] * 4]


def test_simulated_changes_are_rarely_misjudged():
    random = np.random.default_rng(1)
    assert sum(red_change(random, 100, 0.1, 1)[0] in KNOWN for _ in range(200)) <= 2
    assert sum(red_change(random, 100, 0.1, 0.1)[0] == "new" for _ in range(200)) <= 4
