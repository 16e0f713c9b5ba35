import pytest

from flaky_tracker.home import Home


@pytest.fixture
def home(tmp_path):
    """The same home as the `nightowl` and `quick` fixtures use."""
    return Home(tmp_path / "home")
