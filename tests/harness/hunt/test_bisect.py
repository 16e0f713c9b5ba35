import itertools
import os
import shlex
import signal
from pathlib import Path

import pytest

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.home import Home
from flaky_tracker.hunts import load_hunts
from harness.hunt.bisection import Bisection
from harness.hunt.decide.bisect import BisectPlanner, CommitGraph
from harness.hunt.evidence import HuntEvidence
from harness.hunt.history import PriorAttempts
from tests.support.cli import finish
from tests.support.engines import wait_until, write_matrix
from tests.support.records import attempt, record
from tests.support.repos import IMA, PASSES, Repo, fails, script

FAILS = fails()


def call(repo, commits, *options, command=("./check.sh",)):
    ends = ("--repo", repo.folder, "--good", commits[0], "--bad", commits[-1])
    return ("bisect", *ends, "--build-cost", 1, *options, "--json", "--", *command)


@pytest.mark.slow
def test_finds_a_rare_fault_and_leaves_the_repository_alone(nightowl, repo, runs):
    commits = repo.line([PASSES] * 7 + [fails(25)] * 5)
    (repo.folder / "check.sh").write_text("work in progress")
    before, builds = repo.snapshot(), nightowl.folder / "builds"
    hook = {"GIT_DIR": str(repo.folder / ".git"), "GIT_WORK_TREE": str(repo.folder)}

    result = nightowl(*call(repo, commits, "--build", f"git rev-parse HEAD >> {builds}"), env=hook)

    found, built = result.json, builds.read_text().split()
    assert (result.status, found["verdict"], found["commit"]) == (0, "culprit", commits[7])
    assert found["range"] == [commits[7]] * 2
    assert found["confidence"] >= 0.95
    assert (found["runs"], found["builds"]) == (len(runs()), len(built))
    assert sorted(built) == sorted(set(runs()))
    assert repo.snapshot() == before
    (stored,), _ = load_hunts(Home(nightowl.home))
    assert [commit.runs for commit in stored.commits] == [runs().count(c) for c in commits]
    assert f"illegal memory access since {commits[7][:12]}" in Path(found["draft"]).read_text()


def worded(word):
    return fails(100, f"ValueError: the {word} is lost")


