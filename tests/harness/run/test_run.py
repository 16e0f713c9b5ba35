import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from flaky_tracker.home import Home
from flaky_tracker.store import open_store
from tests.support.engines import (
    command_check,
    gsm8k_check,
    model_check,
    scripted_command,
    write_matrix,
)

TWO_LANES = {"cpu": {"vendor": "cpu"}, "l4": {"vendor": "nvidia", "device": "L4"}}
SECRET = "hf_averysecrettoken123"


def outcomes(result):
    return [(attempt["check"], attempt["outcome"]) for attempt in result.json["attempts"]]


def test_every_repeat_is_an_attempt_in_the_bundle_and_the_index(nightowl, tmp_path):
    write_matrix(tmp_path, {"smoke": command_check("open('ran', 'a').write('x')", repeat=3)})

    result = nightowl("run", "--json", "--commit", "abc123")

    assert (result.status, result.json["verdict"]) == (0, "passed")
    assert outcomes(result) == [("smoke", "passed")] * 3
    assert result.json["attempts"][0]["kind"] is None
    assert (tmp_path / "ci" / "ran").read_text() == "xxx"
    home = Home(nightowl.home)
    (bundle,) = home.bundles()
    ids = [attempt["id"] for attempt in result.json["attempts"]]
    assert [due.id for due in bundle.plan().due] == [a.id for a in bundle.attempts()] == ids
    with open_store(home) as store:
        assert [(a.id, a.commit) for a in store.attempts()] == [(i, "abc123") for i in ids]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 3])
