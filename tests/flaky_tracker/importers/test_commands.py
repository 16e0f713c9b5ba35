import csv
import io
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flaky_tracker.bundle import Due
from flaky_tracker.export import export
from flaky_tracker.formulas import guard, unguard
from flaky_tracker.home import Home
from flaky_tracker.records import Diagnosis
from flaky_tracker.renames import Renames, record_rename
from flaky_tracker.store import open_store
from tests.support.cli import REPOSITORY
from tests.support.records import attempt, record

HEADER = "check,lane,commit,outcome,started_at\n"
CRASH = Diagnosis(kind="segfault", title="-segfault", signature="012345678901", symptom=True)


def test_a_bad_file_exits_2_and_the_others_are_imported(nightowl, tmp_path):
    (tmp_path / "bad.csv").write_text(f"{HEADER}a,l4,c,passed,2026-01-01\na,l4,c,passed,never\n")
    good = f"{HEADER}b,l4,c,failed,2026-01-01\n".encode()
    result = nightowl("import", "bad.csv", "gone.xml", "-", "--json", stdin=good)
    assert (result.status, result.json["attempts_added"], result.json["duplicates"]) == (2, 1, 0)
    assert 'bad.csv:3: started_at "never"' in result.err
    assert "gone.xml: no such file" in result.err


@pytest.mark.parametrize("row", ["1,a,l4,1.23E+45", "4.5E+11,a,l4,c"])
def test_a_hash_that_a_spreadsheet_rounded_is_refused(importing, row):
    error = importing.error(f"id,{HEADER}{row},passed,2026-01-01\n")
    assert ":2: " in error
    assert "was rounded by a spreadsheet" in error


def test_a_token_reaches_no_file_from_any_field(importing):
    token = "hf_" + "aZ" * 17
    case = f'<testcase name="t[{token}]"><failure message="{token}">a\n{token}</failure></testcase>'
    importing.text(f"<testsuite>{case}</testsuite>")
    row = f'a,l4,c,failed,2026-01-01,unknown,s,{token},"{{""env"":""{token}""}}"'
    importing.text(f"{HEADER.strip()},kind,signature,title,facts\n{row}\n")
    assert {a.check for a in importing.attempts()} == {"t[***]", "a"}
    files = [path for path in importing.home.folder.rglob("*") if path.is_file()]
    assert [path for path in files if token.encode() in path.read_bytes()] == []


def test_a_killed_import_leaves_nothing_and_the_next_tidies_up(nightowl, importing, tmp_path):
    (tmp_path / "long.csv").write_text(HEADER + "a,l4,c,passed,2026-01-01\n" * 400_000)
    with nightowl.start("import", "long.csv") as process:
        while process.poll() is None and not any(
            path.stat().st_size for path in nightowl.home.glob("bundles/**/attempts.jsonl")
        ):
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -9
    assert importing.attempts() == []
    importing.text(f"{HEADER}a,l4,c,passed,2026-01-01\n")
    assert len(list(importing.home.bundles_folder.iterdir())) == 1


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_an_export_imports_as_the_same_attempts(importing, tmp_path, file_format):
    details = {"branch": "main", "config_hash": "007", "facts": {"driver": "570"}, "host": "n1"}
    details |= {"metrics": {"accuracy": 0.25, "correct": 5}, "devices": ["GPU-1"]}
    attempts = [
        attempt(check="=1+1", message='\'=a;"b",\nç', duration_seconds=0.5, **details),
        attempt("failed", 1, diagnosis=CRASH, message="No space left on device", run_id="r"),
        attempt("skipped", 2, purpose="repro", modified=True, pull_request="7"),
    ]
    first = Home(tmp_path / "first")
    record(first, attempts, [Due(id="never", check="maths", lane="l4")])
    stream = io.StringIO()
    with open_store(first) as store:
        originals = list(store.attempts())
        assert export(originals, Renames({}), stream, file_format) == 4
    assert importing.text(stream.getvalue()).errors == []
    assert importing.attempts() == originals
    importing.home = first
    again = importing.text(stream.getvalue())
    assert (again.attempts_added, again.duplicates) == (0, 4)


def test_an_export_carries_a_renamed_checks_state_to_an_empty_home(quick, importing, tmp_path):
    first = Home(tmp_path / "first")
    record(first, [attempt(hour=hour, check="@old", commit=f"c{hour}") for hour in range(60)])
    record(
        first,
        [attempt("failed", 60 + n, check="=new", diagnosis=CRASH, commit="d") for n in range(3)],
    )
    record_rename(first, "@old", "=new")
    assert quick("export", "-o", "all.csv", "--home", "first", "--json").json["attempts"] == 63
    with (tmp_path / "all.csv").open() as stream:
        assert {row["check"] for row in csv.DictReader(stream)} == {"'=new"}
    importing.paths(tmp_path / "all.csv")
    (row,) = quick("status", "--json").json["rows"]
    assert (row["check"], row["attempts"], row["failures"]) == ("=new", 63, 3)


@given(st.text("'=+-@\t\r a"))
def test_a_guarded_cell_is_no_formula_and_reads_back(cell):
    assert not guard(cell).lstrip().startswith(tuple("=+-@"))
    assert not guard(cell).startswith(("\t", "\r"))
    assert unguard(guard(cell)) == cell


def test_the_recorder_is_written_but_never_over_another_file(quick, tmp_path):
    source = (REPOSITORY / "harness" / "in_engine" / "nightowl_recorder.py").read_text()
    assert quick("recorder", "--out", "suite").status == 0
    assert (tmp_path / "suite" / "nightowl_recorder.py").read_text() == source
    (tmp_path / "conftest.py").write_text("mine")
    assert quick("recorder", "--out", "conftest.py").status == 2
    assert (tmp_path / "conftest.py").read_text() == "mine"
