import pytest

from tests.support.imports import Importing


@pytest.fixture
def importing(tmp_path, monkeypatch):
    monkeypatch.delenv("NIGHTOWL_DATABASE_URL", raising=False)
    return Importing(tmp_path)
