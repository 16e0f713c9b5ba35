import pytest

from harness.hardware import host
from harness.hardware.processor import Processor, read_processor
from tests.support.attempts import attempt_of
from tests.support.gpus import L4, FakeGpus

OLDER = Processor("AMD EPYC", ["avx2"])
NEWER = Processor("AMD EPYC", ["avx2", "avx512f"])
WIDE = {"kind": "command", "command": ["true"], "instruction_sets": ["avx2", "avx512f"]}


@pytest.fixture
def use(monkeypatch):
    return lambda processor: monkeypatch.setattr(host, "read_processor", lambda: processor)


@pytest.mark.parametrize(
    ("cpuinfo", "expected"),
    [
        ("model name\t: AMD EPYC\nflags\t\t: fpu avx512fp avx2\n\nflags\t: avx512f\n", OLDER),
        ("processor\t: 0\nFeatures\t: fp asimd bf16\n", Processor("", ["asimd", "bf16"])),
        (None, Processor("", [])),
    ],
    ids=["x86-64", "Arm", "absent"],
)
def test_reading_cpuinfo(tmp_path, cpuinfo, expected):
    if cpuinfo:
        (tmp_path / "cpuinfo").write_text(cpuinfo)
    assert read_processor(tmp_path / "cpuinfo") == expected


def test_generations_of_one_name_are_not_expected_to_be_equally_fast(use):
    use(OLDER)
    older = host.cpu_host()
    use(NEWER)
    assert host.cpu_host().hardware != older.hardware


@pytest.mark.parametrize(
    ("processor", "outcome", "message"),
    [(OLDER, "skipped", "needs a processor with avx512f, which"), (NEWER, "passed", "status 0")],
)
def test_a_check_runs_only_where_its_instructions_are(nightowl, use, processor, outcome, message):
    use(processor)
    attempt, _ = attempt_of(nightowl, WIDE)
    assert attempt.outcome == outcome
    assert message in attempt.message
    assert attempt.facts["instruction_sets"].split() == processor.instruction_sets


def test_a_gpu_lane_does_not_ask_the_processor(nightowl, use, tmp_path):
    use(OLDER)
    env, lanes = FakeGpus(tmp_path / "gpus", [L4]).environment, {"l4": {"vendor": "nvidia"}}
    attempt, _ = attempt_of(nightowl, WIDE | {"lanes": ["l4"]}, lanes=lanes, lane="l4", env=env)
    assert attempt.outcome == "passed"