UNRELATED = fails(100, "ModuleNotFoundError: No module named yaml")
# The bodies, then the verdict and the commits that it names.
SCENARIOS = {
    "the first commit": ([PASSES] + [FAILS] * 4, "culprit", [1, 1]),
    "the last commit": ([PASSES] * 4 + [FAILS], "culprit", [4, 4]),
    "one candidate": ([PASSES, FAILS], "culprit", [1, 1]),
    "silent": ([PASSES] * 3 + ["exit 1"] * 3, "culprit", [3, 3]),
    "other words each run": (
        [PASSES] * 3 + [worded("$(printf %s $n | tr 0-9 k-t)")] * 3,
        "culprit",
        [3, 3],
    ),
    "other words each commit": (
        [PASSES] * 2 + [worded(word) for word in ("cat", "dog", "hen", "fox", "owl")],
        "culprit",
        [2, 2],
    ),
    "an unrelated stretch": ([PASSES, *[UNRELATED] * 3, PASSES, FAILS, FAILS], "culprit", [5, 5]),
    "unrelated noise": (
        [fails(30, "KeyError: x")] * 3 + [f"{fails(30, 'KeyError: x')}; {FAILS}"] * 2,
        "culprit",
        [3, 3],
    ),
    "125 now and then": (
        [f"{fails(30, 'busy', 'exit 125')}; {body}" for body in [PASSES] * 3 + [FAILS] * 2],
        "culprit",
        [3, 3],
    ),
    "125 around it": ([PASSES] * 2 + ["exit 125"] * 2 + [FAILS] * 2, "range", [2, 4]),
    "it always failed": ([FAILS] * 5, "inconclusive", [1, 4]),
    "nothing can be judged": (["exit 125"] * 3, "inconclusive", [1, 2]),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(hunt, repo, name):
    bodies, verdict, named = SCENARIOS[name]
    commits = repo.line(bodies)
    result = hunt(*call(repo, commits))
    assert (result.json["verdict"], result.json["range"]) == (verdict, [commits[n] for n in named])
    assert result.status == (4 if verdict == "inconclusive" else 0)
    assert (result.json["commit"] is None) == (verdict != "culprit")


def test_says_when_it_is_the_bad_commit_that_cannot_be_judged(hunt, repo):
    result = hunt(*call(repo, repo.line([PASSES, PASSES, "exit 125"]), "--max-runs", 12))
    assert result.status == 4
    assert "The bad commit gives no evidence, as it could not be judged" in result.json["summary"]


def test_no_change_must_hold_for_every_fault_seen_at_the_bad_commit():
    commits = ["good", "middle", "bad"]
    graph = CommitGraph("good", "bad", {"middle": ["good"], "bad": ["middle"]})
    old, new, evidence = diagnose_text("KeyError: x"), diagnose_text(IMA), HuntEvidence()
    for commit in commits:
        found = [old] * 300 + [new] * 60 * (commit == "bad") + [None] * 300
        for diagnosis in found:
            evidence.add(commit, attempt("failed" if diagnosis else "passed", diagnosis=diagnosis))

    standing = Bisection(BisectPlanner(graph), evidence, PriorAttempts()).standing({})

    assert (standing.lead.example, standing.conclusion.commits) == (new, ("bad",))


def test_a_recorded_fault_that_came_and_went_within_the_range_is_not_blamed(hunt, nightowl, repo):
    commits = repo.line([PASSES, *[fails(100, "Segmentation fault")] * 4, PASSES, fails(40)])
    gone = diagnose_text("Segmentation fault")
    record(Home(nightowl.home), imported(commits[2], "failed", 3, diagnosis=gone))
    result = hunt(*call(repo, commits))
    assert (result.json["commit"], result.json["title"]) == (commits[6], "illegal memory access")


def test_an_absolute_path_into_the_working_tree_means_the_commits_file(hunt, repo):
    commits = [repo.commit(f"{n}", {"value": str(int(n >= 2))}) for n in range(4)]
    result = hunt(*call(repo, commits, command=["grep", "0", repo.folder / "value"]))
    assert result.json["commit"] == commits[2]


def test_a_build_that_exits_255_is_skipped_and_keeps_its_secrets(hunt, nightowl, repo):
    commits = repo.line([PASSES, PASSES, FAILS])
    build = f'test $NIGHTOWL_COMMIT != {commits[1]} || {{ echo "no $MY_TOKEN"; exit 255; }}'
    arguments, secret = call(repo, commits, "--build", build), {"MY_TOKEN": "hunter2hunter2"}

    first, again = hunt(*arguments, env=secret), hunt(*arguments, env=secret)

    assert (first.json["verdict"], first.json["range"]) == ("range", commits[1:])
    assert again.json["builds"] == 0
    stored = [path.read_text(errors="replace") for path in nightowl.home.glob("hunts/*")]
    assert "hunter2" not in "".join([first.out, first.err, *stored])


def test_finds_a_fault_on_a_merged_branch_with_two_workers(hunt, repo):
    good = repo.commit("base", {"check.sh": script(f"test ! -e fault || {{ {FAILS}; }}")})
    repo.git("switch", "--quiet", "--create", "side")
    repo.commit("side one")
    culprit = repo.commit("side two", {"fault": ""})
    repo.commit("side three")
    repo.git("switch", "--quiet", "main")
    repo.commit("main one")
    repo.git("merge", "--quiet", "--no-edit", "side")
    assert hunt(*call(repo, [good, "HEAD"], "-j", 2)).json["commit"] == culprit


def test_suspects_come_first_and_exclude_nothing(hunt, repo, runs):
    commits = [*repo.line([PASSES] * 2), repo.commit("kernel", {"csrc/moe/a.cu": ""})]
    commits += repo.line([PASSES] * 7 + [FAILS] * 2)
    result = hunt(*call(repo, commits, "--suspect", "csrc/**", "--suspect", "nothing/*"))
    assert result.json["commit"] == commits[10]
    assert (
        next(commit for commit in runs() if commit not in (commits[0], commits[-1])) == commits[2]
    )
    assert 'no commit of the range touches "nothing/*"' in result.err


def test_runs_in_the_same_sub_folder_and_skips_commits_without_the_script(hunt, repo):
    commits = [repo.commit("no script", {"sub/value": "0"}), repo.commit("still none")]
    commits += [repo.commit("script", {"sub/check.sh": "exit $(cat value)"})]
    commits += [repo.commit("fault", {"sub/value": "1"}), repo.commit("later")]
    result = hunt(*call(repo, commits, command=["sh", "check.sh"]), cwd=repo.folder / "sub")
    assert result.json["commit"] == commits[3]


def test_an_untracked_script_and_a_matrix_check_test_the_checkout(hunt, repo):
    commits = [repo.commit(f"{n}", {"value": str(int(n >= 2))}) for n in range(4)]
    (repo.folder / "mine.sh").write_text('exit $(cat "$(dirname "$0")/value")')
    result = hunt(*call(repo, commits, command=["sh", "mine.sh"]), cwd=repo.folder)
    assert result.json["commit"] == commits[2]

    check = {"kind": "command", "command": ["sh", "-c", "exit $(cat ../value)"]}
    write_matrix(repo.folder, {"it": check}, hunt={"repo": ".."})
    result = hunt("bisect", "it", "--good", commits[0], "--bad", "HEAD", "--json", cwd=repo.folder)
    assert result.json["commit"] == commits[2]


def imported(commit, outcome, times, **fields):
    fields = {"check": "./check.sh", "lane": "cpu", "commit": commit[:9], "hour": -9} | fields
    return [attempt(outcome, purpose="import", **fields) for _ in range(times)]


def test_history_of_the_same_check_lane_and_configuration_is_evidence(hunt, nightowl, repo, runs):
    commits = repo.line([PASSES] * 9 + [FAILS] * 2)
    history = imported(commits[8], "passed", 30)
    for other in ({"lane": "l4"}, {"check": "x"}, {"config_hash": "x"}, {"modified": True}):
        history += imported(commits[9], "passed", 30, **other)
    record(Home(nightowl.home), history)

    result = hunt(*call(repo, commits))

    assert (result.json["commit"], result.json["earlier_runs"]) == (commits[9], 30)
    assert not set(runs()) & set(commits[1:8])


def test_a_recorded_fault_that_no_longer_shows_is_given_up(hunt, nightowl, repo):
    commits = repo.line([PASSES, PASSES, FAILS])
    stale = diagnose_text("Segmentation fault")
    record(Home(nightowl.home), imported(commits[2], "failed", 1, diagnosis=stale))
    result = hunt(*call(repo, commits))
    assert (result.json["commit"], result.json["title"]) == (commits[2], "illegal memory access")


def test_the_failure_that_started_it_is_no_evidence(hunt, repo):
    commits = repo.line([PASSES, FAILS])
    hunt("repro", "-n", 3, "--", "./check.sh", cwd=repo.folder)
    assert hunt(*call(repo, commits)).json["earlier_runs"] == 2


def test_history_from_other_surroundings_blames_nobody(hunt, nightowl, repo):
    commits = repo.line([FAILS] * 4)
    failure = imported(commits[3], "failed", 1, diagnosis=diagnose_text(IMA))
    record(Home(nightowl.home), imported(commits[0], "passed", 200) + failure)
    result = hunt(*call(repo, commits))
    assert result.json["verdict"] == "no_change"
    assert "History was left out" in " ".join(result.json["notes"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_resumes_without_repeating_a_run_or_a_build(nightowl, hunt, repo, runs, number):
    commits = repo.line([f"((n != 4)) || sleep 60; {body}" for body in [PASSES] * 3 + [FAILS] * 3])
    builds = nightowl.folder / "builds"
    arguments = call(repo, [commits[0], "HEAD"], "--build", f"echo $NIGHTOWL_COMMIT >> {builds}")
    process = nightowl.start(*arguments)
    wait_until(lambda: len(runs()) == 4)
    os.kill(process.pid, number)
    stopped = finish(process)
    if number == signal.SIGINT:
        assert (stopped.status, stopped.json["runs"]) == (130, 3)
        repo.commit("HEAD moves on")
        arguments = ["bisect", "--json", *shlex.split(stopped.json["resume"])[2:]]

    result = hunt(*arguments)

    assert (result.json["commit"], result.json["runs"]) == (commits[3], len(runs()) - 1)
    assert result.json["builds"] == len(builds.read_text().split()) == len(set(runs()))


def test_the_budget_counts_every_run(hunt, repo, runs):
    commits = repo.line([PASSES] * 4 + [fails(50, "busy", "exit 125") + f"; {FAILS}"] * 4)
    result = hunt(*call(repo, commits, "--max-runs", 5, "-j", 2))
    assert (result.status, result.json["verdict"], len(runs())) == (4, "inconclusive", 5)


def test_bad_input_is_named_before_any_run(hunt, nightowl, repo, runs, tmp_path):
    commits = repo.line([PASSES] * 3)
    repo.git("switch", "--quiet", "--create", "side", commits[0])
    side = repo.commit("side")
    shallow = Repo(tmp_path / "shallow")
    shallow.git("fetch", "--quiet", "--depth=1", repo.folder.as_uri(), "main:one", "side:two")
    cases = {
        '--good "nope" is not a commit': call(repo, ["nope", side]),
        '--good "--all" is not a commit': call(repo, ["--all", side]),
        "are they swapped?": call(repo, commits[::-1]),
        "the same commit": call(repo, [side]),
        f"merge base, --good {commits[0][:12]}": call(repo, [side, commits[-1]]),
        "is a shallow clone": call(shallow, commits),
        "the range is cut off": call(shallow, ["two", "one"]),
        '"./absent" does not exist': call(repo, commits, command=["./absent"]),
        "no-such-compiler": call(repo, commits, "--build", "no-such-compiler"),
        "no signature": call(repo, commits, "--signature", "crash"),
        "is not a git repository": ("bisect", "--good", "a", "--bad", "b", "--", "true"),
    }
    for message, arguments in cases.items():
        result = hunt(*arguments)
        assert (result.status, message in result.err) == (2, True), result.err
    assert (runs(), Home(nightowl.home).bundles()) == ([], [])


def test_several_workers_build_several_commits_at_once(hunt, repo, tmp_path):
    commits = repo.line([PASSES] * 7 + [fails()] * 5)
    build = f"echo 1 >> {tmp_path}/builds; sleep 0.3; echo -1 >> {tmp_path}/builds"
    result = hunt(*call(repo, commits, "-j", 4, "--build", build, "--build-cost", 10))
    changes = [int(line) for line in (tmp_path / "builds").read_text().split()]
    assert result.json["commit"] == commits[7]
    assert max(itertools.accumulate(changes)) > 1
    assert result.json["builds"] >= changes.count(1)
