"""Shrink what `traffic` finds in real vLLM. The benchmark of the same name times it."""

from pathlib import Path

import pytest

from benchmarks.bench_shrink_real import CRASHES, shrink_faults
from tests.support.old_vllm import VERSION

pytestmark = pytest.mark.full

CAUSES = [("logit_bias", "frequency_penalty"), ("allowed_token_ids",), ("top_k", "min_tokens")]


def assert_is_small_and_sure(shrunk):
    answer = shrunk.answer
    assert answer["verdict"] == "shrunk", answer["summary"]
    assert answer["after"]["requests"] <= 4, answer["summary"]
    assert answer["after"]["failures"] >= 9, answer["summary"]
    assert shrunk.script_status == 1, answer["script"]


@pytest.mark.parametrize(("name", "options"), [*zip(CRASHES, CAUSES, strict=True)], ids=CRASHES)
def test_a_crash_that_needs_a_mix_of_requests_is_shrunk_to_that_mix(tmp_path, name, options):
    [shrunk] = shrink_faults(tmp_path, name)
    assert_is_small_and_sure(shrunk)
    assert shrunk.answer["after"]["requests"] >= 2
    assert all(option in Path(shrunk.answer["trace"]).read_text() for option in options)


def test_each_real_fault_of_an_old_release_is_shrunk_to_a_script_that_shows_it(tmp_path):
    faults = list(shrink_faults(tmp_path, VERSION))
    assert len(faults) >= 6
    for shrunk in faults:
        assert_is_small_and_sure(shrunk)
