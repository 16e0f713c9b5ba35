import os
from unittest import mock

import pytest

from tests.support.fleet import Fleet


@pytest.fixture
def fleet(nightowl, tmp_path, monkeypatch):
    """This process then works in its checkout, as a step of a pipeline does."""
    fleet = Fleet(tmp_path, nightowl.env)
    monkeypatch.chdir(fleet.checkout.folder)
    with mock.patch.dict(os.environ, fleet.environment, clear=True):
        yield fleet
