"""A real Chromium: the one that NIGHTOWL_CHROMIUM names, else the one on PATH."""

import os
import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Its preloading fetches the style sheet, which a page from disk may not do.
_AXE_OPTIONS = {"preload": False, "resultTypes": ["violations"]}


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


def serious_flaws(page):
    """What axe finds wrong with the page's accessibility, with everything on it unfolded."""
    page.evaluate("document.querySelectorAll('details').forEach((d) => { d.open = true; })")
    found = Axe().run(page, options=_AXE_OPTIONS).response["violations"]
    return [
        (v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")
    ]
