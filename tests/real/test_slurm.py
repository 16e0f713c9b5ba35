"""Two lanes through a real two-node Slurm and a real PostgreSQL, with things going wrong."""

import signal
import time
from collections import Counter

import psycopg
import pytest

from flaky_tracker.home import Home
from flaky_tracker.index import schema
from flaky_tracker.index.packing import MISSING
from tests.support.cli import finish
from tests.support.engines import gsm8k_check, wait_until, write_matrix
from tests.support.postgres import PASSWORD
from tests.support.repos import PASSES, Repo, fails
from tests.support.slurm import FEATURES, running_slurm

LANES = {
    feature: {"vendor": "cpu", "slurm": {"partition": "night", "features": [feature]}}
    for feature in FEATURES.values()
}


@pytest.fixture(scope="module")
def cluster():
    with running_slurm() as slurm:
        yield slurm


@pytest.fixture
def submit(nightowl, cluster):
    """The program on the cluster's submitting host, with a home that Slurm must not expand."""
    nightowl.env |= cluster.environment | {"NIGHTOWL_HOME": str(nightowl.folder / "a %j home")}
    nightowl.env["RUNS"] = str(nightowl.folder / "runs")
    yield nightowl
    (nightowl.folder / "ci" / "go").parent.mkdir(exist_ok=True)
    (nightowl.folder / "ci" / "go").touch()
    wait_until(lambda: not cluster.jobs())


def shell(script, **keys):
    return {"kind": "command", "command": ["sh", "-c", script], "lanes": list(LANES), **keys}


def held(on_signal="", **keys):
    """A check that notes its job, and passes once the file `go` is there."""
    note = 'echo $SLURM_JOB_ID >> "began-$SLURMD_NODENAME"'
    return shell(f"{on_signal}\n{note}; until [ -e go ]; do sleep 0.1; done", **keys)


def begun(program, node="*"):
    return [job for f in program.folder.glob(f"ci/began-{node}") for job in f.read_text().split()]


def recorded(program):
    return [attempt for bundle in Home(program.home).bundles() for attempt in bundle.attempts()]


def outcomes(result):
    return Counter((a["check"], a["lane"], a["outcome"]) for a in result.json["attempts"])


def assert_each_once(program, result, url):
    """In the bundles and in the shared index alike."""
    ids = sorted(attempt["id"] for attempt in result.json["attempts"])
    assert sorted(attempt.id for attempt in recorded(program)) == ids
    with psycopg.connect(url) as connection:
        query = f"SELECT id FROM {schema.attempts.name} WHERE outcome != {MISSING}"
        rows = connection.execute(query).fetchall()
    assert sorted(row[0] for row in rows) == ids


def start_two_lanes(submit, url):
    """Returns once `quick` has finished on both lanes, and `held` runs on both."""
    submit.env["NIGHTOWL_DATABASE_URL"] = url
    checks = {"quick": shell('echo "$NIGHTOWL_DATABASE_URL"', repeat=2), "held": held()}
    write_matrix(submit.folder, checks, LANES)
    process = submit.start("run", "--on", "slurm", "--json")
    wait_until(lambda: len(begun(submit)) == 2 and len(submit_bundle(submit).attempts()) == 4, 60)
    return process


def submit_bundle(program):
    return min(Home(program.home).bundles(), key=lambda bundle: len(bundle.folder.name))


@pytest.mark.real
def test_two_lanes_with_a_node_killed_midway(submit, cluster, postgres):
    url = postgres.new_database()
    process = start_two_lanes(submit, url)

    cluster.kill_node("owl2")
    (submit.folder / "ci" / "go").touch()
    cluster.write_off("owl2")
    result = finish(process)
    cluster.revive("owl2")

    assert (result.status, result.json["verdict"]) == (3, "incomplete"), result.err
    assert outcomes(result) == {
        ("quick", "barn", "passed"): 2,
        ("quick", "tawny", "passed"): 2,
        ("held", "barn", "passed"): 1,
        ("held", "tawny", "infra"): 1,
    }
    lost = result.json["attempts"][-1]
    assert (lost["host"], "lost its node" in lost["message"]) == ("owl2", True), lost["message"]
    assert_each_once(submit, result, url)


@pytest.mark.real
def test_two_lanes_with_the_database_stopped_midway(submit, postgres):
    url = postgres.new_database()
    process = start_two_lanes(submit, url)
    assert submit("status").status == 0  # which indexes the first four
    files = [path.read_bytes() for path in submit.home.rglob("*") if path.is_file()]

    postgres.stop()
    try:
        (submit.folder / "ci" / "go").touch()
        result = finish(process)
    finally:
        postgres.start()

    assert (result.status, len(result.json["attempts"])) == (0, 6), result.err
    assert "the shared index at 127.0.0.1" in result.err
    assert {a["host"] for a in result.json["attempts"] if a["lane"] == "barn"} == {"owl1"}
    assert sum(row["attempts"] for row in submit("status", "--json").json["rows"]) == 6
    assert_each_once(submit, result, url)
    files += [path.read_bytes() for path in submit.home.rglob("*") if path.is_file()]
    assert PASSWORD.encode() not in b"".join([*files, (result.out + result.err).encode()])


