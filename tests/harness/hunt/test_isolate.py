import os

import pytest

from harness.hunt.ladder import ladder
from harness.matrix import load_matrix
from harness.matrix.expand import job_for
from tests.support.engines import scripted, write_matrix
from tests.support.repos import fails, script

DUMP = (
    "coredump: Detected an exception of type CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS (14)\n"
    "coredump: Stack trace (lane masks: active 0x1, valid 0x1):\n"
    "coredump:   #0\t0x7f0200\tmarlin_moe"
)


def isolate(hunt, body, *options, **keys):
    return hunt("isolate", *options, "--json", "--", "bash", "-c", script(body), **keys)


def effects(result):
    return {finding["switch"]: finding["effect"] for finding in result.json["findings"]}


def test_names_the_switch_and_the_kernel_of_a_dump(hunt):
    body = (
        '[ "$CUDA_LAUNCH_BLOCKING" ] && exit 0; [ "$BROKEN" ] && exit 125\n'
        f'if [ "$CUDA_ENABLE_COREDUMP_ON_EXCEPTION" ]; then {fails(100, DUMP)}; fi; {fails()}'
    )
    result = isolate(hunt, body, "--vendor", "nvidia", "--switch", "IDLE=1", "--switch", "BROKEN=1")

    assert (result.status, result.json["verdict"]) == (0, "isolated")
    assert effects(result) == {
        "core-dump": "unchanged",
        "launch-blocking": "vanished",
        "IDLE=1": "unchanged",
        "BROKEN=1": "unjudgeable",
    }
    assert result.json["kernels"] == ["marlin_moe"]
    assert "race" in result.json["summary"]


def test_the_sanitizer_gets_one_run_when_no_dump_named_a_kernel(hunt, tmp_path):
    sanitizer = tmp_path / "bin" / "compute-sanitizer"
    sanitizer.parent.mkdir()
    report = "========= Invalid __global__ read of size 4 bytes\n=========     at gather+0x40"
    sanitizer.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/sanitized; echo "{report}"; exit 1')
    sanitizer.chmod(0o755)
    path = {"PATH": f"{sanitizer.parent}:{os.environ['PATH']}"}

    result = isolate(hunt, fails(), "--vendor", "nvidia", env=path)

    assert (result.json["verdict"], result.json["kernels"]) == ("not_isolated", ["gather"])
    assert (tmp_path / "sanitized").read_text().count("--tool memcheck") == 1


def test_without_the_fault_no_switch_is_credited(hunt, runs):
    result = isolate(hunt, "true", "--switch", "A=1", "--max-runs", 10)
    assert (result.status, effects(result), len(runs())) == (4, {"A=1": "undecided"}, 5)


def test_a_server_gets_the_users_arguments(hunt, nightowl, journal):
    engine = scripted(nightowl.folder, "--nll", 9, "{args}")
    check = {"kind": "logprobs", "model": "scripted", "engine": engine, "expected_nll": 2}
    write_matrix(nightowl.folder, {"it": check})
    result = hunt("isolate", "it", "--switch", "--nll 2", "--max-runs", 2, "--json")
    assert result.json["baseline"] == {"attempts": 1, "failures": 1}
    assert [(f["runs"], f["failures"]) for f in result.json["findings"]] == [(1, 0)]


@pytest.mark.parametrize(
    ("vendor", "first"),
    [("nvidia", ["core-dump", "launch-blocking"]), ("amd", ["serialize-kernels"]), ("cpu", [])],
)
def test_the_ladder_fits_the_lanes_vendor_and_the_server(tmp_path, vendor, first):
    check = {"kind": "logprobs", "model": "m", "server_args": "--enforce-eager", "lanes": ["it"]}
    matrix = load_matrix(write_matrix(tmp_path, {"it": check}, {"it": {"vendor": vendor}}))
    job = job_for(matrix, "it", "it")
    features = ["no-async-scheduling", "no-prefix-caching", "no-chunked-prefill"]
    assert [rung.name for rung in ladder(job, job.vendor, tmp_path)] == first + features


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "nothing to switch"),
        (["--switch", "A"], "sets nothing"),
        (["--switch=-x"], "no server"),
    ],
)
def test_a_wrong_switch_spends_no_run(hunt, runs, options, message):
    result = isolate(hunt, "true", *options)
    assert (result.status, message in result.err, runs()) == (2, True, [])
