"""Violations, changes, steps, shrinks and bisections on their pages, in a real Chromium."""

import pytest
from playwright.sync_api import expect

from flaky_tracker.home import Home
from flaky_tracker.markup import page_path
from tests.support import stored_answers
from tests.support.browser import serious_flaws
from tests.support.reports import HOSTILE, reported

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("answers"))
    stored_answers.record_traffic(home)
    stored_answers.record_changes(home)
    stored_answers.record_bisections(home)
    for is_finished in (False, True):
        stored_answers.record_shrink(home, is_finished=is_finished)
    return reported(home).index.parent


@pytest.fixture
def visit(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    yield lambda path: page.goto((site / path).as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_violation_has_its_request_and_both_answers(page, visit):
    visit(page_path("checks", "traffic"))
    expect(page.locator(".tiles div").first).to_have_text("requests131")
    expect(page.locator(".reach")).to_contain_text("Not verified: preemption")
    assert serious_flaws(page) == []

    for follow in (None, page.locator(".broken a"), "signature"):
        if follow == "signature":
            visit(page_path("signatures", "5eed"))
        elif follow:
            follow.click()
            page.wait_for_url("**/logs/*#violation-1")
        panels = page.locator(".exchange > div")
        expect(panels).to_contain_text([HOSTILE, "In company", "Alone"])
        expect(panels.locator("mark")).to_have_text([f"two {HOSTILE}", f"six {HOSTILE}"])


def test_a_check_names_each_of_its_changes(page, visit):
    visit(page_path("checks", "changing"))

    rows = page.locator("#changes tbody tr")
    expect(rows).to_contain_text(["likeliest at c926", "likeliest at c946", "likeliest at c986"])
    expect(rows.locator(".tag")).to_have_text(["rose", "fell", "rose"])
    expect(page.locator(".flag")).to_have_text(["1", "2", "3"])


def test_a_metrics_step_leads_its_check_and_is_on_its_chart(page, visit):
    visit(page_path("checks", "speed"))

    expect(page.get_by_text("between c988 and c989")).to_be_in_viewport()
    flag, plot = page.locator(".flag"), page.locator(".plot").bounding_box()
    expect(flag).to_contain_text("step: ")
    at = page.locator(".plot .change").bounding_box()["x"]
    assert (at - plot["x"]) / plot["width"] == pytest.approx(28 / 39, abs=0.03)


def test_a_shrink_has_its_progress_its_result_and_its_script(page, visit, site):
    visit("hunts.html")
    expect(page.get_by_role("row").filter(has_text="interrupted")).to_contain_text(
        "After 7 runs, the fault has shown with 2 requests, down from 131."
    )

    page.get_by_role("row").filter(has_text="shrunk").get_by_role("link").click()

    expect(page.locator(".levels .count")).to_have_text(["131", "14", "2"])
    expect(page.locator("#result .said")).to_have_text([HOSTILE] * 2)
    script = page.get_by_role("link", name="Download").get_attribute("href")
    assert (site / "hunts" / script).read_text() == stored_answers.SCRIPT
    expect(page.locator("#script")).to_contain_text(f"python3 {script.rpartition('/')[2]} http")
    assert serious_flaws(page) == []


def test_a_bisection_by_metric_or_for_a_fix_says_what_it_sought(page, visit):
    visit(page_path("hunts", "metric"))
    expect(page.locator("h1")).to_have_text("Bisect traffic on l4 by speed")
    expect(page.locator(".blamed")).to_contain_text("901")
    expect(page.locator("main")).not_to_contain_text("failed")

    visit(page_path("hunts", "fix"))
    expect(page.locator("h1")).to_contain_text("across releases, to find the fix")
    expect(page.locator("main")).to_contain_text("fixed by v0.30.0")
    assert "culprit" not in page.locator("main").inner_html()
