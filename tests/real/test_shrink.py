"""Shrink what `traffic` finds in real vLLM. The benchmark of the same name times it."""

from pathlib import Path

import pytest

from benchmarks.bench_shrink_real import CRASHES, old_faults_on_one_server, planted_crash

pytestmark = pytest.mark.full

CAUSES = [("logit_bias", "frequency_penalty"), ("allowed_token_ids",), ("top_k", "min_tokens")]


def assert_is_small_and_sure(answer):
    assert answer["verdict"] == "shrunk", answer["summary"]
    assert answer["after"]["requests"] <= 4
    assert answer["after"]["failures"] >= 9


@pytest.mark.parametrize(("name", "options"), [*zip(CRASHES, CAUSES, strict=True)])
def test_a_crash_that_needs_a_mix_of_requests_is_shrunk_to_that_mix(tmp_path, name, options):
    answer = planted_crash(tmp_path, name).answer
    assert_is_small_and_sure(answer)
    assert answer["after"]["requests"] >= 2
    assert all(option in Path(answer["trace"]).read_text() for option in options)


def test_each_real_fault_of_an_old_release_is_shrunk_to_a_script_that_shows_it(tmp_path):
    answers = [shrunk.answer for shrunk in old_faults_on_one_server(tmp_path)]
    assert len(answers) >= 4
    for answer in answers:
        assert_is_small_and_sure(answer)
