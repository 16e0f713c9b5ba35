"""A hunt runs each commit's own code, and resumes only on the same footing."""

import json
import os
import subprocess
import sysconfig
import venv

import pytest

from flaky_tracker.home import Home
from flaky_tracker.hunts import load_hunts
from harness import in_engine
from harness.hunt.builds.installs import Installs
from harness.hunt.builds.tree_paths import TreePaths
from harness.hunt.core.repository import Repository
from harness.hunt.dropped_tests import totals_in
from tests.support.engines import write_matrix
from tests.support.repos import PASSES, fails


@pytest.fixture
def site(tmp_path):
    """The site-packages of the environment `tmp_path/env`."""
    venv.create(tmp_path / "env", symlinks=True)
    return tmp_path / f"env/lib/python{sysconfig.get_python_version()}/site-packages"


def verify(hunt, repo, ends, *command, options=(), **how):
    asked = ("--before", ends[0], "--after", ends[1], "--json", *options)
    return hunt("verify", *asked, "--", *command, cwd=repo.folder, **how)


def test_an_editable_install_imports_each_commit(hunt, repo, site, tmp_path):
    ends = [repo.commit("c", {"src/pkg/__init__.py": f"ok = {ok}"}) for ok in (False, True)]
    repo.git("checkout", "--quiet", ends[0])
    (site / "__editable__.pkg-0.1.pth").write_text(f"{repo.folder}/src\n")
    python, check = tmp_path / "env/bin/python", "import pkg; assert pkg.ok"

    assert verify(hunt, repo, ends, python, "-c", check).json["verdict"] == "fixed"
    isolated = verify(hunt, repo, ends, python, "-I", "-c", check)
    assert (isolated.status, "editable install" in isolated.err) == (2, True)


FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "pkg":
            return importlib.util.spec_from_file_location(name, {init!r})
