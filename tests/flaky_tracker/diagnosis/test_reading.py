import gzip
import io
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flaky_tracker.diagnosis import diagnose_stream, diagnose_text
from flaky_tracker.diagnosis.logs import diagnose_blocks
from flaky_tracker.diagnosis.story import RuleTable
from nightowl_base.errors import InputError

FAULT = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
ROUTINE = "INFO 03-02 01:00:00 [loggers.py:9] Avg generation throughput: 41 tokens/s ✓\n"
LOG = ROUTINE * 4000 + FAULT + ROUTINE * 3
TABLE = RuleTable([])


def diagnose(content):
    return diagnose_stream(io.BytesIO(content), "job.log")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_every_way_of_saving_gives_the_same_result(encoding, pack):
    found = diagnose(pack(LOG.replace("\n", "\r\n").encode(encoding)))
    assert found == diagnose_text(LOG)
    assert (found.line, found.excerpt_start) == (4001, 3996)


def test_invalid_bytes_are_read_past():
    assert diagnose(b"\xc3\x28\x00\xff\n\x80 " + FAULT.encode()).line == 2


def test_a_redrawn_progress_bar_is_one_line():
    found = diagnose(b"start\n 10%|#  |\r 20%|## |\r 30%|###|" + FAULT.encode())
    assert (found.line, found.excerpt) == (2, "start\n" + FAULT.strip())


@given(lines=st.integers(0, 1500), block=st.integers(500, 70_000))
def test_block_borders_change_nothing(lines, block):
    content = (ROUTINE * lines + FAULT + ROUTINE * 500).encode()
    blocks = (content[start : start + block] for start in range(0, len(content), block))
    found = diagnose_blocks(blocks, TABLE)
    assert found.line == lines + 1
    assert found == diagnose_blocks([content], TABLE)


def test_a_phrase_is_found_wherever_an_endless_line_is_cut():
    for shift in range(0, 70, 7):
        head = b"." * 50_000 + FAULT.strip().encode() + b"." * (16 * 1024 - shift)
        found = diagnose_blocks([head, b"." * 50_000], TABLE)
        assert found.line == 1
        assert "illegal memory access" in found.excerpt


def test_a_gzip_bomb_of_one_line_takes_little_memory():
    bomb = gzip.compress(b"x" * 1_000_000) * 30 + gzip.compress(FAULT.encode())
    diagnose(FAULT.encode())
    tracemalloc.start()
    found = diagnose(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.kind == "illegal_memory_access"
    assert len(found.excerpt) < 2000
    assert peak < 5_000_000


def test_a_cut_gzip_gives_its_fault_but_is_never_called_healthy():
    assert diagnose(gzip.compress(LOG.encode())[:-12]).line == 4001
    with pytest.raises(InputError, match=r"job\.log: the gzip data is cut short"):
        diagnose(gzip.compress(ROUTINE.encode() * 50)[:-12])


def test_an_archive_is_never_called_healthy():
    with pytest.raises(InputError, match="zip archive"):
        diagnose(b"PK\x03\x04" + bytes(100))


def test_a_browsers_no_break_spaces_are_spaces():
    assert diagnose(FAULT.replace(" ", "\xa0").encode()) == diagnose_text(FAULT)
