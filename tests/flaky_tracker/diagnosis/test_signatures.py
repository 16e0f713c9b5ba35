import pytest
from hypothesis import given
from hypothesis import strategies as st

from flaky_tracker.diagnosis import diagnose_failure, diagnose_text, known_fault


def signature(text):
    return diagnose_failure(text, fallback_title="exited with status 1").signature


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("worker pid=12 left", "worker pid=99871 left"),
        ("cannot map /tmp/pytest-3/a.bin", "cannot map /home/ci/work/b.bin"),
        (r"cannot map C:\ci\a.bin", "cannot map /ci/a.bin"),
        ("object at 0x7f10aa is stale", "object at 0x55 is stale"),
        ("needs 512 MiB", "needs 1.25 GiB"),
        ("late by 3.2s at 2026-03-02T01:10:09Z", "late by 450ms at 2026-11-30 23:00:01"),
        ("request cmpl-9f3a77c1d2e04b55-0 lost", "request cmpl-00aa41bb9c1f4e21-3 lost"),
        ("rank0 on cuda:0 via 10.0.0.4:4410", "rank7 on cuda:7 via 192.168.1.20:80"),
        ("bad shape [4, 128]", "bad shape [1, 16, 64]"),
        ("stuck on host gpu-a12", "stuck on host ci-worker-7"),
        ("lost gpu-a.example:4410", "lost [fe80::1c2a]:29500"),
        ("Pool(host='alpha', port=80)", "Pool(host='beta', port=81)"),
        ("stuck at 0000:c2:00.0", "stuck at 0000:1b:00.0"),
        ("bad rope [repeated 12x across cluster]", "bad rope"),
        ("lacks {'layers.1.up', 'head', 'layers.2.up'}", "lacks {'head', 'layers.7.up'}"),
        ("lacks {" + "'a.up', " * 900, "lacks {" + "'b.down', " * 900),
    ],
    ids=lambda text: text[:20],
)
def test_the_accidents_of_a_run_are_not_signed(one, other):
    assert signature(f"RuntimeError: {one}") == signature(f"RuntimeError: {other}")
    assert signature(one) == signature(other)


@pytest.mark.parametrize(
    "prefix",
    [" E     ", "FAILED [1.5s] a.py::T::test_x - ", "ERROR a.py - ", "Read: 2it [00:01, 1.2it/s]"],
)
def test_one_message_in_any_report_has_one_signature(prefix):
    assert diagnose_text(f"{prefix}ValueError: bad rope").title == "ValueError: bad rope"


def test_a_message_that_lost_its_subject_is_a_symptom():
    assert diagnose_text("FileNotFoundError: No such file or directory: '/opt/nvcc'").symptom
    assert not diagnose_text("ValueError: bad rope").symptom


@pytest.mark.parametrize(
    "message",
    [
        "IndexError: list index out of range",
        "TypeError: 'NoneType' object is not callable",
        "AssertionError: assert False",
        "AssertionError: False is not true",
        "AssertionError: accuracy 0.2 is too low",
        "RuntimeError: The size of tensor a (3) must match the size of tensor b (4)",
        "RuntimeError: No CUDA GPUs are available",
        "FAILED t.py::test_a - RuntimeError: Expected all...",
        "Exception: Process Worker-1 terminated with exit code 1",
    ],
)
def test_a_message_that_many_faults_give_is_a_symptom(message):
    assert diagnose_text(message).symptom


def test_what_a_model_wrote_is_not_signed():
    one, other = (f"E   AssertionError: Generated text '{text}' is wrong" for text in ("ja", "oui"))
    assert signature(one) == signature(other)


def test_health_polls_stay_out_of_an_excerpt():
    poll = 'INFO:     127.0.0.1:5 - "GET /health HTTP/1.1" 200 OK\n'
    found = diagnose_text(f"{poll * 3}step 4\n{poll}ValueError: bad rope\n{poll}")
    assert (found.excerpt, found.excerpt_start) == ("step 4\n\nValueError: bad rope", 4)


