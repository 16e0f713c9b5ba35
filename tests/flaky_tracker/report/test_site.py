import json
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from flaky_tracker.markup import page_path
from flaky_tracker.records import Diagnosis, Step
from flaky_tracker.report import logs
from flaky_tracker.report.publish import MANIFEST, publish
from flaky_tracker.report.summary import SIMULATED
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB
from tests.support.histories import FIVE_OF_48, IMA
from tests.support.records import record
from tests.support.reports import HOSTILE, Page, nights, reported


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_demo_tells_its_cases_and_every_link_stays_inside(quick, home, tmp_path):
    result = quick("demo", "--out", tmp_path / "demo", "--json")

    faults = {f["checks"][0]: (f["state"], sorted(f["lanes"])) for f in result.json["faults"][::-1]}
    assert (
        faults.items()
        >= {
            "gsm8k-qwen1.5-moe": ("flaky", ["l4"]),
            "awq-gemma-26b": ("regressed", ["l4"]),
            "sleep-wake-qwen3.5": ("fixed", ["mi300"]),
            "platform": ("failing", ["wsl-rocm"]),
            "throughput-glm4.1v": ("fixed", ["a100", "l4"]),
        }.items()
    )
    assert not home.folder.exists()
    paths = list((tmp_path / "demo").rglob("*.html"))
    folders = {"demo", "nights", "checks", "signatures", "hunts", "logs", "hosts", "failures"}
    assert {path.parent.name for path in paths} == folders
    for path in paths:
        page = Page(path)
        assert SIMULATED in page.text
        for link in set(page.links) - {"data:,"}:
            assert link.startswith("#") or (path.parent / urlsplit(link).path).is_file(), link
    assert "imulated" in quick("status", "--home", result.json["home"]).err


def test_the_figures_are_those_of_status(quick, home):
    record(home, nights(FIVE_OF_48))

    (row,), result = quick("status", "--json").json["rows"], quick("report", "--json")

    (fault,) = result.json["faults"]
    keys = ("state", "failures", "attempts", "interval")
    assert [fault[key] for key in keys] == [row[key] for key in keys]
    assert result.json["index"] == str(home.report_folder / "index.html")
    assert "5 of 48 5\N{EN DASH}22%" in Page(home.report_folder / "index.html").text
    assert json.loads((home.report_folder / "summary.json").read_text())["faults"] == [fault]


@pytest.mark.parametrize(("marks", "status"), [(".", 0), ("X", 1), ("!", 3)])
def test_only_check_exits_by_the_verdict(quick, home, marks, status):
    record(home, nights(marks))

    assert (quick("report").status, quick("report", "--check").status) == (0, status)


def test_an_empty_history_shows_how_to_start(home):
    assert "nightowl run --nightly" in Page(reported(home).index).text


def test_users_text_stays_text(home):
    fault = Diagnosis(kind="unknown", title=HOSTILE, signature=HOSTILE, excerpt=f"```\n{HOSTILE}")
    texts = dict.fromkeys(("check", "lane", "host", "commit", "message"), HOSTILE)
    steps, url = [Step(HOSTILE, "not_verified", HOSTILE)], "javascript:alert(1)"
    attempts = nights("..X", fault=fault, steps=steps, url=url, metrics={HOSTILE: 0.5}, **texts)

    report = reported(home, attempts, title=HOSTILE)

    for path in home.report_folder.rglob("*.html"):
        page = Page(path)
        assert HOSTILE in page.text
        assert not [e for e in page.elements if e[0] == "img" or "onerror" in dict(e[1])]
        assert not [link for link in page.links if link.startswith("javascript")]
    assert shlex.split(report.summary["next"].command)[-1] == HOSTILE
    markdown = (home.report_folder / "summary.md").read_text()
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert "<img" not in html
    assert "<a " not in html
    assert "@here" not in html.partition("</pre>")[2]


def test_caveats_and_silence_are_shown(home):
    steps = [Step("memory freed", "not_verified", "no device")]
    weak = nights("..", steps=steps, notes=["This gate cannot fail."])

    report = reported(home, weak, nights(".", ago=1, check="quiet"))

    for text in (Page(report.index).text, report.index.with_name("summary.md").read_text()):
        assert "Not verified: memory freed" in text
        assert "This gate cannot fail" in text
        assert "ilent: quiet" in text
    cells = [dict(attrs) for _, attrs in Page(report.index.with_name("matrix.html")).elements]
    assert [c["data-states"] for c in cells if "data-states" in c] == ["missing", "passing caveat"]


