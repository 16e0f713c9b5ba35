"""A real Chromium: the one that NIGHTOWL_CHROMIUM names, else the one on PATH."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def chromium():
    program = os.environ.get("NIGHTOWL_CHROMIUM") or next(
        filter(None, map(shutil.which, _NAMES)), None
    )
    if program is None:
        raise RuntimeError("no Chromium is on PATH; install one, or set NIGHTOWL_CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        try:
            yield browser
        finally:
            browser.close()
