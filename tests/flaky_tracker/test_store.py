"""The same tests run against SQLite and, marked `real`, against PostgreSQL."""

import multiprocessing
import shutil
import socket
import sqlite3
from contextlib import closing

import pytest

from flaky_tracker.bundle import Bundle, Due
from flaky_tracker.home import Home
from flaky_tracker.index import schema, sync
from flaky_tracker.index.database import URL_VARIABLE
from flaky_tracker.index.packing import OUTCOMES
from flaky_tracker.store import open_store
from nightowl_base.errors import InputError
from tests.support.postgres import PASSWORD
from tests.support.records import attempt, record


@pytest.fixture
def local_home(tmp_path, monkeypatch):
    monkeypatch.delenv(URL_VARIABLE, raising=False)
    return Home(tmp_path / "home")


@pytest.fixture
def shared_home(local_home, postgres, monkeypatch):
    monkeypatch.setenv(URL_VARIABLE, postgres.new_database())
    return local_home


@pytest.fixture(params=["local_home", pytest.param("shared_home", marks=pytest.mark.real)])
def home(request):
    return request.getfixturevalue(request.param)


def look(home):
    """Outcomes by id, and the warnings. Records and columns must tell the same story."""
    with open_store(home) as store:
        columns = store.columns()
        attempts = list(store.attempts())
        keyed = list(store.records(columns.key.tolist()))
        assert sorted(a.id for a in keyed) == sorted({a.id for a in attempts})
        assert [OUTCOMES[code] for code in columns.outcome] == [a.outcome for a in keyed]
        assert len(attempts) == len(keyed)
        return {a.id: a.outcome for a in attempts}, [str(problem) for problem in store.problems]


def due(*ids):
    return [Due(id=attempt_id, check="maths", lane="l4") for attempt_id in ids]


def test_queries(home):
    odd = "test[\0'%s" + "".join(map(str, range(3000))) + "]"
    made = [
        attempt("failed", 2, id="abc"),
        attempt("passed", 1, id="abcd", lane="a100"),
        attempt("infra", 3, id="x%z", check=odd),
    ]
    bundle = record(home, made, due("gone"))
    with open_store(home) as store:
        assert list(store.attempts(check="maths", outcomes=["passed", "failed"])) == made[1::-1]
        assert list(store.attempts(lane="a100")) == [made[1]]
        assert list(store.attempts(check=odd)) == [made[2]]
        assert [a.id for a in store.attempts(newest_first=True, limit=2)] == ["gone", "x%z"]
        assert store.find("abc") == (made[0], bundle)
        assert store.find("x%")[0] == made[2]
        assert store.known_ids(["abc", "gone", *map(str, range(2000))]) == {"abc"}
        with pytest.raises(InputError, match="more than one"):
            store.find("ab")
        with pytest.raises(InputError, match="no attempt"):
            store.find("%")
        assert store.problems == []


def test_only_new_lines_are_read(home, monkeypatch):
    bundle = record(home, [attempt(id="a")])
    look(home)
    size, offsets, read_from = bundle.attempts_path.stat().st_size, [], Bundle.read_from
    monkeypatch.setattr(Bundle, "read_from", lambda b, at: offsets.append(at) or read_from(b, at))
    look(home)
    assert offsets == []
    bundle.append([attempt("failed", id="b")])
    assert look(home) == ({"a": "passed", "b": "failed"}, [])
    assert offsets == [size]


def test_a_rewritten_bundle_is_read_again(home):
    bundle = record(home, [attempt(id="a"), attempt(id="b")])
    look(home)
    bundle.attempts_path.write_text(bundle.attempts_path.read_text().replace('"a"', '"z"'))
    bundle.append([attempt(id="c")])
    assert set(look(home)[0]) == {"z", "b", "c"}


def test_an_id_counts_once_and_a_pass_never_hides_its_failure(home):
    record(home, [attempt("passed", 0, id="a"), attempt(id="b")])
    second = record(home, [attempt("failed", 1, id="a"), attempt(id="b"), attempt(id="c")])
    assert look(home)[0] == {"a": "failed", "b": "passed", "c": "passed"}
    shutil.rmtree(second.folder)
    assert look(home)[0] == {"a": "passed", "b": "passed"}


def test_missing_is_the_plan_less_the_attempts_once_the_run_is_over(home):
    bundle = record(home, [attempt(id="a")], due("a", "b", "c"))
    with bundle.running():
        assert look(home)[0] == {"a": "passed"}
    assert look(home)[0] == {"a": "passed", "b": "missing", "c": "missing"}
    late = record(home, [attempt("skipped", id="b")])
    assert look(home)[0] == {"a": "passed", "b": "skipped", "c": "missing"}
    shutil.rmtree(late.folder)
    assert look(home)[0]["b"] == "missing"


def test_bad_bundles_are_named_each_time_and_good_attempts_count(home):
    bad_line, cut, no_plan, newer = (record(home, [attempt(id=name)]) for name in "abcd")
    with bad_line.attempts_path.open("a") as stream:
        stream.write("nonsense\n")
    bad_line.append([attempt(id="after")])
    with cut.attempts_path.open("a") as stream:
        stream.write('{"id": "to')
    no_plan.plan_path.write_text("{")
    newer.plan_path.write_text('{"format": 99}')
    for _ in range(2):
        outcomes, problems = look(home)
        assert set(outcomes) == {"a", "after", "b", "c"}
        assert sorted(problem.split(": ")[0] for problem in problems) == sorted(
            map(
                str,
                [
                    f"{bad_line.attempts_path}:2",
                    cut.attempts_path,
                    no_plan.plan_path,
                    newer.plan_path,
                ],
            )
        )
    cut.append([attempt(id="mended")])
    outcomes, problems = look(home)
    assert "mended" in outcomes
    assert len(problems) == 3


