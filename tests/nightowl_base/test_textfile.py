from pathlib import Path

import pytest

from nightowl_base.textfile import decode_text, sniff_encoding

WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"]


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


def test_a_rotated_logs_leading_hole_leaves_it_utf8():
    assert sniff_encoding(b"\0" * 5000 + b"CUDA out of memory\n") == "utf-8"


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-32-be"])
def test_a_big_endian_mark_is_followed(encoding):
    assert decode_text("\ufeff名: é".encode(encoding), Path("file")) == "名: é"


def test_another_code_page_is_told_and_an_empty_file_is_not(capsys):
    assert decode_text(b"", Path("empty.yaml")) == ""
    decode_text("reason: Ошибка".encode("cp1251"), Path("quarantine.yaml"))
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("warning: quarantine.yaml: is not UTF-8")
    assert "'Îøèáêà'" in warning
