"""Checkouts, the user's own build, and the cache."""

import os

import pytest

from harness.hunt.core.repository import Repository
from tests.support.cli import finish
from tests.support.repos import PASSES, Repo, fails


def verify(repo, ends, build, *options):
    where = ("--repo", repo.folder, "--before", ends[0], "--after", ends[1], "--max-runs", 2)
    return ("verify", *where, "--build", build, *options, "--json", "--", "./check.sh")


def counting(folder, then="true"):
    """A build command, and a function that gives the commits it has built."""
    log = folder / "built"
    return f"echo $NIGHTOWL_COMMIT >> {log}; {then}", lambda: log.read_text().split()


def cached(folder):
    return [path for path in (folder / "cache" / "builds").iterdir() if path.is_dir()]


@pytest.mark.slow
def test_concurrent_hunts_build_each_commit_once_for_each_recipe(nightowl, hunt, repo, tmp_path):
    ends = repo.line(['echo "$VLLM_CACHE_ROOT" >> ../../../roots; test -e product'] * 2)
    build, built = counting(tmp_path, "sleep 0.3; touch product")

    results = [finish(p) for p in [nightowl.start(*verify(repo, ends, build)) for _ in range(2)]]

    assert sorted(built()) == sorted(ends)
    assert sum(result.json["builds"] for result in results) == 2
    assert [result.json["faults"] for result in results] == [[], []]
    hunt(*verify(repo, ends, build, "--max-runs", 20, "--fresh"))
    assert len(built()) == 2
    assert len(set((tmp_path / "cache" / "roots").read_text().split())) == 2
    hunt(*verify(repo, ends, f"{build} # with other flags"))
    assert len(built()) == 4


def test_commits_that_do_not_build_give_a_range_and_are_remembered(hunt, repo, tmp_path):
    commits = repo.line([PASSES, PASSES, f"{PASSES} # broken", f"{fails()} # broken", fails()])
    build, built = counting(tmp_path, "! grep -q broken check.sh")
    call = ("bisect", "--good", commits[0], "--bad", commits[-1], "--build", build, "--json")

    result = hunt(*call, "--", "./check.sh", cwd=repo.folder)

    assert (result.status, result.json["verdict"]) == (0, "range")
    assert result.json["range"] == [commits[2], commits[4]]
    assert "--fresh builds it again" in hunt(*call, "--", "./check.sh", cwd=repo.folder).err
    assert built().count(commits[2]) == 1
    hunt(*call, "--fresh", "--", "./check.sh", cwd=repo.folder)
    assert built().count(commits[2]) == 2


def test_a_build_that_the_surroundings_broke_is_not_remembered(hunt, repo, tmp_path, runs):
    ends = repo.line([fails(), PASSES])
    for trouble in ("echo 'OSError: [Errno 28] No space left on device'; exit 1", "kill -9 $$"):
        result = hunt(*verify(repo, ends, 'eval "$TROUBLE"'), env={"TROUBLE": trouble})
        assert (result.status, runs()) == (3, [])
    assert hunt(*verify(repo, ends, 'eval "$TROUBLE"')).json["before"]["failures"] == 1


def test_the_cache_drops_the_least_recently_used_but_nothing_in_use(hunt, repo, tmp_path):
    commits = repo.line([fails(), PASSES, PASSES, PASSES])
    build, built = counting(tmp_path, "head -c 1000000 /dev/urandom > product")

    hunt(*verify(repo, commits[:2], build), env={"NIGHTOWL_BUILD_CACHE_GIB": "0"})
    assert (len(built()), cached(tmp_path)) == (2, [])

    for ends in (commits[:2], commits[2:]):
        hunt(*verify(repo, ends, build), env={"NIGHTOWL_BUILD_CACHE_GIB": "0.0025"})
    assert {path.name[:16] for path in cached(tmp_path)} == {c[:16] for c in commits[2:]}


def test_a_hunt_without_a_build_leaves_no_checkout(hunt, repo, tmp_path, runs):
    hunt(*verify(repo, repo.line([fails(), PASSES]), ""))
    assert (len(runs()), cached(tmp_path)) == (2, [])


def test_pythonpath_into_the_working_tree_leads_into_the_checkout(hunt, repo):
    show = 'exit $(cat "$PYTHONPATH/status")'
    repo.line([show])
    ends = [repo.commit(status, {"src/status": status}) for status in "10"]
    result = hunt(*verify(repo, ends, ""), env={"PYTHONPATH": str(repo.folder / "src")})
    assert (result.json["before"]["failures"], result.json["after"]["failures"]) == (1, 0)


def test_a_checkout_has_tags_and_submodules_and_runs_no_hook(repo, tmp_path, monkeypatch):
    inner = Repo(repo.folder / "inner")
    inner.commit("old", {"file": "old"})
    commit = repo.commit("first", {".gitmodules": '[submodule "inner"]\npath = inner\nurl = x\n'})
    repo.git("tag", "--annotate", "-m", "release", "v1")
    inner.commit("new", {"file": "new"})
    hooks = Repo(tmp_path / "hooks")
    hooks.commit("hook", {"post-checkout": f"#!/bin/sh\ntouch {tmp_path}/hooked\n"})
    (tmp_path / "gitconfig").write_text(f"[core]\nhooksPath = {hooks.folder}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.fspath(tmp_path / "gitconfig"))

    Repository.at(repo.folder).check_out(commit, tmp_path / "out")

    assert (tmp_path / "out" / "inner" / "file").read_text() == "old"
    assert Repo(tmp_path / "out").git("describe") == "v1"
    assert not (tmp_path / "hooked").exists()


def test_a_partial_clone_is_filled_in_the_checkout_only(repo, tmp_path):
    old = repo.commit("old", {"file": "old"})
    repo.commit("new", {"file": "new"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", "--filter=blob:none", repo.folder.as_uri(), tmp_path / "partial")
    partial = Repo(tmp_path / "partial")
    before = partial.snapshot()

    Repository.at(partial.folder).check_out(old, tmp_path / "out")

    assert (tmp_path / "out" / "file").read_text() == "old"
    assert partial.snapshot() == before