def test_a_bundle_larger_than_a_chunk(home, monkeypatch):
    monkeypatch.setattr(schema, "CHUNK_ATTEMPTS", 4)
    bundle = record(home, [attempt(id=str(n)) for n in range(9)])
    record(home, [attempt(id="other")])
    assert len(look(home)[0]) == 10
    shutil.rmtree(bundle.folder)
    assert set(look(home)[0]) == {"other"}


def test_an_interrupted_bulk_sync_leaves_the_index_as_it_was(local_home, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def tables():
        with closing(sqlite3.connect(local_home.index_path)) as connection:
            return sorted(connection.execute("SELECT name FROM sqlite_master"))

    monkeypatch.setattr(sync, "BULK_BYTES", 0)
    look(local_home)
    before = tables()
    record(local_home, [attempt(id="a")])
    with monkeypatch.context() as patch:
        patch.setattr(sync.Packer, "save_new_words", interrupt)
        with pytest.raises(KeyboardInterrupt):
            look(local_home)
    assert tables() == before
    assert look(local_home) == ({"a": "passed"}, [])
    assert tables() == before


def write_and_look(home, writer):
    bundle = record(home, [])
    for step in range(3):
        bundle.append([attempt(id=f"{writer}-{step}", check=f"check-{writer}")], durable=False)
        with open_store(home) as store:
            assert len(list(store.attempts(check=f"check-{writer}"))) == step + 1
            assert store.problems == []


def run_at_once(homes):
    fork = multiprocessing.get_context("fork")
    writers = [fork.Process(target=write_and_look, args=(h, n)) for n, h in enumerate(homes)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * len(homes)


def test_sixteen_writers_lose_nothing(home):
    run_at_once([home] * 16)
    assert len(look(home)[0]) == 48
    with open_store(home) as store:
        columns = store.columns()
        checks = [columns.words.series[code].check for code in columns.series]
        assert checks == [a.check for a in store.records(columns.key.tolist())]


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(path.read_bytes()[:-8192] + b"\xff" * 8192),
        lambda path: run_sql(path, f"DROP TABLE {schema.attempts.name}"),
        lambda path: run_sql(path, f"UPDATE {schema.chunks.name} SET packed = zeroblob(49)"),
        lambda path: run_sql(path, f"DELETE FROM {schema.words.name}"),
    ],
)
def test_a_damaged_index_is_rebuilt(local_home, damage):
    record(local_home, [attempt(hour=hour) for hour in range(50)])
    expected, _ = look(local_home)
    damage(local_home.index_path)
    outcomes, (warning,) = look(local_home)
    assert outcomes == expected
    assert "rebuilt from the bundles" in warning
    assert look(local_home) == (expected, [])


def test_an_index_of_another_version_is_rebuilt(local_home):
    record(local_home, [attempt(id="a")])
    run_sql(local_home.index_path, "PRAGMA user_version = 99")
    assert look(local_home) == ({"a": "passed"}, [])


def test_an_index_that_cannot_be_written_is_replaced_by_one_in_memory(local_home):
    record(local_home, [attempt(id="a")])
    local_home.index_path.mkdir()
    outcomes, (warning,) = look(local_home)
    assert outcomes == {"a": "passed"}
    assert "into memory" in warning


@pytest.mark.parametrize(
    "url", ["hunter2", "mysql://u:hunter2@127.0.0.1/d", "postgresql://u:a@hunter2@127.0.0.1/d"]
)
def test_a_bad_address_is_refused_without_quoting_it(local_home, monkeypatch, url):
    monkeypatch.setenv(URL_VARIABLE, url)
    with pytest.raises(InputError, match="should read postgresql://") as caught:
        look(local_home)
    assert "hunter2" not in str(caught.value)


def test_a_database_that_is_down_leaves_the_local_index(local_home, monkeypatch):
    pytest.importorskip("psycopg")
    record(local_home, [attempt(id="a")])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}/d"
        monkeypatch.setenv(URL_VARIABLE, f"postgres://u:hunter2@{address}")
        outcomes, (warning,) = look(local_home)
    assert outcomes == {"a": "passed"}
    assert address in warning
    assert "hunter2" not in warning


@pytest.mark.real
def test_homes_share_rows_and_drop_only_their_own(shared_home, tmp_path):
    homes = [Home(tmp_path / f"host-{n}") for n in range(16)]
    run_at_once(homes)
    assert len(look(shared_home)[0]) == 48
    copy = Home(shutil.copytree(homes[1].folder, tmp_path / "copy"))
    shutil.rmtree(copy.bundles_folder)
    shutil.rmtree(homes[2].folder)
    assert len(look(copy)[0]) == len(look(homes[2])[0]) == 48
    shutil.rmtree(homes[0].bundles_folder)
    assert len(look(homes[0])[0]) == 45


@pytest.mark.real
def test_bundles_written_during_an_outage_are_indexed_later(shared_home, postgres, tmp_path):
    record(shared_home, [attempt(id="before")])
    with open_store(shared_home) as store:
        postgres.stop()
        try:
            record(shared_home, [attempt(id="during")])
            assert store.known_ids(["before", "during"]) == {"before", "during"}
            assert "cannot be used" in str(store.problems[0])
            assert PASSWORD not in str(store.problems[0])
        finally:
            postgres.start()
    look(shared_home)
    assert look(Home(tmp_path / "other")) == ({"before": "passed", "during": "passed"}, [])
