"""The nights' pages in a real Chromium, opened from disk."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from flaky_tracker.demo import write_demo
from flaky_tracker.records import now
from tests.support.browser import serious_flaws
from tests.support.engines import write_matrix
from tests.support.offers import run_offered
from tests.support.repos import Repo

pytestmark = pytest.mark.real

LONG_TEST = (
    "tests/entrypoints/openai/test_chat.py::test_chat_streaming[HuggingFaceH4/zephyr-7b-beta]"
)


def imported(quick, marks_by_lane, check="gsm8k"):
    """Import a CSV whose first lane runs before midnight UTC, and its second after. Report it."""
    midnight = now().replace(hour=0, minute=0, second=0) - timedelta(days=now().hour == 0)
    nights = max(map(len, marks_by_lane.values()))
    rows = ["check,lane,commit,outcome,started_at,host,message"]
    for (lane, marks), minutes in zip(marks_by_lane.items(), (-30, 30), strict=False):
        for n, mark in enumerate(marks):
            at = midnight + timedelta(days=n + 1 - nights, minutes=minutes)
            result = (
                f"failed,{at},{lane}-1,KeyError: 7" if mark == "X" else f"passed,{at},{lane}-1,"
            )
            rows.append(f"{check},{lane},c{n},{result}")
    (quick.folder / "history.csv").write_text("\n".join(rows))
    quick("import", "history.csv")
    quick("report")
    return (quick.home / "report/index.html").as_uri()


def test_an_imported_night_across_midnight_and_those_before_it(page, quick):
    page.goto(imported(quick, {"l4": "..X.X", "a100": "....."}))
    headline, leads = page.locator("h1"), page.locator(".leads")
    expect(headline).to_have_text("The night failed in 1 check on l4.")
    expect(leads).to_contain_text("2 of 5 attempts failed")
    expect(page.locator(".command")).to_have_count(0)

    page.get_by_role("link", name="Previous night").click()
    expect(headline).to_have_text("The night passed on a100 and l4.")
    page.get_by_role("link", name="Previous night").press("Enter")
    expect(leads).to_contain_text("Its first failure, after 2 clean attempts")
    expect(page.locator("#news")).to_contain_text("gsm8k on l4 (was passing)")
    page.get_by_role("link", name="Next night").click()
    expect(headline).to_contain_text("passed")

    page.get_by_role("link", name="All nights").click()
    expect(page.locator("tbody .tag")).to_have_text(["failed", "passed", "failed", *["passed"] * 2])
    page.locator("tbody a").last.click()
    expect(page.locator("main")).not_to_contain_text("KeyError")
    expect(page.get_by_role("link", name="Previous night")).to_have_count(0)

    page.get_by_role("link", name="Night", exact=True).click()
    page.locator(".lanes .marks").first.press("Enter")
    page.keyboard.press("Home")
    page.locator('a[href*="nights/"]:not([rel])').click()
    expect(page.locator("#news")).to_contain_text("There is no earlier night")


def test_a_silent_lane_is_news_and_its_command_runs(page, quick, nightowl, tmp_path):
    write_matrix(tmp_path, {"gsm8k": {"kind": "command", "command": ["true"]}})
    page.goto(imported(quick, {"l4": "...", "cpu": ".."}))

    expect(page.locator("#news")).to_contain_text("It has fallen silent.")
    expect(page.locator(".leads")).to_contain_text("from cpu-1.")
    page.locator(".leads").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()

    assert run_offered(nightowl, page.evaluate("navigator.clipboard.readText()")).status == 0


def test_the_commands_on_a_bisections_page_run_as_copied(page, nightowl, tmp_path):
    repo = Repo(tmp_path / "repo")
    good, bad, _ = repo.line(["exit 0", "exit 1", "exit 0"])
    nightowl("bisect", "--good", good, "--bad", bad, "--", "./check.sh", cwd=repo.folder)
    nightowl("report")
    page.goto(next((nightowl.home / "report/hunts").iterdir()).as_uri())

    for label, answer in (("Once HEAD has a fix", "Fixed."), ("Repeat", "The culprit is")):
        button = page.locator(f"dt:text-is('{label}') + dd button")
        button.click()
        expect(button).to_have_text("Copied")
        assert answer in run_offered(nightowl, page.evaluate("navigator.clipboard.readText()")).out


def test_long_names_fit_a_nights_pages(page, quick):
    first = imported(
        quick, {"gpu_4_queue_nvidia_l4_us_west_2": "..X", "amd_mi300_8": ".."}, LONG_TEST
    )
    for width in (390, 1024):
        page.set_viewport_size({"width": width, "height": 900})
        for address in (first.replace("index.html", "nights.html"), first):
            page.goto(address)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".leads tbody th").first.bounding_box()["width"] > 250


def test_the_demo_leads_with_the_new_answers(page, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 900})
    page.goto(write_demo(tmp_path)[0].index.as_uri())
    leads = page.locator(".leads tbody tr")

    expect(page.locator(".notice")).to_contain_text("Simulated")
    expect(page.get_by_role("button", name="Copy")).to_have_count(0)
    for part in ("began to fail together", "Keep penalty masks", "python3 repro-"):
        expect(leads.first).to_contain_text(part)
    expect(leads.first).to_be_in_viewport(ratio=1)
    expect(leads.filter(has_text="headroom_gib fell")).to_contain_text("Culprit")
    expect(leads.filter(has_text="The shrink is under way")).to_contain_text("down from 1,319")
    script = leads.first.get_by_role("link", name="Download the script").get_attribute("href")
    assert "simulated" in (tmp_path / script).read_text()

    leads.first.get_by_role("link", name="both answers").click()
    for part in ("The three primary colours are", "called the basic ones", "red, yellow and blue"):
        expect(page.locator(".violation")).to_contain_text(part)
    page.go_back()
    leads.first.get_by_role("link", name="traffic-qwen3").click()
    expect(page.locator(".tiles").first).to_contain_text("preemptions")

    page.goto((tmp_path / "nights.html").as_uri())
    assert serious_flaws(page) == []
    page.locator("tbody a").nth(1).click()
    assert serious_flaws(page) == []
