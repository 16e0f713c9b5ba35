from pathlib import Path

import pytest

from tests.support.real import real_nightowl


@pytest.fixture
def real(tmp_path):
    """The program on real vLLM: the user's cache, data and device locks, and a home of its own."""
    return real_nightowl(tmp_path)


@pytest.fixture(scope="session")
def engine_python(tmp_path_factory):
    """The Python of the real engine, which is installed if need be."""
    nightowl = real_nightowl(tmp_path_factory.mktemp("install"))
    result = nightowl("engine", "install", "--json", timeout=1800)
    assert result.status == 0, result.err
    return Path(result.json["python"])
