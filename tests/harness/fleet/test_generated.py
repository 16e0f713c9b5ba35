import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness.fleet import files, scripts
from harness.fleet.build_plan import slug, step_key
from harness.matrix import load_matrix
from nightowl_base.errors import InputError
from tests.support.cli import REPOSITORY
from tests.support.engines import write_matrix
from tests.support.fleet import ODD_LANE, SOURCE, shell_check, write_program
from tests.support.stand_in_agent import interpolate

COMMITTED = REPOSITORY / "ci" / "pipelines"
HASH = "a1" * 20


def generated(path, service):
    return files.generate(load_matrix(path), service, Path("ci/pipelines"))


@pytest.fixture
def odd_matrix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lanes = {
        ODD_LANE: {"vendor": "nvidia", "ci": {"image": "vllm:{commit}", "shards": 2}},
        "cpu": {"vendor": "cpu"},
    }
    checks = {"a $check": shell_check("true", lanes=list(lanes), repeat=2)}
    return write_matrix(tmp_path / "a $folder's", checks, lanes, ci={"source": SOURCE})


def every_file(service, odd_matrix):
    for name, content in generated(odd_matrix, service).items():
        Path(name).write_text(content)
    return [*COMMITTED.glob(f"{service}-*"), *Path().glob(f"{service}-*")]