sys.meta_path.append(Finder)
"""


def test_an_import_hook_is_redirected_and_lends_only_generated_files(repo, site, tmp_path):
    files = {"pkg/__init__.py": "who = 'tree'", "pkg/later.py": "", ".gitignore": "_version.py"}
    repo.commit("c", files | {"pkg/_version.py": ""})
    checkout = tmp_path / "builds/one/tree"
    (checkout / "pkg").mkdir(parents=True)
    (checkout / "pkg/__init__.py").write_text("who = 'commit'")
    (site / "finder.py").write_text(FINDER.format(init=str(repo.folder / "pkg/__init__.py")))
    (site / "finder.pth").write_text("import finder\n")
    env = {"PYTHONPATH": in_engine.FOLDER / "redirect", "NIGHTOWL_WORKING_TREE": repo.folder}
    code = "import pkg._version; print(pkg.who); import pkg.later"

    done = subprocess.run(
        [tmp_path / "env/bin/python", "-c", code],
        env=os.environ | env | {"NIGHTOWL_ENGINE_CHECKOUT": checkout},
        capture_output=True,
        text=True,
    )

    assert done.stdout == "commit\n"
    assert "No module named 'pkg.later'" in done.stderr


@pytest.mark.parametrize(
    ("text", "installed", "refusal"),
    [
        ("PYTHONPATH=tests python x.py", "editable", "PYTHONPATH=tests"),
        ("PYTHONPATH=$PWD/src python x.py", "editable", None),
        ("PYTHONPATH=tests:$PYTHONPATH python x.py", "editable", None),
        ("python x.py", "repo", "a copy of the working tree"),
        ("python x.py", "builds/other/tree", "the one built last"),
        ("python -I x.py", "elsewhere", None),
    ],
)
def test_an_install_that_cannot_be_redirected(repo, site, tmp_path, text, installed, refusal):
    repo.commit("c", {"src/pkg.py": ""})
    if installed == "editable":
        (site / "pkg.pth").write_text(f"{repo.folder}/src")
    else:
        (site / "pkg-1.dist-info").mkdir()
        origin = {"url": (tmp_path / installed).as_uri(), "dir_info": {}}
        (site / "pkg-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    places = Repository.at(repo.folder), tmp_path / "builds/one/tree"
    found = Installs.seen_by(text, repo.folder, {"PATH": f"{tmp_path}/env/bin"}, *places).obstacle()
    assert refusal in found if refusal else found is None


def test_only_tracked_paths_within_a_line_are_moved(repo, tmp_path):
    commit = repo.commit("c", {"a/b": ""})
    paths = TreePaths(Repository.at(repo.folder), [commit], str(tmp_path))
    line = "cd {0} && x --in={0}/a/b {1}/a/* >{2}/out 2>{2}-2/a /bin/sh"
    moved = paths.moved(line.format(repo.folder, "~/repo", repo.folder), tmp_path / "new")
    assert moved == line.format(tmp_path / "new", tmp_path / "new", repo.folder)


def test_a_shell_line_runs_in_the_checkout_and_a_script_that_cannot_is_refused(hunt, repo):
    ends = [repo.commit("c", {"status": status}) for status in "10"]
    line = f"cd {repo.folder} && exit $(cat status)"
    assert verify(hunt, repo, ends, "sh", "-c", line).json["verdict"] == "fixed"

    (repo.folder / "mine.sh").write_text(line)
    for refused in (
        verify(hunt, repo, ends, "sh", "mine.sh"),
        verify(hunt, repo, ends, "true", options=["--build", f"make -C {repo.folder}"]),
    ):
        assert (refused.status, "is in the working tree" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("output", "totals"),
    [
        ("\x1b[33m= 1 failed, 2 passed, 3 skipped, 1 warning in 0.1s =", (3, 3)),
        ("1 passed, 1 xfailed in 61.02s (0:01:01)", (1, 1)),
        ("Ran 3 tests in 0.0s\n\nOK (skipped=1)", (2, 1)),
        ("[  PASSED  ] 2 tests.\n[  SKIPPED ] 1 test, listed below:", (2, 1)),
        ("test result: ok. 4 passed; 0 failed; 1 ignored; 0 measured", (4, 1)),
        ("--- PASS: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)\nPASS", (1, 1)),
        ("the upload failed, 3 skipped", None),
    ],
)
def test_totals_of_test_runners(output, totals):
    found = totals_in(output)
    assert (found and found[:2]) == totals


def test_a_hunt_does_not_resume_on_another_working_tree(hunt, nightowl, repo):
    repo.commit("c", {"value": "0"})
    asked = ("isolate", "--switch", "A=1", "--json")

    def hunts_after(runs, **how):
        hunt(*asked, "--max-runs", runs, "--", "false", cwd=repo.folder, **how)
        return len(load_hunts(Home(nightowl.home))[0])

    assert [hunts_after(1), hunts_after(2)] == [1, 1]
    (repo.folder / "value").write_text("1")
    assert hunts_after(3) == 2


def test_a_hunt_does_not_resume_across_a_changed_baseline(hunt, repo, monkeypatch, tmp_path):
    ends = repo.line([fails(), PASSES])
    check = {"kind": "command", "command": ["../check.sh"]}
    path = write_matrix(repo.folder, {"it": check}, hunt={"repo": ".."})
    monkeypatch.setattr("harness.attempt.preparation.load_baseline", lambda path: None)
    baseline = tmp_path / "baseline.json"
    monkeypatch.setattr("harness.matrix.expand.baseline_path", lambda *_: baseline)
    asked = ("verify", "it", "--matrix", path, "--before", ends[0], "--after", ends[1], "--json")

    first, same = (hunt(*asked, "--max-runs", runs) for runs in (1, 2))
    baseline.write_text("accepted")
    other = hunt(*asked, "--max-runs", 3)

    assert first.json["hunt"] == same.json["hunt"] != other.json["hunt"]
    assert "is not resumed" in other.err


def test_repro_says_that_the_working_tree_is_not_the_given_commit(hunt, repo, recorded):
    old, head = repo.line([PASSES, PASSES])
    notes = [
        hunt("repro", "-n", 1, "--commit", c, "--json", "--", "true", cwd=repo.folder).json["notes"]
        for c in (old, head[:9])
    ]
    assert (f"which is at {head[:12]}" in notes[0][0], notes[1]) == (True, [])
    assert [attempt.get("modified", False) for attempt in recorded()] == [True, False]


def test_repro_rules_nothing_out_when_most_runs_were_not_judged(hunt, repo):
    repo.line(["((n % 4 == 0)) || exit 125"])
    result = hunt("repro", "-n", 16, "--json", "--", "./check.sh", cwd=repo.folder)
    assert (result.status, result.json["verdict"]) == (3, "inconclusive")


def test_isolate_credits_no_switch_whose_runs_are_left_out(hunt, repo):
    repo.line([f'[ -z "$A" ] || exit $((n % 3 ? 125 : 0)); {fails()}'])
    found = hunt("isolate", "--switch", "A=1", "--json", "--", "./check.sh", cwd=repo.folder).json
    assert found["verdict"] == "inconclusive"
    assert found["left_out"] > 0
