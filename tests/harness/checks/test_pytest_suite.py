import sys

import pytest

from tests.support.attempts import attempt_of
from tests.support.fleet import write_program

SUITE = """
import pytest, vllm

@pytest.mark.parametrize("size", [1, 2])
def test_kernel(size):
    assert vllm.BUILT
    if size == 2:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

@pytest.mark.skip(reason="needs a GPU")
def test_skipped(): ...
"""


@pytest.fixture
def run_suite(nightowl, tmp_path):
    """An installed `vllm`, and a checkout whose uncompiled one must not hide it."""
    for folder, built in (("site/vllm", True), ("checkout/vllm", False), ("checkout/tests", None)):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "__init__.py").write_text(f"BUILT = {built}")
    (tmp_path / "checkout/tests/test_k.py").write_text(SUITE)
    env = {
        "NIGHTOWL_ENGINE_CHECKOUT": str(tmp_path / "checkout"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    def run(tests, python=sys.executable):
        engine = {"python": str(python), "env": {"PYTHONPATH": str(tmp_path / "site")}}
        check = {"kind": "pytest", "tests": tests, "engine": engine}
        return attempt_of(nightowl, check, env=env)

    return run


def test_each_case_is_an_attempt(run_suite):
    whole, bundle = run_suite("tests/test_k.py")

    assert [(a.check, a.outcome, a.kind) for a in bundle.attempts()] == [
        ("it::tests/test_k.py::test_kernel[1]", "passed", None),
        ("it::tests/test_k.py::test_kernel[2]", "failed", "illegal_memory_access"),
        ("it::tests/test_k.py::test_skipped", "skipped", None),
        ("it", "failed", "illegal_memory_access"),
    ]
    assert len({attempt.id for attempt in bundle.attempts()}) == 4
    assert "of 3 cases, 1 failed, 1 passed, 1 skipped" in whole.message


@pytest.mark.parametrize(
    ("test", "outcome"),
    [("test_kernel[1]", "passed"), ("test_skipped", "skipped"), ("gone", "infra")],
)
def test_it_passes_only_if_a_case_did(run_suite, test, outcome):
    assert run_suite([f"tests/test_k.py::{test}"])[0].outcome == outcome


def test_a_conftest_that_cannot_import_the_engine_is_a_finding(run_suite, tmp_path):
    (tmp_path / "checkout/tests/conftest.py").write_text("raise ImportError('symbol not found')")
    whole, _ = run_suite("tests/test_k.py")
    assert (whole.outcome, whole.kind) == ("failed", "import_error")


def test_an_engine_without_the_tests_requirements_is_lent_them(run_suite, tmp_path):
    (tmp_path / "checkout/tests/conftest.py").write_text("from tblib import pickling_support")
    write_program(tmp_path / "bare/python", f'exec {sys.executable} -S "$@"')
    whole, _ = run_suite("tests/test_k.py::test_kernel[1]", tmp_path / "bare/python")
    assert whole.outcome == "passed", whole.message


@pytest.mark.parametrize(
    ("file", "module", "outcome"),
    [
        ("conftest.py", "soundfile", "infra"),
        ("test_k.py", "soundfile", "infra"),
        ("test_k.py", "vllm.gone", "failed"),
    ],
)
def test_what_only_the_tests_need_is_no_fault_of_the_engine(
    run_suite, tmp_path, file, module, outcome
):
    (tmp_path / "checkout/tests" / file).write_text(f"import {module}")
    _, bundle = run_suite("tests/test_k.py")
    assert {attempt.outcome for attempt in bundle.attempts()} == {outcome}
