import json

from flaky_tracker.markup import page_path
from flaky_tracker.report import failures, marks
from flaky_tracker.report.names import LONGEST_NAME, shortened
from tests.support.histories import IMA, OOM
from tests.support.reports import Page, nights, reported


def marks_file(home):
    (path,) = (home.report_folder / "marks").iterdir()
    return path.name, json.loads(path.read_text().partition("=")[2].rstrip(";\n"))


def words(column):
    return [column["words"][code] for code in column["codes"]]


def test_past_the_budget_a_mark_keeps_its_commit_host_and_fault(home, monkeypatch):
    monkeypatch.setattr(marks, "MOST_WHOLE_RECORDS", 2)
    fields = {"host": lambda n: f"h{n}", "message": lambda n: f"m{n}"}

    reported(home, nights("X..", url="javascript:alert(1)", **fields))

    _, file = marks_file(home)
    assert file["outcomes"] == "011"
    assert words(file["commits"]) == ["c998", "c999", "c1000"]
    assert words(file["hosts"]) == [["h0", page_path("hosts", "h0")], ["h1", None], ["h2", None]]
    assert words(file["faults"])[0] == [IMA.title, page_path("signatures", IMA.signature)]
    assert {n: found[1:] for n, found in file["details"].items()} == {
        "0": ["m0", []],
        "2": ["m2", []],
    }


def test_a_page_of_an_earlier_report_cannot_load_a_later_ones_marks(home):
    reported(home, nights("..", ago=1))
    earlier, _ = marks_file(home)

    reported(home, nights("X"))

    assert marks_file(home)[0] != earlier


def test_each_check_gets_a_page_of_failures_before_any_gets_a_second(home, monkeypatch):
    monkeypatch.setattr(failures, "FAILURES_ON_A_PAGE", 4)
    monkeypatch.setattr(failures, "MOST_LISTED_FAILURES", 12)

    reported(home, nights("X" * 20, message=lambda n: f"<{n}>"), nights("X." * 6, check="other"))

    *_, second, other = map(Page, sorted((home.report_folder / "failures").iterdir()))
    assert [n for n in range(20) if f"<{n}>" in second.text] == [12, 13, 14, 15]
    assert "lead to the older ones" in second.text
    assert "1 to 4 of the 6 attempts" in other.text


def test_a_hosts_page_has_only_its_own_faults(home):
    reported(home, nights("XX", host="a"), nights("!", host="b", check="load", fault=OOM))

    text = Page(home.report_folder / page_path("hosts", "b")).text
    assert OOM.title in text
    assert IMA.title not in text
    assert page_path("hosts", "b") in Page(home.report_folder / "hosts.html").links


def test_a_host_in_two_lanes_has_each_lanes_count(home):
    reported(home, nights("XX", host="a"), nights("XXX", host="a", lane="cpu"))

    text = Page(home.report_folder / "hosts.html").text
    assert [f"\N{MULTIPLICATION SIGN}{count}" in text for count in (2, 3, 5)] == [True, True, False]


def test_long_names_stay_apart_wherever_they_differ():
    names = {shortened("x" * place + "y" + "x" * (999 - place)) for place in range(1000)}

    assert len(names) == 1000
    assert max(map(len, names)) <= LONGEST_NAME
