import inspect
import json
import os
import shlex
from datetime import date
from unittest import mock

import pytest
import typer.main

import nightowl as api
from harness.cli.main import build_app
from nightowl_base.calls import BisectCall, IsolateCall
from tests.support.engines import write_matrix
from tests.support.repos import IMA, PASSES, Repo, fails


@pytest.fixture
def program(nightowl, monkeypatch):
    """The program, with the API working in the same folder and environment."""
    nightowl.env["RUNS"] = str(nightowl.folder / "runs")
    monkeypatch.chdir(nightowl.folder)
    with mock.patch.dict(os.environ, nightowl.env, clear=True):
        yield nightowl


def test_run_states_and_diagnose_return_what_json_prints(program, capsys):
    crash = {"kind": "command", "command": ["sh", "-c", f"echo '{IMA}'; exit 1"]}
    write_matrix(program.folder, {"crash": crash, "other": crash})

    ran = api.run("crash", commit="abc1234")

    assert (ran["verdict"], [a["check"] for a in ran["attempts"]]) == ("failed", ["crash"])
    assert api.states(lane="cpu")["rows"] == program("status", "--json").json["rows"]
    (log,) = program.home.glob("bundles/*/logs/*/*.log")
    assert api.diagnose(log) == program("diagnose", log, "--json").json
    assert api.diagnose(str(log))["kind"] == "illegal_memory_access"
    assert ran.keys() == program("run", "crash", "--json").json.keys()
    assert capsys.readouterr().out == ""


def test_paths_may_begin_at_the_users_home_and_a_time_may_be_a_date(program):
    os.environ["HOME"] = str(program.folder)
    (program.folder / "job.log").write_text(IMA)
    assert api.diagnose("~/job.log")["kind"] == "illegal_memory_access"
    assert api.states(as_of=date(2026, 1, 1))["as_of"].startswith("2026-01-0")
    (program.folder / "m.yaml").write_text("version: 1\nbirds: 2\n")
    with pytest.raises(api.InputError, match=r"birds|lanes"):
        api.run(matrix="~/m.yaml")


def test_triage_masks_the_secrets_of_the_matrix_that_it_is_given(program):
    os.environ["HOOK"] = "open-sesame"
    check = {"kind": "command", "lanes": ["cpu"], "command": ["true"]}
    matrix = {"version": 1, "lanes": {"cpu": {"vendor": "cpu"}}, "checks": {"it": check}}
    (program.folder / "m.yaml").write_text(json.dumps(matrix | {"ci": {"secrets": ["HOOK"]}}))
    (program.folder / "job.log").write_text("ValueError: refused open-sesame\n")
    assert "sesame" not in api.triage("job.log", matrix="m.yaml")["markdown"]


def test_hunts_answer_and_record_a_line_that_asks_the_same(program):
    repo = Repo(program.folder / "repo")
    commits = repo.line([PASSES, fails(), PASSES])

    found = api.bisect(["./check.sh"], repo=repo.folder, good=commits[0], bad="HEAD~1")
    cut = api.verify(["./check.sh"], repo="repo", before="HEAD~1", after="HEAD", max_runs=3)
    repeated = api.repro(["sh", "-c", "exit 1"], attempts=2, timeout=30)

    assert (found["verdict"], found["commit"]) == ("culprit", commits[1])
    assert (repeated["attempts"], repeated["failures"]) == (2, 2)
    _, command, *arguments = shlex.split(cut["resume"])
    resumed = program(command, "--json", *arguments).json
    assert (resumed["hunt"], resumed["runs"], resumed.keys()) == (cut["hunt"], 6, cut.keys())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"attempts": 0}, "attempts is 0; give 1 or more"),
        ({"on": "Slurm "}, 'give "local" or "slurm"'),
        ({"timeout": -1}, "give a time"),
    ],
)
def test_a_wrong_call_is_an_input_error(program, options, cause):
    with pytest.raises(api.InputError, match=cause):
        api.repro(["true"], **options)


@pytest.mark.parametrize("name", ["run", "repro", "bisect", "verify", "isolate", "compare"])
def test_each_option_of_a_command_is_a_parameter_of_its_function(name):
    command = typer.main.get_command(build_app()).commands[name]
    options = {max(p.opts, key=len) for p in command.params if p.opts[0].startswith("-")}
    parameters = inspect.signature(getattr(api, name)).parameters.values()
    named = {"--" + p.name.replace("_", "-") for p in parameters if p.kind is p.KEYWORD_ONLY}
    assert named == options - {"--json", "--junit"}


def test_a_call_is_written_with_its_words_quoted_and_its_secrets_masked():
    switched = IsolateCall("maths", switch=["A=1 --x", "--y"], ladder=False)
    assert switched.line() == "nightowl isolate --switch 'A=1 --x' --switch --y --no-ladder maths"
    secret = BisectCall(["serve", "--api-key", "sesame-1234"], good="a", bad="b")
    assert secret.line() == "nightowl bisect --good a --bad b -- serve --api-key '***'"
