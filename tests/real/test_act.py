"""The generated GitHub workflows under a real runner, and their install from a real index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.fleet import scripts
from harness.matrix import load_matrix
from tests.support.cli import REPOSITORY
from tests.support.engines import write_matrix
from tests.support.fleet import shell_check

pytestmark = pytest.mark.full
ONLY_LOOPBACK = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
LANE = "nightowl-lane-cpu"


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    act = shutil.which("act", path=f"{REPOSITORY}/.tools/bin:{os.environ['PATH']}")
    if act is None:
        pytest.skip("needs act, which .ci/install-tools fetches where there is micromamba")
    tried = subprocess.run([*ONLY_LOOPBACK, "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"act is only run in a network namespace of its own: {tried.stderr.strip()}")
    folder = tmp_path_factory.mktemp("act")
    driver = [sys.executable, "-m", "tests.support.act", act, folder]
    subprocess.run([*ONLY_LOOPBACK, *driver], cwd=REPOSITORY, check=True)
    return json.loads((folder / "seen.json").read_text())


def outcomes(seen, run_id):
    return sorted((check, outcome) for _, run, check, outcome in seen["history"] if run == run_id)


def test_a_night_passes_after_a_retry_and_posts_its_digest(seen):
    night = seen["first"]
    assert night["jobs"] == {"plan": "success", LANE: "success", "report": "success"}, night["log"]
    assert outcomes(seen, "github-1-1") == [
        ("downloads", "infra"),
        ("downloads", "passed"),
        ("steady", "passed"),
    ]
    assert ["The night passed" in text for text in night["chat"]] == [True]


def test_a_failing_download_keeps_the_history_and_tells_the_chat(seen):
    night = seen["second"]
    assert night["jobs"] == {"plan": "success", LANE: "success", "report": "failure"}, night["log"]
    assert outcomes(seen, "github-2-1") == [("downloads", "missing"), ("steady", "missing")]
    assert "download of them failed" in night["chat"][-1]


def test_a_night_whose_plan_dies_tells_the_chat(seen):
    night = seen["dead"]
    assert night["jobs"] == {"plan": "failure", "alarm": "success"}, night["log"]
    assert ["without a report" in text for text in night["chat"]] == [True]


def test_a_hunt_joins_the_history(seen):
    hunt = seen["hunt"]
    assert hunt["jobs"] == {"plan": "success", LANE: "success", "report": "success"}, hunt["log"]
    assert [outcome for why, *_, outcome in seen["history"] if why == "repro"] == ["passed"] * 3


def test_a_step_installs_the_locked_versions(tmp_path):
    matrix = write_matrix(tmp_path, {"a": shell_check("true")}, ci={"source": str(REPOSITORY)})
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    variables |= {"UV_DEFAULT_INDEX": url} if (url := os.environ.get("PIP_INDEX_URL")) else {}
    script = f"{scripts.install(load_matrix(matrix))}uv pip freeze --python nightowl-ci/tool"

    frozen = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | variables, text=True
    )

    lock = (REPOSITORY / "requirements.lock").read_text()
    assert (tmp_path / "nightowl-ci/tool/share/nightowl/requirements.lock").read_text() == lock
    pins = {line for line in frozen.splitlines() if "==" in line}
    assert len(pins) > 20
    assert pins <= set(lock.split())
