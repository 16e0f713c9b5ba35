import pytest

from flaky_tracker.importers.buildkite import Selection, import_pipeline
from flaky_tracker.importers.buildkite_api import BuildkiteApi
from flaky_tracker.importers.executions import Labels
from flaky_tracker.importers.intake import Tally, open_intake
from flaky_tracker.store import open_store
from nightowl_base.errors import InfraError, InputError
from tests.support.imports import loopback_server
from tests.support.records import START

TOKEN = "bkua_0123456789abcdef"
CRASH = f"token {TOKEN}\nRuntimeError: CUDA error: an illegal memory access was encountered\n"


def job(id_, state="passed", exit_status=0, queue="gpu_1_queue", **more):
    fields = {"id": id_, "step_key": "evals", "state": state, "exit_status": exit_status}
    return fields | {"agent_query_rules": [f"queue={queue}"]} | more


def page(*jobs, number=1, following=None, **more):
    build = {"number": number, "commit": "abc1234", "branch": "main", "jobs": jobs}
    headers = {"Link": f'<{following}>; rel="next"'} if following else {}
    return 200, headers, [build | {"created_at": "2026-01-02T00:00:00.000Z"} | more]


@pytest.fixture
def server():
    with loopback_server() as server:
        yield server


@pytest.fixture
def fetch(importing, server, monkeypatch):
    monkeypatch.setenv("BUILDKITE_API_TOKEN", TOKEN)

    def fetch(**queue_lanes):
        api = BuildkiteApi("vllm/ci", TOKEN, server.url, progress=print, sleep=fetch.pauses.append)
        with open_store(importing.home) as store, open_intake(store, Tally()) as intake:
            import_pipeline(api, Selection(START, Labels(), queue_lanes), intake, print)
        return {attempt.id: attempt for attempt in importing.attempts()}

    fetch.pauses = []
    return fetch


def test_jobs_become_attempts(fetch, server):
    server.answers["/builds"] = [
        page(
            job("retried", "failed", 1),
            job("retry", agent={"name": "a-1", "hostname": "node-1"}),
            job("soft", "passed", 2, "amd_mi300_2", soft_failed=True),
            job("lost", "failed", -1, "a100_queue"),
            job("docker", "failed", 125, "mine"),
            job("slow", "timed_out", -1),
            job("unserved", "expired", None),
            job("shard", step_key=None, name=":python: Kernels", parallel_group_index=2),
            job("running", "running", None),
            job("cancelled", "canceled", -1),
            {"id": "wait", "type": "waiter"},
            pull_request={"id": "77"},
        )
    ]
    server.answers["/retried/log.txt"] = [(200, {}, CRASH)]
    found = fetch(mine="h100")
    assert {id_: (a.outcome, a.lane, a.kind) for id_, a in found.items()} == {
        "retried": ("failed", "l4", "illegal_memory_access"),
        "retry": ("passed", "l4", None),
        "soft": ("failed", "mi300", "unknown"),
        "lost": ("infra", "a100", "unknown"),
        "docker": ("infra", "h100", "unknown"),
        "slow": ("failed", "l4", "timeout"),
        "unserved": ("missing", "l4", None),
        "shard": ("passed", "l4", None),
    }
    assert (found["retry"].host, found["retry"].pull_request) == ("node-1", "77")
    assert (found["retry"].check, found["shard"].check) == ("evals", "Kernels[2]")
    assert "include_retried_jobs=true" in server.requests[0][0]


def test_an_outage_keeps_finished_builds_and_a_rerun_resumes(fetch, server, importing):
    first = page(job("a", "failed", 1), number=2, following=f"{server.url}/page2")
    server.answers = {"/builds": [first], "/log.txt": [(200, {}, CRASH)], "/page2": [(503, {}, "")]}
    with pytest.raises(InfraError, match="HTTP 503"):
        fetch()
    assert fetch.pauses == [1, 2, 4, 8, 16]
    assert [attempt.id for attempt in importing.attempts()] == ["a"]
    server.answers["/page2"] = [page(job("b"))]
    assert fetch().keys() == {"a", "b"}
    assert sum("log.txt" in path for path, _ in server.requests) == 1


def test_rate_limits_are_waited_out(fetch, server):
    spent = {"RateLimit-Remaining": "0", "RateLimit-Reset": "42"}
    _, link, builds = page(job("a"), following="/page2")
    server.answers["/builds"] = [
        (429, spent, ""),
        (200, link | spent | {"RateLimit-Reset": "7"}, builds),
    ]
    server.answers["/page2"] = [page(job("b"))]
    assert fetch().keys() == {"a", "b"}
    assert fetch.pauses == [43, 8]