def test_each_way_that_a_command_ends(nightowl, tmp_path, workers):
    checks = {
        "alarming": command_check("print('CUDA error: an illegal memory access was encountered')"),
        "fails": command_check("assert 1 == 2, 'sums are off'"),
        "crashes": command_check("import os; os.kill(os.getpid(), 11)"),
        "hangs": command_check("import time; time.sleep(60)", timeout_seconds=0.3),
        "unjudged": command_check("raise SystemExit(125)"),
        "disk": command_check("open('/dev/full', 'w', 1).write('x\\n')"),
        "absent": {"kind": "command", "command": ["no-such-program"]},
        "off": command_check("raise SystemExit(1)", skip="waits for a fix"),
    }
    write_matrix(tmp_path, checks)

    result = nightowl("run", "--json", "-j", workers, "--junit", "out/junit.xml")

    assert (result.status, result.json["verdict"]) == (1, "failed")
    assert {a["check"]: (a["outcome"], a["kind"]) for a in result.json["attempts"]} == {
        "alarming": ("passed", None),
        "fails": ("failed", "exception"),
        "crashes": ("failed", "segfault"),
        "hangs": ("failed", "timeout"),
        "unjudged": ("infra", "unknown"),
        "disk": ("infra", "disk_full"),
        "absent": ("infra", "unknown"),
        "off": ("skipped", None),
    }
    assert "fails: failed: AssertionError: sums are off" in result.err
    assert "\x1b" not in result.err
    suite = ElementTree.parse(tmp_path / "out" / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("8331")


@pytest.mark.parametrize(
    ("checks", "arguments"),
    [
        ({"a": command_check("", lanes=["l4"])}, []),
        ({"a": command_check("", lanes=["l4"])}, ["a"]),
        ({"a": command_check(""), "b": command_check("raise SystemExit(125)")}, []),
    ],
    ids=["none on this lane", "all skipped", "one could not run"],
)
def test_a_run_that_left_something_unchecked_is_not_green(nightowl, tmp_path, checks, arguments):
    write_matrix(tmp_path, checks, TWO_LANES)
    result = nightowl("run", "--json", *arguments)
    assert (result.status, result.json["verdict"]) == (3, "incomplete")


@pytest.mark.slow
def test_checks_that_ask_for_one_server_share_it(nightowl, tmp_path, journal):
    checks = {
        "maths": gsm8k_check(tmp_path),
        "between": command_check(""),
        "drift": model_check("logprobs", tmp_path, expected_nll=2),
        "twice": gsm8k_check(tmp_path, repeat=2),
    }
    write_matrix(tmp_path, checks)

    result = nightowl("run", "--json", "-j", 2)

    assert result.status == 0, result.err
    served = [a for a in result.json["attempts"] if a["engine"]]
    assert [(a["check"], a["engine"].get("fresh", True)) for a in served] == [
        ("maths", True),
        ("drift", False),
        ("twice", True),
        ("twice", True),
    ]
    assert len(journal.starts()) == 3
    assert served[1]["logs"]["engine_start"] == served[0]["logs"]["engine"]


def test_a_broken_engine_is_not_shared(nightowl, tmp_path, journal):
    fault = ["--fault", "http-500", "--fault-after", 5]
    few = {"num_questions": 3}
    checks = {
        "long": gsm8k_check(tmp_path, *fault),
        "few": gsm8k_check(tmp_path, *fault, config=few),
    }
    write_matrix(tmp_path, checks)

    assert outcomes(nightowl("run", "--json")) == [("long", "failed"), ("few", "passed")]
    assert len(journal.starts()) == 2


def test_a_users_vllm_is_used_as_it_is_and_recorded_without_its_secrets(
    nightowl, tmp_path, journal
):
    check = gsm8k_check(tmp_path)
    del check["engine"]
    program = tmp_path / "vllm"
    wrapped = shlex.join(scripted_command(tmp_path, "--say", f"logged in with {SECRET}"))
    program.write_text(f'#!/bin/sh\nexec {wrapped} "$@"\n')
    program.chmod(0o755)
    check["config"] |= {"server_args": "--api-key sesame-open-up", "env": {"VLLM_SWITCH": 0}}
    write_matrix(tmp_path, {"maths": check})

    result = nightowl("run", "--json", "--engine", "./vllm", env={"HF_TOKEN": SECRET})

    assert result.status == 0, result.err
    (attempt,) = result.json["attempts"]
    assert attempt["commit"] == "abc123def"
    assert attempt["engine"] == {
        "kind": "vllm",
        "version": "9.9.9.dev1+gabc123def",
        "source": "user",
        "start": "cold",
    }
    assert attempt["command"][1:5] == ["serve", "scripted", "--api-key", "***"]
    assert attempt["command"][-4:-2] == ["--host", "127.0.0.1"]
    assert attempt["environment"]["HF_TOKEN"] == "***"
    assert attempt["environment"]["VLLM_SWITCH"] == "0"
    assert (attempt["model"]["name"], attempt["dataset"]["name"]) == ("scripted", "gsm8k-local")
    assert (attempt["seed"], attempt["host"]) == (42, os.uname().nodename)
    assert {"startup", "check"} <= attempt["timings"].keys()
    assert journal.starts()[0]["environment"]["HF_TOKEN"] == SECRET
    stored = b"".join(path.read_bytes() for path in nightowl.home.rglob("*") if path.is_file())
    assert b"logged in with ***" in stored
    assert SECRET.encode() not in stored
    assert b"sesame" not in stored
    assert not (tmp_path / "cache" / "engines").exists()


def test_an_engine_that_cannot_be_installed_is_infra(nightowl, tmp_path):
    check = gsm8k_check(tmp_path)
    del check["engine"]
    write_matrix(tmp_path, {"maths": check, "smoke": command_check("")})

    result = nightowl("run", "--json")

    assert result.status == 3
    assert outcomes(result) == [("maths", "infra"), ("smoke", "passed")]
    assert result.json["attempts"][0]["kind"] == "download"


@pytest.mark.slow
def test_run_is_sealed_off_from_the_users_pytest(nightowl, tmp_path):
    sees_own_options = "import os; assert os.environ['PYTEST_ADDOPTS'] == '-k nothing'"
    untouched = "import os; assert not {'PYTEST_XDIST_WORKER', 'PYTHONSAFEPATH'} & set(os.environ)"
    write_matrix(tmp_path, {"a": command_check(sees_own_options), "b": command_check(untouched)})
    for folder in (tmp_path, tmp_path / "ci"):
        (folder / "conftest.py").write_text("raise SystemExit('the user\\'s conftest')")
        (folder / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    (tmp_path / "evals").mkdir()
    (tmp_path / "evals" / "__init__.py").write_text("raise SystemExit('another evals')")

    env = {"PYTEST_ADDOPTS": "-k nothing", "PYTEST_PLUGINS": "no_such_plugin"}
    result = nightowl("run", "--json", "-j", 2, env=env)

    assert outcomes(result) == [("a", "passed"), ("b", "passed")]


def own_pytest(nightowl, *arguments):
    command = [sys.executable, "-m", "pytest", *arguments]
    return subprocess.run(
        command, cwd=nightowl.folder, env=nightowl.env, capture_output=True, text=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_pytest_does_the_same_job(nightowl, tmp_path, journal, workers):
    checks = {
        "awq-one": gsm8k_check(tmp_path),
        "other": command_check("raise SystemExit(1)"),
        "awq-two": gsm8k_check(tmp_path),
    }
    write_matrix(tmp_path, checks)

    done = own_pytest(nightowl, "ci/matrix.yaml", "-k", "awq", *workers)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Passed on cpu: of 2 attempts, 2 passed." in done.stdout
    (bundle,) = Home(nightowl.home).bundles()
    assert [due.check for due in bundle.plan().due] == ["awq-one", "awq-two"]
    assert [attempt.outcome for attempt in bundle.attempts()] == ["passed"] * 2
    assert len(journal.starts()) == 1


@pytest.mark.slow
def test_pytest_is_not_green_when_everything_was_skipped(nightowl, tmp_path):
    write_matrix(tmp_path, {"off": command_check("", skip="waits for a fix")})
    assert own_pytest(nightowl, "ci/matrix.yaml").returncode == 3


def test_the_plugin_leaves_other_suites_alone(nightowl, tmp_path):
    write_matrix(tmp_path, {"fails": command_check("raise SystemExit(1)")})
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_light():\n"
        "    assert not {'pydantic', 'msgspec', 'harness.run'} & set(sys.modules)\n"
    )
    done = own_pytest(nightowl)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout
    assert not nightowl.home.exists()


@pytest.mark.slow
def test_a_reader_that_leaves_changes_nothing(nightowl, tmp_path):
    write_matrix(tmp_path, {"smoke": command_check("", repeat=3)})
    with nightowl.start("run", "--junit", "junit.xml") as process:
        process.stdout.close()
        process.stderr.close()
    assert process.returncode == 0
    assert ElementTree.parse(tmp_path / "junit.xml").find("testsuite").get("errors") == "0"