def test_different_faults_stay_apart():
    messages = [
        "assert 3 == 4",
        "connection reset",
        "GGML_ASSERT: src/ggml.c:9: rows > 0\nAborted (core dumped)",
        "GGML_ASSERT: src/ggml.c:9: view == NULL\nAborted (core dumped)",
        "ValueError: unexpected </think>",
        "ValueError: unexpected </tool_call>",
        ">   slot = table[block]\nE   IndexError: list index out of range",
        ">   row = batch[place]\nE   IndexError: list index out of range",
        "tests/test_a.py::test_one FAILED [ 50%]",
        "tests/test_a.py::test_two FAILED [100%]",
        "HTTPError: 400 Client Error",
        "HTTPError: 404 Client Error",
        "RuntimeError: no kernel for sm_89",
        "RuntimeError: no kernel for sm_90",
        "RuntimeError: no kernel for gfx942",
        "RuntimeError: no kernel for gfx90a",
        "ValueError: no kernel for gfx90a",
        "exited with status 1",
        "exited with status 2",
        "ModuleNotFoundError: No module named 'a'",
        "ModuleNotFoundError: No module named 'b'",
        "RuntimeError: Worker failed with error 'bad rope', please check the stack trace",
        "RuntimeError: Worker failed with error 'bad mask', please check the stack trace",
        ">   assert len(outputs) == 2\nE   assert 1 == 2",
        ">   assert retries == 2\nE   assert 1 == 2",
        "    self.assertEqual(len(outputs), 2)\nAssertionError: 1 != 2",
        "    self.assertEqual(retries, 2)\nAssertionError: 1 != 2",
        "ValueError: Following weights were not initialized from checkpoint: {'head.weight'}",
        "ValueError: Following weights were not initialized from checkpoint: {'norm.bias'}",
        "RuntimeError: Norm failed with error code no kernel image is available",
        "RuntimeError: Rope failed with error code no kernel image is available",
        "gather.cu:9: block: [0,0,0], thread: [1,0,0] Assertion `false` failed.",
        "scatter.cu:9: block: [0,0,0], thread: [1,0,0] Assertion `false` failed.",
        "RuntimeError: check failed at pair.cc:144",
        "RuntimeError: check failed at store.cc:144",
        "expected a list\n\tat Suite.run(Suite.java:9)",
        "expected a map\n\tat Suite.run(Suite.java:9)",
    ]
    assert len({signature(message) for message in messages}) == len(messages)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("illegal memory access", "illegal_memory_access"),
        ("CUDA out of memory", "out_of_memory"),
        ("timed out after 60 s", "timeout"),
        ("segfault", "segfault"),
        ("RuntimeError: Decode out of memory. Try to lower your batch size.", "out_of_memory"),
        ("RuntimeError: PagedAttention failed with error invalid argument", "device_error"),
        ("RuntimeError: cuda runtime error (802) : system not yet initialized", "hardware"),
        ("amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:8)", "illegal_memory_access"),
        ("NCCL WARN Error while attaching to shared memory segment", "collective"),
        ("ValueError: 96 is not divisible by weight quantization block_n = 64", "weight_loading"),
        ("OSError: Could not load this library: /opt/env/ops.so", "import_error"),
        ("AssertionError: Scalars are not close!", "accuracy"),
        ("AssertionError: throughput below threshold", "exception"),
        ("ERROR: bus error, perhaps caused by insufficient shared memory (shm)", "disk_full"),
        ("zmq.error.ZMQError: Address in use", "port_in_use"),
        ("ReadTimeout: Pool(host='assets.s3.amazonaws.com'): Read timed out.", "download"),
        ("ReadTimeout: Pool(host='engine.elb.amazonaws.com'): Read timed out.", "timeout"),
        ("HTTPError: 503 Server Error for url: https://raw.githubusercontent.com/a", "download"),
        ("HTTPError: 404 Client Error for url: https://raw.githubusercontent.com/a", "exception"),
        ("AttributeError: '_OpNamespace' '_moe_C' object has no attribute 'f'", "import_error"),
        ("RuntimeError: [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 9 ms", "collective"),
        ("Could not run 'ops::norm' with arguments from the 'CUDA' backend.", "device_error"),
        ("connection reset", "unknown"),
        ("ConnectionError: localhost:8000: Connection refused", "unknown"),
    ],
)
def test_a_short_message_of_a_failure_gets_its_kind(message, kind):
    assert diagnose_failure(message, fallback_title="failed").kind == kind


@pytest.mark.parametrize("text", ["", " \n", "INFO 03-02 01:00:00 [a.py:1] step 4\n"])
def test_a_silent_failure_takes_the_fallback_title(text):
    found = diagnose_failure(text, fallback_title="exited with status 3")
    assert found == known_fault("unknown", "exited with status 3", symptom=True)


def test_a_known_fault_is_signed_by_its_kind_and_normalised_title():
    slow = known_fault("timeout", "no answer in 60 s")
    assert slow.signature == known_fault("timeout", "no answer in 900 s").signature
    assert slow.signature != known_fault("unknown", "no answer in 60 s").signature
    assert slow.signature != known_fault("timeout", "no start in 60 s").signature


def test_tokens_reach_neither_title_nor_excerpt():
    token = "hf_" + "aZ" * 17
    found = diagnose_text(f"GET https://ci:hunter22@example.com/\nValueError: bad token {token}")
    assert found.title == "ValueError: bad token ***"
    assert found.excerpt == "GET https://***@example.com/\nValueError: bad token ***"


FRAGMENTS = ["\n", "\r", "E   ", "ValueError: ", "Traceback (most recent call last):", "ERROR "]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8), max_size=12).map("".join))
def test_any_failure_gets_a_title_and_a_line_within_its_text(text):
    found = diagnose_failure(text, fallback_title="failed")
    assert found.title
    assert found.line is None or 1 <= found.excerpt_start <= found.line <= text.count("\n") + 1
