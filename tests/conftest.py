import os
import signal

import pytest
from hypothesis import settings

from tests.support.cli import REPOSITORY, Nightowl, sealed_environment
from tests.support.engines import Journal, write_sums
from tests.support.postgres import running_postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def nightowl(tmp_path):
    """The program, with a home and a cache of its own, working in `tmp_path`."""
    write_sums(tmp_path / "gsm8k")
    return Nightowl(tmp_path, sealed_environment(tmp_path))


@pytest.fixture
def quick(nightowl, capsys):
    """The same program and home, called within this process."""
    from tests.support.in_process import InProcess

    return InProcess(nightowl, capsys)


@pytest.fixture
def journal(tmp_path):
    """What the scripted engines of this test did. None of their processes may outlive it."""
    journal = Journal(tmp_path)
    yield journal
    survivors = journal.survivors()
    for pid in survivors:
        os.kill(pid, signal.SIGKILL)
    assert not survivors


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def reference_data():
    """Outside data that is not part of the project: GSM8K, public logs, JUnit samples."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared/data, which the project does not ship")
    return folder