def test_logs_are_copied_around_the_deciding_line_or_noted(home, monkeypatch):
    monkeypatch.setattr(logs, "MOST_LOGS", 3)
    paths = {"engine": "e.log", "gone": "gone.log", "outside": "../../secret", "late": "e.log"}
    fault = replace(IMA, log="engine", line=5000)
    (attempt,) = nights("X", fault=fault, logs=paths, url="https://ci.example/1")
    lines = "".join(f"\x1b[31m<b>line {n}\n" for n in range(1, 10_001))
    (record(home, [attempt]).folder / "e.log").write_text(lines)
    (home.folder / "secret").write_text("private")

    first = Page(reported(home).index)

    for note in ("gone: missing", "outside: missing", "late: past the report's budget"):
        assert note in first.text
    assert "https://ci.example/1" in first.links
    (copy,) = (home.report_folder / "logs").iterdir()
    assert f"logs/{copy.name}#deciding" in first.links
    assert '<mark id="deciding" data-line="5000">&lt;b&gt;line 5000</mark>' in copy.read_text()
    assert "3,999 lines left out" in Page(copy).text
    assert "line 10000" in Page(copy).text


def test_a_check_shows_its_baseline_and_flipped_questions(home):
    metrics = {"accuracy": 0.25, "baseline_accuracy": 0.5}
    lanes = [nights(".X", lane=x, metrics=metrics, logs={"flipped": x}) for x in ("l4", "a100")]
    bundle = record(home, lanes[0] + lanes[1])
    flip = {"flip": "lost", "question": "Two and two?", "answer": HOSTILE}
    (bundle.folder / "l4").write_text(json.dumps(flip))
    (bundle.folder / "a100").write_text("{torn")

    reported(home)

    text = Page(home.report_folder / page_path("checks", "maths")).text
    for part in ("25% (baseline 50%)", "Two and two?", HOSTILE, "The log: damaged"):
        assert part in text


def test_the_summary_fits_a_ci_page(home):
    failing = [nights("X", check=f"{n}{'@' * 9000}", message="*" * 9000) for n in range(40)]

    reported(home, *failing)

    summary = (home.report_folder / "summary.md").read_bytes()
    assert len(summary) < MIB / 2
    assert summary.count(b"- **failed**") == 15
    assert b"And 25 more attempts." in summary


def test_only_the_reports_own_files_are_replaced_or_removed(tmp_path):
    site = tmp_path / "site"
    publish(site, [("index.html", "old"), ("checks/a.html", "a"), ("logs/b.html", "b")])
    for path in (site / "CNAME", site / "checks" / "mine.html", tmp_path / "beside"):
        path.write_text("mine")
    (site / MANIFEST).write_text((site / MANIFEST).read_text() + "../beside\n")

    publish(site, [("index.html", "new")])

    left = {str(path.relative_to(tmp_path)) for path in contents(tmp_path)}
    own = {"site/index.html", f"site/{MANIFEST}"}
    assert left == own | {"site/CNAME", "site/checks/mine.html", "beside"}
    with pytest.raises(InputError, match="CNAME: is not from an earlier report"):
        publish(site, [("CNAME", "x")])


@pytest.mark.parametrize(("step", "at"), [("write_bytes", 2), *(("rename", n) for n in range(5))])
def test_a_failed_write_leaves_the_earlier_report(tmp_path, monkeypatch, step, at):
    publish(tmp_path, [("a.html", "old"), ("gone.html", "old"), ("index.html", "old")])
    before, real, calls = contents(tmp_path), getattr(Path, step), iter(range(99))

    def failing(path, argument):
        if next(calls) == at:
            raise OSError("the disk is full")
        return real(path, argument)

    monkeypatch.setattr(Path, step, failing)
    with pytest.raises(OSError, match="full"):
        publish(tmp_path, [("a.html", "new"), ("checks/b.html", "new"), ("index.html", "new")])

    assert contents(tmp_path) == before
