import pytest

from tests.support.repos import IMA, PASSES, fails


def verify(hunt, repo, before, after, *options):
    ends = ("--repo", repo.folder, "--before", before, "--after", after)
    return hunt("verify", *ends, *options, "--json", "--", "./check.sh")


@pytest.mark.slow
def test_tells_a_lucky_fix_from_a_real_one(hunt, repo, runs):
    crash = fails(10, then="kill -ABRT $$")
    broken, lucky, mended = repo.line([crash, f"{crash}  # tidied", PASSES])
    before = repo.snapshot()
    assert hunt("repro", "-n", 1, "--", "true", cwd=repo.folder).status == 0

    result = verify(hunt, repo, broken, lucky)
    assert (result.status, result.json["verdict"]) == (1, "not_fixed")
    assert runs()[1] == lucky  # and it passed there at first

    spent = len(runs())
    result = verify(hunt, repo, lucky, mended)
    assert (result.status, result.json["verdict"]) == (0, "fixed")
    assert (result.json["before"]["failures"], result.json["after"]["failures"]) == (4, 0)
    assert result.json["after"]["attempts"] == runs().count(mended)
    assert 0 < result.json["residual_rate"] < 0.1
    assert set(runs()[spent : spent + 2]) == {lucky, mended}
    assert repo.snapshot() == before


RANDOM_WORDS = "ValueError: shard $(printf %s $n | tr 0-9 k-t) is lost"
BUSY_PORT = "OSError: [Errno 98] Address already in use"
SCENARIOS = {
    "a certain fault, mended": (fails(), PASSES, "fixed", "cannot be ruled out"),
    "a rarer fault": (fails(), fails(30), "not_fixed", "the same fault shows"),
    "a commoner fault": ("((n < 6))", "exit 1", "not_fixed", "the same fault shows"),
    "no fault before": (PASSES, PASSES, "inconclusive", "never showed"),
    "a fault only after": (PASSES, fails(), "inconclusive", "never showed"),
    "silent, mended": ("exit 1", PASSES, "fixed", ""),
    "silent, still there": ("exit 1", "exit 1", "not_fixed", ""),
    "other words each run": (*[fails(100, RANDOM_WORDS)] * 2, "not_fixed", "wording varies"),
    "other words each run, mended": (fails(100, RANDOM_WORDS), PASSES, "fixed", ""),
    "reworded and rarer": (
        fails(100, "ValueError: bad shard"),
        fails(30, "ValueError: the shard is bad"),
        "inconclusive",
        "may be the same fault",
    ),
    "hushed and rarer": (fails(), "((n % 4))", "inconclusive", "may be the same fault"),
    "always broken otherwise": (fails(), fails(100, "KeyError: x"), "inconclusive", "another way"),
    "mended beside another fault": (fails(), fails(30, "KeyError: x"), "fixed", "in another way"),
    "cannot be judged after": (fails(), "exit 125", "inconclusive", "could not be judged"),
    "infra after": (fails(), fails(40, BUSY_PORT), "inconclusive", "left out could change"),
    "infra once": (fails(), "((n != 3)) || exit 125", "fixed", "Left out, as not judged: 1 "),
    "fails more in another way": (
        fails(50),
        fails(80, "", "kill -SEGV $$"),
        "inconclusive",
        "another way",
    ),
    "the test is skipped": (
        'echo "1 failed, 2 passed in 0.1s"; exit 1',
        'echo "2 passed, 1 skipped in 0.1s"',
        "inconclusive",
        "may no longer run",
    ),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(hunt, repo, name):
    *bodies, verdict, words = SCENARIOS[name]
    result = verify(hunt, repo, *repo.line(bodies), "--max-runs", 50)
    assert result.json["verdict"] == verdict
    assert result.status == {"fixed": 0, "not_fixed": 1, "inconclusive": 4}[verdict]
    assert words in " ".join([result.json["summary"], *result.json["notes"]])


def test_chases_the_recorded_failure_and_not_the_loudest(hunt, repo):
    noise = '((n % 5 == 1)) || { echo "KeyError: x"; exit 1; }'
    (before,) = repo.line([f"{noise}; {fails()}"])
    hunt("repro", "-n", 1, "--", "./check.sh", cwd=repo.folder)
    (after,) = repo.line([noise])

    result = verify(hunt, repo, before, after)

    assert (result.json["verdict"], result.json["title"]) == ("fixed", "illegal memory access")
    assert "the recorded failure" in result.json["notes"][0]


def test_an_infra_kind_can_be_chased(hunt, repo):
    ends = repo.line([fails(100, BUSY_PORT), PASSES])
    found = verify(hunt, repo, *ends, "--signature", "port_in_use").json
    assert (found["verdict"], found["before"]["failures"]) == ("fixed", 4)


def test_a_spent_budget_can_be_raised(hunt, repo, runs):
    ends, build = repo.line([fails(100, IMA), PASSES]), ("--build", "true --build . -- -j8")
    result = verify(hunt, repo, *ends, "--max-runs", 5, *build)
    assert (result.status, len(runs())) == (4, 5)
    assert "--build 'true --build . -- -j8' " in result.json["resume"]
    assert result.json["resume"].endswith(" --max-runs 10 -- ./check.sh")

    result = verify(hunt, repo, *ends, "--max-runs", 50, *build)
    assert (result.json["verdict"], result.json["runs"]) == ("fixed", len(runs()))


def test_wrong_commits_spend_no_run(hunt, repo, runs):
    first, second = repo.line([fails(), PASSES])
    assert "swapped" in verify(hunt, repo, second, first).err
    assert "the same commit" in verify(hunt, repo, first, first).err
    result = verify(hunt, repo, first, second, "--build", f"test $NIGHTOWL_COMMIT = {first}")
    assert (result.status, runs()) == (4, [])
    assert "exited with status 1" in result.json["summary"]
