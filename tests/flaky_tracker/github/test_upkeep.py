import re
from datetime import timedelta

import pytest

from flaky_tracker.github import api
from flaky_tracker.home import Home
from flaky_tracker.records import now
from nightowl_base.errors import InfraError
from tests.support.github_issues import github_issues
from tests.support.histories import OOM, history
from tests.support.imports import loopback_server
from tests.support.records import record
from tests.support.reports import HOSTILE, nights

FLAKY = "..X....X.." * 3


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(api, "_SECONDS_BETWEEN_WRITES", 0)
    with github_issues() as found:
        yield found


@pytest.fixture
def home(nightowl):
    record(made := Home(nightowl.home), nights(FLAKY, ago=1))
    return made


@pytest.fixture
def file(quick, hub, home):
    def call(*more, status=0, env=None):
        done = quick("issues", "--github", "birds/owl", "--json", *more, env=hub.env | (env or {}))
        assert done.status == status, done.err
        return [step["action"] for step in done.json["issues"]]

    return call


def test_nothing_is_posted_unless_asked(quick, hub, file):
    drafted = quick("issues", env=hub.env).out
    assert re.findall("^### (.*)", drafted, re.MULTILINE) == [
        "Name of failing test",
        "Basic information",
        "🧪 Describe the failing test",
        "📝 History of failing test",
        "CC List.",
    ]
    assert drafted.startswith("Draft: [CI Failure]: maths on l4 - illegal memory access\n")
    assert "- [x] Flaky test\n- [ ] Can reproduce locally" in drafted
    assert (file("--dry-run"), file("--limit", 0), hub.writes) == (["create"], ["defer"], [])


@pytest.mark.parametrize("may_push", [True, False])
def test_an_issue_is_filed_updated_and_reopened_but_never_doubled(hub, home, file, may_push):
    hub.may_push = may_push
    assert (file(), file()) == (["create"], ["keep"])
    (issue,) = hub.issues
    for _ in range(120):
        hub.add(hub.issues, "owl", body=None)
    issue["body"] = f"Kim has it.\r\n{issue['body']}\r\ncc Sam"
    record(home, nights("."))
    assert file() == ["update"]
    assert re.fullmatch(r"Kim has it.*6 of 31.*cc Sam", issue["body"], re.DOTALL)
    issue |= {"state": "closed", "closed_at": f"{now() - timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}"}
    assert file() == ["keep"]
    record(home, nights("X"))
    assert (file("--dry-run"), issue["state"]) == (["reopen"], "closed")
    assert (file(), issue["state"], len(hub.issues)) == (["reopen"], "open", 121)


def test_a_post_that_was_not_confirmed_is_not_repeated(hub, home, file):
    record(home, nights(FLAKY, check="other", fault=OOM))
    hub.mishaps = [(403, {"Retry-After": "0"}, {}), None, (502, {}, {})]
    assert file(status=3) == ["create"]
    assert (file(), len(hub.issues)) == (["keep", "keep"], 2)


def test_githubs_pause_is_never_cut_short(hub, monkeypatch):
    for name, value in hub.env.items():
        monkeypatch.setenv(name, value)
    pauses, limited = [], (403, {}, {"message": "You have exceeded a secondary rate limit."})
    client = api.GitHubApi("birds/owl", pauses.append)
    hub.mishaps = [limited, limited, (429, {"Retry-After": "90"}, {})]
    client.write("POST", "issues", title="a")
    assert pauses == [60, 120, 90]
    hub.mishaps = [(429, {"Retry-After": "3000"}, {})]
    with pytest.raises(InfraError, match="3000 s"):
        client.write("POST", "issues", title="b")


def test_a_refusal_gives_githubs_reason(quick, hub, home):
    hub.mishaps = [(403, {}, {"message": "Repository was archived so is read-only."})]
    assert "was archived" in quick("issues", "--github", "birds/owl", env=hub.env).err


def test_other_accounts(hub, file):
    hub.login = "github-actions[bot]"
    assert file(status=2) == []
    assert file(env={"GITHUB_ACTIONS": "true"}) == ["create"]
    hub.login = "successor"
    assert (file(), len(hub.writes)) == (["keep"], 1)


def test_the_token_goes_to_the_configured_host_only(hub, file):
    with loopback_server() as elsewhere:
        hub.mishaps = [(307, {"Location": f"{elsewhere.url}/issues"}, {})]
        file(status=3)
        with loopback_server() as server:
            link = {"Link": f'<{elsewhere.url}/issues>; rel="next"'}
            server.answers = {"/user": [(200, {}, {"login": "a"})], "/issues": [(200, link, [])]}
            file(status=3, env={"GITHUB_API_URL": server.url})
    assert elsewhere.requests == []
    file(status=2, env={"GITHUB_TOKEN": "wrong"})


def test_one_comment_is_kept_up_to_date(quick, hub, home):
    def comment(run, marks, *more):
        record(home, history(marks, check=HOSTILE, pull_request="7", run_id=run))
        arguments = ("--run-id", run, "--comment", "birds/owl#7", "--json", *more)
        return quick("triage", *arguments, env=hub.env).json["comment"]["action"]

    foreign = hub.add(hub.comments, "author", body="<!-- nightowl triage -->\nMine.")
    assert (comment("a", "."), comment("b", "X", "--dry-run"), hub.writes) == ("keep", "create", [])
    assert (comment("c", "X"), comment("d", "X")) == ("create", "keep")
    body = hub.comments[1]["body"]
    assert not re.search(r"@here|(?<!\\)<img|(?<!\\)\]\(", body)
    assert comment("e", ".") == "update"
    assert [c["body"].split("\n")[1] for c in hub.comments] == ["Mine.", "### Nothing failed."]
    assert foreign is hub.comments[0]