@pytest.mark.real
def test_slurms_signal_is_neither_a_pass_nor_a_failure(submit, cluster, journal):
    checks = {
        "obliging": held("trap 'exit 0' TERM", lanes=["barn"]),
        "dying": held(lanes=["barn"]),
        "served": gsm8k_check(submit.folder, "--fault", "hang", lanes=["tawny"]),
    }
    write_matrix(submit.folder, checks, LANES)
    process = submit.start("run", "--on", "slurm", "--json")
    wait_until(lambda: len(begun(submit)) == 2 and journal.requests(), 60)

    cluster.call("scancel", *cluster.jobs())
    result = finish(process)

    assert result.status == 3, result.err
    for attempt in result.json["attempts"]:
        assert attempt["outcome"] == "infra"
        assert attempt["message"].startswith("not finished: Slurm job ")
        assert attempt["message"].endswith("was cancelled")
    assert "engine" in result.json["attempts"][-1]["logs"]


@pytest.mark.real
def test_ctrl_c_cancels_its_own_jobs_and_no_others(submit, cluster):
    write_matrix(submit.folder, {"held": held(lanes=["barn"], repeat=3)}, LANES)
    options = ("--parsable", "--job-name=nightowl", "--output=/dev/null", "-C", "tawny")
    other = cluster.call("sbatch", *options, "--wrap=sleep 100")
    process = submit.start("run", "--on", "slurm", "--json", env={"SCANCEL_INTERACTIVE": "true"})
    wait_until(lambda: len(begun(submit)) == 2, 60)

    process.send_signal(signal.SIGINT)
    result = finish(process)

    assert (result.status, outcomes(result)) == (130, {("held", "barn", "missing"): 3})
    assert cluster.jobs() == [other]
    cluster.call("scancel", other)


@pytest.mark.real
@pytest.mark.parametrize("call", [("run",), ("repro", "-n", "3", "held")], ids=["run", "repro"])
def test_a_second_call_picks_up_the_jobs_of_a_killed_submitter(submit, call):
    write_matrix(submit.folder, {"held": held(lanes=["barn"], repeat=3)}, LANES)
    first = submit.start(*call, "--on", "slurm")
    wait_until(lambda: len(begun(submit)) == 2, 60)
    first.kill()
    first.communicate()

    second = submit.start(*call, "--on", "slurm")
    assert b"Picking up" in second.stderr.readline()
    (submit.folder / "ci" / "go").touch()
    result = finish(second)

    assert result.status == 0, result.err
    assert len(begun(submit)) == 3
    assert [attempt.outcome for attempt in recorded(submit)] == ["passed"] * 3
    assert len(Home(submit.home).bundles()) == 1


@pytest.mark.real
def test_a_requeued_job_does_not_run_its_attempt_again(submit, cluster):
    lanes = {"barn": {"vendor": "cpu", "slurm": {"options": ["--requeue"]}}}
    write_matrix(submit.folder, {"held": held(lanes=["barn"])}, lanes)
    process = submit.start("run", "--on", "slurm", "--json")
    wait_until(lambda: begun(submit), 60)

    (job,) = cluster.jobs()
    cluster.call("scontrol", "requeue", job)
    wait_until(lambda: cluster.jobs("--states=PENDING"))
    (submit.folder / "ci" / "go").touch()
    time.sleep(2)  # Slurm refuses a launch in the second in which it revoked the job's credential
    cluster.call("scontrol", "update", f"JobId={job}", "StartTime=now")
    result = finish(process)

    (attempt,) = result.json["attempts"]
    assert (attempt["outcome"], len(begun(submit))) == ("infra", 1)
    assert attempt["message"].endswith("was requeued")


@pytest.mark.real
def test_bisect_and_compare_fan_out(submit):
    repo = Repo(submit.folder / "repo")
    commits = repo.line([PASSES, PASSES, fails(), fails()])
    write_matrix(repo.folder, {"check": shell("../check.sh")}, LANES)
    ends = ("--good", commits[0], "--bad", commits[-1])

    bisected = submit(
        "bisect", *ends, "--on", "slurm", "-j", "4", "--json", "--", "./check.sh",
        cwd=repo.folder, env={"NIGHTOWL_LANE": "barn"},
    )  # fmt: skip
    ends = ("--before", commits[1], "--after", commits[2], "--rounds", "2")
    compared = submit("compare", *ends, "--on", "slurm", "--json", cwd=repo.folder)

    assert (bisected.json["verdict"], bisected.json["commit"]) == ("culprit", commits[2])
    assert (compared.status, compared.json["verdict"]) == (1, "worse"), compared.err
    assert {row["lane"] for row in compared.json["rows"] if row["verdict"] == "worse"} == {*LANES}


@pytest.mark.real
def test_an_unknown_feature_is_named_before_anything_is_submitted(submit):
    lanes = {"cpu": {"vendor": "cpu", "slurm": {"features": "bran"}}}
    write_matrix(submit.folder, {"quick": shell("true", lanes=["cpu"])}, lanes)

    result = submit("run", "--on", "slurm")

    assert result.status == 2
    assert (
        'feature "bran", which no node of partition "night" has; did you mean "barn"' in result.err
    )
    assert not submit.home.exists()


@pytest.mark.full
def test_a_real_vllm_check_through_slurm(real, cluster, engine_python):
    check = {"kind": "load", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "lanes": ["barn"]}
    check["server_args"] = "--enforce-eager --dtype bfloat16 --max-model-len 256"
    write_matrix(real.folder, {"load": check}, LANES)

    arguments = ("--on", "slurm", "--lane", "barn", "--json")
    result = real("run", *arguments, env=cluster.environment, timeout=900)

    (attempt,) = result.json["attempts"]
    assert (result.status, attempt["outcome"], attempt["host"]) == (0, "passed", "owl1"), result.err
    assert attempt["engine"]["kind"] == "vllm"
    assert "starting the engine" in result.err
