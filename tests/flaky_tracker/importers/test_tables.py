import gzip
import json

import pytest

from flaky_tracker.importers import intake, source

HEADER = "check,lane,commit,outcome,started_at,message\n"
PASS = "café,l4,abc1234,passed,2026-01-02T10:00:00Z,\n"
FAIL = "café,l4,abc1234,failed,2026-01-13T10:00:00Z,CUDA error: an illegal memory access\n"
CLEAN = HEADER + PASS + FAIL
AS_JSON = "".join(
    json.dumps(dict(zip(HEADER.strip().split(","), row.strip().split(","), strict=True))) + "\n"
    for row in (PASS, FAIL)
)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").encode("cp1252"),
        gzip.compress(CLEAN.encode(), mtime=0),
        f"Nightly results\n\n{HEADER}{FAIL},,,,,\n{HEADER}{PASS}",
        CLEAN.replace("started_at", " Started At").replace("passed", "PASS").replace("abc", "ABC"),
        CLEAN.replace("2026-01-02T", "02/01/2026 ").replace("2026-01-13T", "13/01/2026 "),
        CLEAN.replace("é", "e\u0301").replace("illegal ", "illegal\xa0"),
        AS_JSON,
    ],
    ids=["bom", "utf16", "cp1252", "gzip", "title", "case", "dates", "mac", "jsonl"],
)
def test_the_same_rows_however_saved_are_duplicates(importing, content):
    assert importing.text(CLEAN, "clean.csv").attempts_added == 2
    tally = importing.text(content, "other")
    assert (tally.errors, tally.attempts_added, tally.duplicates) == ([], 0, 2)
    assert len(importing.home.bundles()) == 1


def test_a_file_in_another_code_page_is_not_garbled_in_silence(importing):
    content = CLEAN.replace("é", " Ошибка ").encode("cp1251")
    (warning,) = importing.text(content, "russian.csv").warnings
    assert "read as Windows-1252, which gives 'Îøèáêà'" in warning


def test_ids_never_change_between_versions(importing):
    importing.text(HEADER + PASS)
    assert [attempt.id for attempt in importing.attempts()] == ["85189aa5f125a46610a7c987"]


def test_equal_rows_count_by_occurrence_and_by_run(importing):
    assert importing.text(HEADER + PASS * 2).attempts_added == 2
    assert importing.text(HEADER + FAIL + PASS * 3).attempts_added == 2
    assert importing.text(HEADER + PASS, run_id="night-2").attempts_added == 1


def test_a_given_id_is_the_identity_and_never_a_path(importing):
    row = '../../x,a,l4,c,failed,2026-01-01,"two\nlines"\n'
    tally = importing.text(f"id,{HEADER}{row}{row}", run_id="1")
    assert (tally.attempts_added, tally.duplicates) == (1, 1)
    (attempt,) = importing.attempts()
    assert (attempt.id, attempt.message) == ("../../x", "two")
    assert importing.log(attempt) == "two\nlines\n"


def test_failures_are_diagnosed_and_masked(importing, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    full = "b,l4,c,failed,2026-01-14,OSError: [Errno 28] No space left on device hf_0123456789\n"
    importing.text(HEADER + FAIL + full)
    crash, disk = importing.attempts()
    assert (crash.outcome, crash.kind) == ("failed", "illegal_memory_access")
    assert (disk.outcome, disk.kind) == ("infra", "disk_full")
    assert "hf_0123456789" not in importing.home.bundles()[0].attempts_path.read_text()


def test_options_fill_in_absent_columns(importing):
    text = "check,outcome,started_at\na,passed,01/02/2026\n"
    importing.text(text, lane="l4", commit="c1", branch="main", date_order="mdy")
    (found,) = importing.attempts()
    assert (found.lane, found.commit, found.branch) == ("l4", "c1", "main")
    assert found.started_at.month == 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CLEAN + PASS.replace("passed", "pased"), ':4: outcome "pased" is not known; did you mean'),
        (HEADER + "a,l4,c,passed,01/02/2026\n", ':2: started_at "01/02/2026" could have'),
        (CLEAN + ",l4,c,passed,2026-01-01\n", ":4: has no check"),
        (CLEAN + "a,l4,c,failed,2026-01-01,x,y\n", ":4: has 7 cells"),
        (CLEAN + 'a,l4,c,failed,2026-01-01,"x\n' + PASS, ":4: a quote is not closed"),
        (CLEAN.replace("lane", "gpu"), ":1: the header has no column lane"),
        (CLEAN.replace("message", "Lane"), ':1: the header has the column "lane" twice'),
        (CLEAN.encode() + b"\xff\n", ":4: is not valid utf-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (AS_JSON + '{"check": "a", "la', ":3: is not one JSON object"),
        (AS_JSON + '{"check":' + "[" * 100_000, ":3: is not one JSON object"),
        (f"[{AS_JSON}]", "is a JSON array"),
        ("", "is empty"),
    ],
    ids=lambda value: "" if len(value) > 55 else None,
)
def test_a_bad_row_is_named_and_its_file_is_left_out(importing, monkeypatch, content, expected):
    monkeypatch.setattr(intake, "_BATCH_EXECUTIONS", 1)  # the good rows are written by then
    assert expected in importing.error(content)


def test_the_limit_counts_unpacked_bytes(importing, monkeypatch):
    monkeypatch.setattr(source, "MAX_FILE_BYTES", 10_000)
    assert "larger than the limit" in importing.error(gzip.compress((CLEAN + PASS * 999).encode()))


@pytest.mark.parametrize("start", ["Traceback (most recent call last):", "The job's last lines:"])
def test_a_message_of_many_lines_is_shown_by_its_cause(importing, start):
    cause = "RuntimeError: CUDA error: an illegal memory access was encountered"
    importing.text(f'{HEADER}a,l4,abc1234,failed,2026-01-13,"{start}\n  File x.py\n{cause}\nbye"')
    assert [attempt.message for attempt in importing.attempts()] == [cause]
