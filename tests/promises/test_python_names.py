"""A program that imports a release's names keeps working."""

import inspect
import pkgutil
import subprocess
import sys

import pytest

from nightowl_base.moved import MOVED
from tests.promises.python_names import breaking_change, loss
from tests.promises.records import RELEASES, each_release, lines, refuse
from tests.support.cli import REPOSITORY


@each_release
def test_every_released_name_is_there_and_takes_its_arguments(release):
    refuse(
        map(loss, lines(release / "names.txt")),
        f"Programs written against release {release.name} use these. Give a moved or renamed "
        "module or name a row in nightowl_base/moved.py, and put a deleted one back. Add "
        "parameters and fields last, with defaults. Do not edit the release's records.",
    )


@pytest.mark.parametrize(
    ("released", "today", "change"),
    [
        (lambda a, *, b: 0, lambda a, b=1, c=2, *, d=3: 0, None),
        (lambda *, a, b: 0, lambda *, b, a: 0, None),
        (lambda a, b: 0, lambda a, c: 0, "b is gone"),
        (lambda a, b: 0, lambda b, a: 0, "a is no longer parameter 1"),
        (lambda a, b: 0, lambda a, *, b: 0, "b is now keyword-only"),
        (lambda a=1: 0, lambda a: 0, "a lost its default"),
        (lambda a: 0, lambda a, b: 0, "b is new and has no default"),
        (lambda *a: 0, lambda b=1, *a: 0, "a new parameter stands before *a"),
        (lambda **a: 0, lambda: 0, "**a is gone"),
    ],
)
def test_only_changes_that_break_a_call_are_refused(released, today, change):
    assert breaking_change(inspect.signature(released), inspect.signature(today)) == change


def fault_of_row(old, new, released):
    module, _, name = old.partition(":")
    if old not in released:
        return f"{old} was in no release"
    try:
        if pkgutil.resolve_name(old if name else f"{old}:") is not pkgutil.resolve_name(new):
            return f"{old} is not {new}: something else stands under the released name"
    except (ImportError, AttributeError) as error:
        return f"{old} does not lead to {new} ({error})"
    if new in (old, f"{MOVED.get(module, module)}:{name}"):
        return f"{old} needs no row"
    return f"{old} leads to {new}, which has itself moved" if new in MOVED else None


def test_every_row_of_moved_names_is_right_and_needed():
    released = {line.split("(")[0] for each in RELEASES for line in lines(each / "names.txt")}
    refuse(
        (fault_of_row(old, new, released) for old, new in MOVED.items()),
        "Correct or delete these rows of nightowl_base/moved.py.",
    )


OLD_PROGRAM = """
import importlib, pickle, runpy, sys
from unittest import mock

import harness.job
from harness import progress
from harness.failure import *
from harness.hunt.git import *
from harness.hardware.locks import *
from flaky_tracker.diagnosis.findings import Finding, LogFinding

assert harness.job is sys.modules["harness.matrix.job"]
assert harness.job.__spec__.name == harness.job.__name__ == "harness.matrix.job"
assert progress is importlib.import_module("harness.process.progress")
assert Finding is LogFinding and Request is DeviceRequest
assert GitError.__module__ == "nightowl_base.git"
assert pickle.loads(b"charness.job\\nJob\\n.") is harness.job.Job
assert pickle.loads(b"cflaky_tracker.diagnosis.findings\\nFinding\\n.") is LogFinding
assert "Request" in dir(harness.hardware.locks)
assert "on_ending_signals" in runpy.run_module("harness.signals")  # as `python -m` does
assert not hasattr(harness.hardware.locks, "Absent")
with mock.patch("harness.job.Job", "patched"):
    assert harness.matrix.job.Job == "patched"
"""


def python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=REPOSITORY, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_fresh_interpreter_follows_the_moves_in_every_form_of_import():
    python("-c", OLD_PROGRAM)


@pytest.mark.parametrize("package", ["harness", "evals", "flaky_tracker"])
def test_importing_any_package_alone_is_enough_for_that(package):
    python("-c", f"import sys, {package}; assert 'nightowl_base.aliases' in sys.modules")


def test_the_package_still_runs_as_a_program():
    assert python("-m", "harness", "schema", "--help").startswith("Usage:")
