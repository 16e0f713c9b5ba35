"""Each file in samples/ states its kind, title and line, then a blank line, then the log."""

from pathlib import Path

import pytest

from flaky_tracker.diagnosis import diagnose_failure, diagnose_file, diagnose_text, logs, scanning
from flaky_tracker.records import FAILURE_KINDS


def read_sample(path):
    header, _, log = path.read_text().partition("\n\n")
    return dict(line.split(": ", 1) for line in header.split("\n")), log


SAMPLES = {p.stem: read_sample(p) for p in sorted(Path(__file__).with_name("samples").iterdir())}
PREFIXES = {
    "colour": "\x1b[1;36m(EngineCore_DP0 pid=41)\x1b[0;0m ",
    "buildkite": "\x1b_bk;t=1767225600000\x07",
    "browser": "  | [2026-03-02T01:10:09Z] ",
    "github": "2026-03-02T01:10:09.1234567Z ",
    "github-cli": "gpu tests (l4)\tRun the suite\t2026-03-02T01:10:09.1234567Z ",
    "rank": "[rank3]: ",
    "ray": "\x1b[36m(RayWorkerWrapper pid=9, ip=10.0.0.4)\x1b[0m ",
    "jenkins": "Mar  2 01:10:09 ",
    "srun": " 3: ",
    "docker-build": "#12 31.42 ",
    "compose": "engine-1  | ",
    "layers": "\x1b_bk;t=1767225600000\x07[2026-03-02T01:10:09Z] (Worker_TP1 pid=7) [rank1]: ",
}


def stated(found):
    if found is None:
        return {"KIND": "none"}
    return {"KIND": found.kind, "TITLE": found.title, "LINE": str(found.line)}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_gives_what_it_states(name):
    expected, log = SAMPLES[name]
    assert stated(diagnose_text(log)) == expected


def test_every_kind_has_a_sample():
    assert {expected["KIND"] for expected, _ in SAMPLES.values()} == FAILURE_KINDS | {"none"}


@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)
def test_prefixes_change_nothing(prefix):
    for name, (_, log) in SAMPLES.items():
        prefixed = "".join(f"{prefix}{line}\r\n" for line in log.splitlines())
        assert diagnose_text(prefixed) == diagnose_text(log), name


@pytest.mark.parametrize("healthy", [name for name in SAMPLES if name.startswith("healthy")])
def test_alarming_words_do_not_outrank_a_later_fault(healthy):
    noise = SAMPLES[healthy][1] + "INFO:     Application startup complete.\n"
    for name, (_, log) in SAMPLES.items():
        alone, found = diagnose_text(log), diagnose_text(noise + log)
        assert (found and found.signature) == (alone and alone.signature), name


def test_the_sieve_for_long_logs_changes_nothing(monkeypatch):
    matcher = logs.rule_table([]).matcher
    sieve = matcher.sieve("".join(log for _, log in SAMPLES.values()).encode())
    straddling = "failed " + "x" * 2030 + " CUDA error: an illegal memory access was encountered"
    texts = [straddling, *(log for _, log in SAMPLES.values())]
    expected = list(map(diagnose_text, texts))
    monkeypatch.setattr(scanning, "_WINDOWS_WITHOUT_SIEVE", 0)
    monkeypatch.setattr(matcher, "sieve", lambda sample: sieve)
    assert list(map(diagnose_text, texts)) == expected


def test_samples_share_a_signature_only_with_their_title():
    found = [diagnose_text(log) for expected, log in SAMPLES.values() if "TITLE" in expected]
    assert len({x.signature for x in found}) == len({(x.kind, x.title) for x in found})


def test_a_sample_still_answers_to_the_signature_that_the_first_release_gave_it():
    listed = Path(__file__).with_name("released_signatures.txt").read_text().splitlines()
    released = dict(line.split() for line in listed)
    found = {name: diagnose_failure(SAMPLES[name][1], fallback_title="failed") for name in released}
    assert [name for name in released if not found[name].answers_to(released[name])] == []
    assert [name for name in released if set(found[name].formerly) - {released[name]}] == []


def test_a_named_kernel_is_evidence_and_not_a_symptom():
    for name in ("ima-core-dump", "ima-compute-sanitizer"):
        found = diagnose_text(SAMPLES[name][1])
        assert (found.kernel, found.symptom) == ("moe::gather_rows", False)
    plain = diagnose_text(SAMPLES["ima-cuda"][1])
    assert (plain.kernel, plain.symptom) == (None, True)


def test_one_real_fault_with_three_stacks_has_one_signature(reference_data):
    found = [diagnose_file(reference_data / "logs" / f"l4-ima-{n}.log") for n in (1, 2, 3)]
    assert [(x.kind, x.line) for x in found] == [("illegal_memory_access", n) for n in (14, 18, 15)]
    assert len({x.signature for x in found}) == 1


def test_real_logs_of_healthy_and_killed_engines(reference_data):
    assert diagnose_file(reference_data / "logs/cpu-healthy.log") is None
    assert diagnose_file(reference_data / "logs/wsl-rocm-healthy.log") is None
    killed = diagnose_file(reference_data / "logs/cpu-worker-segfault.log")
    assert (killed.kind, killed.line) == ("segfault", 131)
