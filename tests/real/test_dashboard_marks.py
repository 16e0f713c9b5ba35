"""From a mark to its attempt, and names and matrices of a real size, in a real Chromium."""

import pytest
from playwright.sync_api import expect

from flaky_tracker.home import Home
from flaky_tracker.markup import page_path
from tests.support.browser import serious_flaws
from tests.support.records import record
from tests.support.reports import HOSTILE, nights, reported

pytestmark = pytest.mark.real

TEST = "tests/entrypoints/openai/test_chat.py::test_chat_streaming[HuggingFaceH4/zephyr-7b-beta-{}]"
LANES = [f"gpu_{n}_queue_nvidia_l4_us_west_2" for n in range(9)]
HOST = "buildkite-gpu-4-queue-i-0a1b2c3d4e5f67890.us-west-2.compute.internal"


@pytest.fixture(scope="module")
def long_history(tmp_path_factory):
    """40 nights, of which the strip shows the last 30. Each has its own commit, host and log."""
    home = Home(tmp_path_factory.mktemp("history"))
    fields = {"host": lambda n: f"h{n}", "logs": lambda n: {"engine": f"{n}.log"}}
    marks = "..X......." + "....X!" + "X." * 12
    bundle = record(home, nights(marks, message=lambda n: f"{HOSTILE} {n}", **fields))
    for n in range(len(marks)):
        (bundle.folder / f"{n}.log").write_text(f"the log of night {n}")
    return reported(home).index.parent


@pytest.fixture(scope="module")
def wide_fleet(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("fleet"))
    failing = [
        nights(".X.X", check=check, lane=lane, host=HOST, message="AssertionError: boom")
        for check in (TEST.format(1), *(f"{'very_long_' * 60}[{n}]" for n in (1, 2)))
        for lane in LANES
    ]
    passing = [nights(".", check=TEST.format(n), lane=LANES[0]) for n in range(2, 140)]
    return reported(home, *failing, *passing).index.parent


def on_mark(nth):
    return {"position": {"x": 6 * nth + 2, "y": 8}}


def test_a_mark_by_mouse_gives_its_commit_host_cause_and_log(page, long_history):
    page.goto((long_history / "matrix.html").as_uri())
    strip, card = page.locator(".marks"), page.get_by_role("dialog")

    strip.hover(**on_mark(3))
    expect(card).to_contain_text("passed")
    expect(card).to_contain_text("h13")
    page.mouse.move(0, 0)
    expect(card).to_be_hidden()
    strip.click(**on_mark(4))

    for part in ("failed", "c975", "h14", "illegal memory access", f"{HOSTILE} 14"):
        expect(card).to_contain_text(part)
    assert serious_flaws(page) == []
    card.get_by_role("link", name="engine log").click()
    expect(page.locator(".log")).to_have_text("the log of night 14")


def test_the_keys_reach_a_failure_that_has_left_the_strip(page, long_history):
    page.goto((long_history / page_path("checks", "maths")).as_uri())
    strip, card = page.locator(".marks"), page.get_by_role("dialog")

    strip.press("ArrowLeft")
    expect(card).to_contain_text("40 of 40")
    for key in ("Home", "Shift+ArrowRight", "Enter"):
        page.keyboard.press(key)

    expect(card).to_be_focused()
    expect(page.locator("#said")).to_contain_text("c963")
    expect(card.get_by_role("button", name="Older failure")).to_be_disabled()
    page.keyboard.press("Escape")
    expect(strip).to_be_focused()
    page.get_by_role("link", name="All 15 failures").press("Enter")
    page.get_by_role("link", name="engine log").last.press("Enter")
    expect(page.locator(".log")).to_have_text("the log of night 2")


def test_a_tap_leads_to_a_host_and_its_faults(page, long_history):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((long_history / "matrix.html").as_uri())
    card = page.get_by_role("dialog")

    page.locator(".marks").tap(**on_mark(6))
    card.get_by_role("button", name="Older", exact=True).tap()

    expect(card.locator(".top")).to_contain_text("infra")
    expect(card).to_be_in_viewport(ratio=1)
    card.get_by_role("link", name="h15").tap()
    expect(page.locator("h1")).to_have_text("h15")
    page.get_by_role("link", name="illegal memory access").first.tap()
    expect(page.locator("h1")).to_have_text("illegal memory access")


# The fewest letters on an average line, among the cells that hold a long text.
NARROWEST = """Math.min(99, ...[...document.querySelectorAll("tbody :is(td, th)")]
    .filter((cell) => cell.innerText.length > 30 && cell.offsetWidth)
    .map((cell) => cell.offsetWidth / 7))"""


@pytest.mark.parametrize("width", [390, 1024, 1280])
def test_long_names_fit_every_page(page, wide_fleet, width):
    page.set_viewport_size({"width": width, "height": 800})
    inner = [page_path("checks", TEST.format(1)), "signatures/*", "hosts/*", "failures/*"]
    for pattern in ("index.html", "matrix.html", "faults.html", "hosts.html", *inner):
        page.goto(min(wide_fleet.glob(pattern)).as_uri())

        assert page.evaluate("document.documentElement.scrollWidth") <= width, pattern
        assert page.evaluate(NARROWEST) >= 12, pattern


def test_a_large_matrix_keeps_its_headers_and_the_readers_place(page, wide_fleet):
    page.goto((wide_fleet / "matrix.html").as_uri())
    names = page.locator(".matrix tbody th")
    page.get_by_role("button", name="Show more").click()
    assert len(set(names.all_inner_texts())) == 141
    far, last_lane = names.nth(130), page.locator(".matrix thead th").last

    expect(page.get_by_text("9 lanes: scroll sideways")).to_be_visible()
    far.scroll_into_view_if_needed()
    page.locator(".scroll").evaluate("(box) => { box.scrollLeft = 9999; }")
    expect(last_lane).to_be_in_viewport(ratio=0.99)
    place = far.bounding_box()
    far.get_by_role("link").click()
    expect(page.locator(".eyebrow")).to_have_text("Check")
    page.go_back()

    expect(last_lane).to_be_in_viewport(ratio=0.99)
    assert far.bounding_box() == pytest.approx(place, abs=2)
    page.select_option("[name=lane]", LANES[0])
    names.nth(90).scroll_into_view_if_needed()
    expect(page.get_by_role("columnheader").last).to_be_in_viewport()


@pytest.mark.parametrize(
    ("query", "why"), [("lane=h100", "no lane “h100”"), ("state=fixed", "state “fixed”")]
)
def test_a_shared_filter_that_matches_nothing_says_so(page, long_history, query, why):
    page.goto(f"{(long_history / 'matrix.html').as_uri()}?{query}")

    expect(page.locator("#nothing")).to_contain_text(why)
    expect(page.locator(".matrix")).to_be_hidden()
    page.get_by_role("button", name="Show all checks").click()
    expect(page.locator(".matrix tbody th")).to_have_text(["maths"])
    assert page.url.endswith("matrix.html")
