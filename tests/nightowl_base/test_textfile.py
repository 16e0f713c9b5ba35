from pathlib import Path

import pytest

from nightowl_base.textfile import decode_text, sniff_encoding

WIDE = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", *WIDE])
@pytest.mark.parametrize(
    "text",
    [
        "name: é\n",
        "Müller",
        "12345,678,9\n",
        "\x1b[31mé failed\x1b[0m\n",
        "été à Noël",
        "a: b\n" * 50_000 + "é",
    ],
    ids=len,
)
def test_text_is_read_however_it_was_saved(text, encoding):
    assert decode_text(text.encode(encoding), Path("file")) == text


@pytest.mark.parametrize("stray", [b"\xff", b"\0" * 200 + b"\xff", b"\0" * 2000])
def test_stray_bytes_leave_a_log_utf8(stray):
    assert sniff_encoding(b"starting\n" + stray + b"CUDA out of memory\n" * 300) == "utf-8"
