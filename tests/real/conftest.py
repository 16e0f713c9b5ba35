from pathlib import Path

import pytest

from tests.support.browser import chromium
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


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """No test may see a console error, a dialog, or a request for anything but a file."""
    clipboard = ["clipboard-read", "clipboard-write"]
    context = browser.new_context(permissions=clipboard, offline=True, has_touch=True)
    page, trouble = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda sent: sent.url.startswith("file:") or trouble.append(sent.url))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    yield page
    context.close()
    assert not trouble
