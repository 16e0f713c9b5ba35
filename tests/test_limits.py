"""Oversized input is refused, or read, under a cap on memory and time."""

import gzip
import resource

import psutil
import pytest

from tests.support.cli import checked

MIB = 1 << 20
EXTRA_MEMORY = 150 * MIB
CPU_SECONDS = 20
HEADER = b"check,lane,commit,outcome,started_at\n"
MATRIX = "version: 1\nlanes: {cpu: {vendor: cpu}}\nchecks:\n"
CHECK = "  c%d: {kind: command, command: [x], lanes: [cpu], repeat: 10000}\n"


def bomb(head, filler):
    """A gzip file that unpacks to more than the cap, from one member many times over."""
    return gzip.compress(head) + gzip.compress(filler * (MIB // len(filler))) * 160


def aliases():
    doubling = "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    return f"x-0: &a0 [x]\n{doubling}".encode()


def entities():
    doubling = "".join(f'<!ENTITY e{n} "&e{n - 1};&e{n - 1};">' for n in range(1, 60))
    return f'<!DOCTYPE t [<!ENTITY e0 "x">{doubling}]><testsuite name="&e59;"/>'.encode()


CASES = {
    "aliases.yaml": (aliases, "expands past the limit"),
    "deep.yaml": (lambda: b"- " * 500_000, "nest"),
    "large.yaml": (lambda: b"# padding\n" * 300_000, "larger than the limit"),
    "repeats.yaml": (lambda: (MATRIX + "".join(CHECK % n for n in range(99))).encode(), "attempts"),
    "deep.xml": (lambda: b"<testsuite>" * 500_000, "limit"),
    "entities.xml": (entities, "entit"),
    "one-line.csv.gz": (lambda: bomb(HEADER, b"x"), "limit"),
    "one-line.jsonl.gz": (lambda: bomb(b'{"check": "', b"x"), "limit"),
    "one-tag.xml.gz": (lambda: bomb(b'<testsuite name="', b"x"), "limit"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_quick_and_clear_refusal(nightowl, tmp_path, name):
    content, cause = CASES[name]
    (tmp_path / name).write_bytes(content())
    call = nightowl.fork(*(["run", "--matrix"] if name.endswith(".yaml") else ["import"]), name)
    memory = psutil.Process(call.pid).memory_info().data + EXTRA_MEMORY
    resource.prlimit(call.pid, resource.RLIMIT_DATA, (memory, memory))
    resource.prlimit(call.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    result = checked(*call.wait(kill_after=120))

    assert result.status == 2
    assert name in result.err
    assert cause in result.err


def test_a_long_output_is_not_a_long_tag(nightowl, tmp_path):
    head, tail = (
        b'<testsuite><testcase name="a"><system-out>',
        b"</system-out></testcase></testsuite>",
    )
    (tmp_path / "long.xml").write_bytes(head + b"output\n" * (3 * MIB) + tail)
    assert nightowl("import", "long.xml", "--json").json["attempts_added"] == 1