@pytest.mark.parametrize("service", ["buildkite", "github"])
def test_the_committed_files_are_not_stale(service, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    stale = files.stale(generated(None, service), COMMITTED)
    assert not stale, f"run `nightowl pipeline {service} --write`"


@pytest.mark.parametrize(
    ("service", "schema"), [("buildkite", "buildkite"), ("github", "github-workflows")]
)
def test_the_files_fit_the_services_schema(odd_matrix, service, schema):
    command = [Path(sys.executable).with_name("check-jsonschema"), f"--builtin-schema={schema}"]
    done = subprocess.run([*command, *every_file(service, odd_matrix)], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.real
def test_the_workflows_pass_actionlint(odd_matrix):
    program = shutil.which("actionlint", path=f"{REPOSITORY}/.tools/bin:{os.environ['PATH']}")
    if program is None:
        pytest.skip("needs actionlint, which .ci/install-tools fetches where there is micromamba")
    done = subprocess.run([program, *every_file("github", odd_matrix)], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize("service", ["buildkite", "github"])
def test_names_reach_the_program_as_text(odd_matrix, tmp_path, service):
    content = yaml.safe_load(generated(odd_matrix, service)[f"{service}-nightly.yml"])
    if service == "buildkite":
        steps = interpolate(content, {"NIGHTOWL_RESOLVED_COMMIT": HASH, "HOME": "/", "x": "y"})
        script = steps["steps"][1]["command"]
    else:
        steps = content["jobs"][step_key(ODD_LANE)]["steps"]
        script = "\n".join(step["run"] for step in steps if "run" in step)
        assert "${{" not in script
    tool = "nightowl-ci/tool/bin"
    installs = f'[ "$1" != pip ] || {{ mkdir -p {tool}; cp "$0" {tool}/nightowl; }}'
    write_program(tmp_path / "bin/uv", f'printf "%s\\n" "$@"; {installs}')
    variables = {"PATH": f"{tmp_path}/bin:/bin", "BUILDKITE_PARALLEL_JOB": "1", "SHARD": "1"}
    words = subprocess.check_output(["sh", "-ec", script], env=variables, text=True).splitlines()
    matrix = "--matrix=a $folder's/ci/matrix.yaml"
    assert words[-7:] == [SOURCE, "pipeline", "lane", "--lane", ODD_LANE, "--shard=1", matrix]


@given(st.text(min_size=1), st.text(min_size=1))
def test_lanes_get_keys_of_their_own(one, other):
    assert set(slug(one)) <= set("abcdefghijklmnopqrstuvwxyz0123456789_-")
    assert len({slug(name) for name in (one, other, one + "!")}) == len({one, other, one + "!"})


def test_buildkite_gives_each_lane_its_queue_and_image_and_retries_only_infra():
    content = yaml.safe_load((COMMITTED / "buildkite-nightly.yml").read_text())
    with pytest.raises(SystemExit, match=r"upload buildkite-start\.yml instead"):
        interpolate(content, {})
    plan, l4, a100, mi300, *_, report = interpolate(content, {"NIGHTOWL_RESOLVED_COMMIT": HASH})[
        "steps"
    ]
    queues = [step["agents"]["queue"] for step in (l4, a100, mi300)]
    assert queues == ["l4-k8s", "a100_queue", "amd_mi300_2"]
    for step, limits in ((a100, {"nvidia.com/gpu": 2}), (mi300, {"amd.com/gpu": 2})):
        for spec in ("podSpec", "podSpecPatch"):
            (pod,) = step["plugins"][0]["kubernetes"][spec]["containers"]
            assert (HASH in pod["image"], pod["resources"]) == (True, {"limits": limits})
    pod = l4["plugins"][0]["kubernetes"]
    assert "secretKeyRef" in pod["podSpecPatch"]["containers"][0]["env"][1]["valueFrom"]
    assert pod["podSpec"]["volumes"][1]["hostPath"]["path"] == "/fsx/hf_cache"
    lost = {-1, -7, -10, 125, 128, "agent_stop", "agent_refused", "stack_error"}
    for step, own in ((l4, 3), (report, 75)):
        rules = step["retry"]["automatic"]
        assert {rule.get("exit_status") or rule["signal_reason"] for rule in rules} == lost | {own}
    assert max(step["timeout_in_minutes"] for step in (l4, report)) <= 240
    assert report["depends_on"] == plan["key"]


def test_docker_lanes_get_no_secret_of_the_reports_and_no_queue_is_made_up(tmp_path):
    lanes = {"gpu": {"vendor": "nvidia", "ci": {"image": "vllm:{commit}"}}}
    keys = {"secrets": ["HF_TOKEN"], "report_secrets": ["HISTORY_KEY"]}
    path = write_matrix(tmp_path, {"a": shell_check("true", lanes=["gpu"])}, lanes, ci=keys)

    plan, lane, report = yaml.safe_load(generated(path, "buildkite")["buildkite-nightly.yml"])[
        "steps"
    ]
    jobs = yaml.safe_load(generated(path, "github")["github-hunt.yml"])["jobs"]

    assert plan["secrets"] == report["secrets"] == ["HISTORY_KEY"]
    assert "agents" not in plan
    assert lane["plugins"][0]["docker#v5.13.0"]["environment"] == ["HF_TOKEN"]
    for step in (lane, jobs[step_key("gpu")]):
        assert ("HF_TOKEN" in str(step), "HISTORY_KEY" in str(step)) == (True, False)
    assert "secrets.HISTORY_KEY" in str(jobs["report"])


def test_a_host_with_an_old_python_fetches_uv_and_installs_the_locked_versions(tmp_path):
    lock = "nightowl-ci/tool/share/nightowl/requirements.lock"
    write_program(tmp_path / "uv", 'echo "$1 $UV_CONSTRAINT" >> calls')
    fetches = 'echo "$7" >> calls; mkdir -p "$6/bin"; cp uv "$6/bin"'
    write_program(tmp_path / "bin/python3", f'[ "$1" = -m ] || exit 1; {fetches}')
    for tool in ("rm", "mkdir", "cp", "touch"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    script = scripts.install(load_matrix(write_matrix(tmp_path, {"a": shell_check("true")})))

    subprocess.run(["/bin/sh", "-ec", script], cwd=tmp_path, env={"PATH": "bin"}, check=True)

    uv, *calls = (tmp_path / "calls").read_text().splitlines()
    assert calls == ["venv ", "pip ", f"pip {lock}"]
    assert uv in (REPOSITORY / "requirements.lock").read_text().split()


def test_check_finds_a_stale_file_and_write_mends_it(quick, tmp_path):
    write_matrix(tmp_path, {"one": shell_check("true")})
    assert quick("pipeline", "github", "--write").status == 0
    assert quick("pipeline", "github", "--check").status == 0
    write_matrix(tmp_path, {"one": shell_check("true")}, ci={"schedule": "0 4 * * *"})
    found = quick("pipeline", "github", "--check", "--json")
    assert (found.status, found.json) == (1, {"stale": ["ci/pipelines/github-nightly.yml"]})
    printed = quick("pipeline", "github")
    assert yaml.safe_load(printed.out)["on"]["schedule"] == [{"cron": "0 4 * * *"}]
    assert "ci.source is not set" in printed.err


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"queue": "gpu $QUEUE"}, "should look like gpu_1_queue"),
        ({"image": "vllm:${{ inputs.x }}"}, "should look like registry/vllm"),
        ({"wheel": True, "python": "python3"}, "not both"),
        ({"volumes": ["/a:/b"]}, 'needs an "image"'),
        ({"shard": 2}, 'did you mean "shards"'),
    ],
)
def test_a_bad_key_is_refused_with_its_line(tmp_path, keys, cause):
    lanes = {"cpu": {"vendor": "cpu", "ci": keys}}
    with pytest.raises(InputError, match=rf"matrix.yaml:\d+: .*{cause}"):
        load_matrix(write_matrix(tmp_path, {"one": shell_check("true")}, lanes))
