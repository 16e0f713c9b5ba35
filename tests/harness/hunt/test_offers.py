"""Every command that is offered is taken out of what was printed or written, and run."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from flaky_tracker.home import Home
from flaky_tracker.hunt_offers import advice, next_commands
from flaky_tracker.hunts import load_hunts
from flaky_tracker.records import EngineUse, now
from flaky_tracker.states.sentences import NO_COMMAND
from tests.support.engines import write_matrix
from tests.support.offers import offered_by, offered_in, run_offered
from tests.support.records import record
from tests.support.reports import nights
from tests.support.repos import PASSES, fails

CHECK = {"kind": "command", "command": ["../check.sh"]}


def everything_offered(hunt, home, *options, cwd=None):
    told = hunt("status", "--all", *options, cwd=cwd).out + hunt("report", *options, cwd=cwd).out
    lines = offered_in(told) | offered_by(home / "report", home / "hunts")
    return lines - {"nightowl quarantine --help"}


def verbs_that_ran(hunt, lines, cwd=None):
    for line in sorted(lines):
        result = run_offered(hunt, line, cwd)
        assert result.status in (0, 1), (line, result.out, result.err)
    return sorted(line.partition("nightowl ")[2].split()[0] for line in lines)


def write_history(path, commits, *checks):
    """Each check passes at the first commit for a month, and then fails at the last."""
    rows = ["check,lane,commit,outcome,started_at"]
    for age in range(30):
        commit, outcome = (commits[-1], "failed") if age < 3 else (commits[0], "passed")
        rows += [f"{c},cpu,{commit},{outcome},{now() - timedelta(days=age)}" for c in checks]
    path.write_text("\n".join(rows))
    return path


def test_a_check_from_a_csv_has_no_command_and_says_why(hunt, nightowl, tmp_path):
    hunt("import", write_history(tmp_path / "a.csv", ["a" * 40, "b" * 40], "gsm8k", "a.py::b"))

    assert everything_offered(hunt, nightowl.home) == set()
    assert NO_COMMAND in hunt("status", "gsm8k").out
    assert hunt("report", "--json").json["next"] is None


@pytest.mark.slow
def test_an_imported_check_runs_once_a_matrix_and_a_repository_have_it(hunt, repo, tmp_path):
    commits = repo.line([PASSES, fails(), fails()])
    places = ["--home", tmp_path / "own home"]
    hunt("import", write_history(tmp_path / "a.csv", commits, "gsm8k"), *places)
    places += ["--matrix", write_matrix(repo.folder, {"gsm8k": CHECK})]

    unplaced = everything_offered(hunt, tmp_path / "own home", *places)
    placed = everything_offered(hunt, tmp_path / "own home", *places, "--repo", repo.folder)

    assert unplaced == {"nightowl repro -n 3 --matrix repo/ci/matrix.yaml --home 'own home' gsm8k"}
    assert verbs_that_ran(hunt, placed) == ["bisect", "repro"]
    assert load_hunts(Home(tmp_path / "own home"), "bisect")[0][0].blamed == [commits[1]]


@pytest.mark.slow
def test_a_bare_command_is_repeated_bisected_and_verified_from_any_folder(hunt, nightowl, repo):
    for body, attempts in ((PASSES, 25), (fails(), 5)):
        repo.line([body, body])
        answer = hunt("repro", "-n", attempts, "--name", "a b", "--", "./check.sh", cwd=repo.folder)
    first = everything_offered(hunt, nightowl.home) | offered_in(answer.out)
    # A draft is for a reader who stands in the repository.
    first = {line for line in first if " -- " not in line or line.startswith("cd ")}
    verbs_that_ran(hunt, first)
    assert [line for line in first if " --attempt " in line]

    repo.line([PASSES])
    (check_fix,) = (line for line in everything_offered(hunt, nightowl.home) if "verify" in line)

    assert "Fixed." in run_offered(hunt, check_fix).out


@pytest.mark.slow
def test_the_answers_of_hunts_and_runs_offer_what_can_run(hunt, repo, tmp_path):
    good, _, bad = repo.line([f"echo speed=$(({level} + n % 2))" for level in (100, 50, 50)])
    matrix = write_matrix(repo.folder, {"speed": CHECK, "red": CHECK | {"command": ["false"]}})
    places = ["--matrix", matrix, "--home", tmp_path / "other"]
    ends = ["--repo", repo.folder, "--good", good, "--bad", bad, *places]

    answers = [
        hunt("bisect", *ends, "--metric", "speed", "--", "./check.sh", cwd=repo.folder),
        hunt("bisect", *ends, "speed", cwd=repo.folder),
        hunt("run", "red", *places, cwd=repo.folder),
    ]

    lines = {line for answer in answers for line in offered_in(answer.out)}
    assert verbs_that_ran(hunt, lines, repo.folder) == ["repro", "repro", "verify"]


def test_a_fix_is_not_checked_at_a_head_that_is_the_culprit(hunt, nightowl, repo):
    good, bad = repo.line([PASSES, fails()])
    answer = hunt("bisect", "--good", good, "--bad", bad, "--", "./check.sh", cwd=repo.folder)
    assert offered_in(answer.out) == {"nightowl verify --help"}

    repo.line([PASSES])
    home = Home(nightowl.home)
    stored = replace(load_hunts(home)[0][0], next_step="`nightowl verify --before a --after FIX`")

    line = f"nightowl verify --before {bad[:12]} --after HEAD -- ./check.sh"
    assert (advice(stored), next_commands(stored, home)) == (None, [("Once HEAD has a fix", line)])


def test_releases_of_vllm_are_bisected_without_a_repository(quick, tmp_path):
    write_matrix(tmp_path, {"maths": CHECK})
    versions = {"commit": lambda n: "v0.9.0" if n < 25 else "v0.10.0", "lane": "cpu"}
    record(Home(quick.home), nights("." * 25 + "XXX", engine=EngineUse(kind="vllm"), **versions))

    assert "Bisect: nightowl bisect --build-from release --good v0.9.0 " in quick("status").out


def test_the_first_page_of_an_empty_home_offers_what_can_run(hunt, nightowl):
    lines = everything_offered(hunt, nightowl.home) - {"nightowl demo"}

    assert verbs_that_ran(hunt, lines) == ["import", "init", "run"]
