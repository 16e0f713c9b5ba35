from tests.support.engines import command_check, write_matrix
from tests.support.reports import Page


def test_a_nightly_that_fails_writes_its_report(nightowl, tmp_path):
    write_matrix(tmp_path, {"smoke": command_check("raise SystemExit(1)")})

    result = nightowl("run", "--nightly", "--json", "--branch", "topic")

    index = nightowl.home / "report" / "index.html"
    assert (result.status, result.json["report"]) == (1, str(index))
    assert "The night failed in 1 check on cpu." in Page(index).text


def test_a_report_that_cannot_be_written_does_not_hide_the_verdict(nightowl, tmp_path):
    write_matrix(tmp_path, {"smoke": command_check("pass")})
    nightowl.home.mkdir()
    (nightowl.home / "report").write_text("in the way")

    result = nightowl("run", "--nightly")

    assert result.status == 0
    assert "Passed on cpu" in result.out
    assert "the report was not written" in result.err