def test_the_users_own_rate_limit_is_waited_out(fetch, server):
    limits = {"RateLimit-Remaining": "150", "RateLimit-Reset": "3"}
    limits |= {"RateLimit-User-Remaining": "0", "RateLimit-User-Reset": "42"}
    server.answers["/builds"] = [(429, limits, ""), page(job("a"))]
    assert (fetch().keys(), fetch.pauses) == ({"a"}, [43])


def test_a_lost_pod_is_infra_unless_its_log_shows_a_fault(fetch, server):
    statuses = {"evicted": -7, "silent": -10, "checkout": 128, "crashed": -7}
    jobs = (job(name, "failed", status, "l4-k8s") for name, status in statuses.items())
    server.answers = {"/builds": [page(*jobs)], "/crashed/log.txt": [(200, {}, CRASH)]}
    found = [(a.outcome, a.lane) for a in map(fetch().get, statuses)]
    assert found == [("infra", "l4")] * 3 + [("failed", "l4")]


@pytest.mark.parametrize(
    ("build", "branch"),
    [
        ({"env": {"TORCH_NIGHTLY": "1", "RUN_ALL": 1}}, "main+torch-nightly"),
        ({"message": "Full CI run torch nightly"}, "main+torch-nightly"),
        ({"env": {"NIGHTLY": "1"}, "message": "[CI] Fix the torch nightly image"}, "main"),
    ],
)
def test_an_experiment_on_main_stays_out_of_mains_history(fetch, server, build, branch):
    server.answers["/builds"] = [page(job("a"), **build)]
    assert fetch()["a"].branch == branch


def test_a_long_import_moves_its_window_and_asks_for_no_deep_page(fetch, server):
    def numbered(n, following):
        created = f"2026-01-02T00:{59 - n}:00.500Z"
        return [page(job(f"j{n}"), number=n, following=following, created_at=created)]

    server.answers = {f"/page{n}": numbered(n, f"/page{n + 1}") for n in range(2, 11)}
    server.answers["/page11"] = [(400, {}, "")]
    server.answers["/builds"] = numbered(1, "/page2") + numbered(11, None)

    assert len(fetch()) == 11
    assert "created_to=2026-01-02T00%3A49%3A01Z" in server.requests[-1][0]


def test_the_token_reaches_no_other_origin_and_no_file(fetch, server, importing):
    with loopback_server() as elsewhere:
        jobs = job("a", "failed", 1), job("b", "failed", 1)
        server.answers["/builds"] = [page(*jobs, following=f"{elsewhere.url}/page2")]
        server.answers["/a/log.txt"] = [(302, {"Location": f"{elsewhere.url}/log"}, "")]
        server.answers["/b/log.txt"] = [(200, {}, CRASH)]
        with pytest.raises(InfraError, match="token is not sent"):
            fetch()
        assert elsewhere.requests == []
    assert {header for _, header in server.requests} == {f"Bearer {TOKEN}"}
    without_log, with_log = importing.attempts()
    assert "without its log" in without_log.notes[0]
    assert importing.log(with_log).startswith("token ***")
    files = (path for path in importing.home.folder.rglob("*") if path.is_file())
    assert not any(TOKEN.encode() in path.read_bytes() for path in files)


def test_a_log_that_may_not_be_read_leaves_its_build_for_later(fetch, server, importing):
    server.answers = {"/builds": [page(job("a", "failed", 1))], "/log.txt": [(403, {}, "")]}
    with pytest.raises(InputError, match="read_build_logs"):
        fetch()
    assert importing.attempts() == []


def test_the_command(nightowl, server):
    server.answers["/builds"] = [page(job("a"), following="/page2")]
    server.answers["/page2"] = [(401, {}, "")]
    env = {"BUILDKITE_API_TOKEN": TOKEN, "NIGHTOWL_BUILDKITE_URL": server.url}
    result = nightowl("import", "--buildkite", "vllm/ci", "--branch", "main", "--json", env=env)
    assert (result.status, result.json["attempts_added"]) == (2, 1)
    assert "does not accept the token" in result.err
    assert server.requests[0][0].startswith("/v2/organizations/vllm/pipelines/ci/builds?")
    assert "branch=main" in server.requests[0][0]
