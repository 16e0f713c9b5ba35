"""The dashboard in a real Chromium, opened from disk."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from flaky_tracker.demo import write_demo
from flaky_tracker.home import Home
from flaky_tracker.records import now
from tests.support.browser import serious_flaws
from tests.support.reports import HOSTILE, nights, reported

pytestmark = pytest.mark.real

PAGES = (
    *("index", "matrix", "faults", "hunts", "hosts", "checks/gsm8k-qwen3*", "signatures/*"),
    *("hunts/*bisect*", "hunts/*isolate*", "logs/*engine*", "hosts/*", "failures/*"),
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"))[0].index.parent


def clipboard(page):
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def test_filter_and_drill_down(page, demo):
    page.goto((demo / "index.html").as_uri())
    expect(page.locator("h1")).to_contain_text("The night failed in 4 checks")
    page.get_by_role("link", name="Matrix").click()
    checks = page.locator(".matrix tbody th")
    page.wait_for_url("**/matrix.html")
    page.keyboard.press("/")
    page.keyboard.type("GSM")
    page.select_option("[name=sort]", "rate")
    page.select_option("[name=lane]", "mi300")
    expect(checks).to_have_text(["gsm8k-qwen3-8b", "gsm8k-qwen1.5-moe"])
    page.select_option("[name=lane]", "l4")
    page.select_option("[name=state]", "flaky")

    assert page.url.endswith("?q=GSM&state=flaky&lane=l4&sort=rate")
    page.reload()
    expect(checks).to_have_text(["gsm8k-qwen1.5-moe"])

    checks.get_by_role("link").click()
    page.locator(".plot").first.press("ArrowLeft")
    expect(page.locator(".readout").first).to_contain_text("1 of 2 failed")
    page.get_by_role("link", name="illegal memory access").first.click()
    expect(page.locator("mark")).to_contain_text("an illegal memory access was encountered")
    expect(page.locator(".command").first).to_contain_text("gsm8k-qwen1.5-moe")
    page.get_by_role("link", name="engine log").first.click()
    expect(page.locator("mark")).to_be_in_viewport()


@pytest.mark.parametrize(("width", "theme"), [(1440, "light"), (390, "dark")])
def test_every_page_is_accessible_and_fits(page, demo, width, theme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=theme)
    for pattern in PAGES:
        page.goto(min(demo.glob(f"{pattern}.html")).as_uri())

        assert serious_flaws(page) == [], pattern
        assert page.evaluate("document.documentElement.scrollWidth") <= width, pattern


@pytest.mark.parametrize("width", [1024, 1280])
def test_the_demos_matrix_keeps_its_last_lane(page, demo, width):
    page.set_viewport_size({"width": width, "height": 900})

    page.goto((demo / "matrix.html").as_uri())

    expect(page.locator(".matrix thead th").last).to_be_in_viewport(ratio=0.99)


def test_the_theme_is_kept_across_pages(page, demo):
    background = "getComputedStyle(document.body).backgroundColor"
    page.goto((demo / "index.html").as_uri())
    light = page.evaluate(background)

    page.get_by_role("button", name="Dark theme").click()
    page.get_by_role("link", name="Hosts").click()

    expect(page.get_by_role("button", name="Light theme")).to_be_visible()
    assert page.evaluate(background) != light


def test_a_long_matrix_with_hostile_names_on_an_aged_page(page, tmp_path):
    others = [nights(".", check=f"test_{n}") for n in range(150)]
    report = reported(Home(tmp_path), nights("X", check=HOSTILE, message=HOSTILE), *others)
    page.clock.set_fixed_time(now() + timedelta(days=3))

    page.goto(report.index.as_uri())
    expect(page.locator("#aged")).to_contain_text("3 days old")
    page.get_by_role("button", name="Copy").first.press("Enter")
    assert clipboard(page) == report.summary["next"].command
    page.get_by_role("link", name="Matrix", exact=True).click()
    checks = page.locator(".matrix tbody th")
    expect(checks).to_have_count(100)
    page.get_by_role("button", name="Show more").click()
    expect(checks).to_have_count(151)
    page.fill("[name=q]", "<img")
    expect(checks).to_have_text([HOSTILE])
