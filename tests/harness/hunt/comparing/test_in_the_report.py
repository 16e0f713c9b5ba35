"""The report reads the gates' logs and the hunts by name and shape, so it is given real ones."""

import json

import pytest

from tests.support.engines import command_check, write_matrix
from tests.support.gates import drift, maths, pin, run_with, speed
from tests.support.reports import Page

pytestmark = pytest.mark.usefixtures("journal")


@pytest.mark.slow
def test_the_report_shows_what_the_gates_and_hunts_recorded(hunt, nightowl, tmp_path, repo):
    faults = {"wrong": list(range(1, 16)), "jitter": 0.05, "shift": {" kettle": -1}}

    def page(pattern):
        (path,) = (nightowl.home / "report").glob(pattern)
        return Page(path).text

    for check, shown in (
        (maths, ["Questions that flipped on cpu", "I make it 0.", "Add them.", "(baseline 100%)"]),
        (drift, ["Tokens that moved most on cpu", "blue kettle", "(limit 0.035)"]),
        (speed, ["Throughput, in tokens a second", "Time to the first token", "(baseline "]),
    ):
        pin(nightowl, run_with(nightowl, check(tmp_path)))
        run_with(nightowl, check(tmp_path), **faults)
        (tmp_path / "ci" / "baselines" / "cpu" / "it.json").unlink()
        assert hunt("report").status == 0
        assert [text for text in shown if text not in page("checks/it-*")] == []

    before, after = (repo.commit("A change", {"faults.json": json.dumps(f)}) for f in ({}, faults))
    write_matrix(tmp_path, {"it": maths(tmp_path)})
    assert hunt("compare", "--repo", "repo", "--before", before, "--after", after).status == 1
    write_matrix(tmp_path, {"it": command_check("assert open('faults.json').read() == '{}'")})
    assert hunt("bisect", "--repo", "repo", "--good", before, "--bad", after, "it").status == 0
    assert hunt("report").status == 0

    assert "worseitaccuracy1.0000.625-37.5 points" in page("hunts/*compare*"), "a row of cells"
    assert "| cpu | it | accuracy | 1.000 | 0.625 | WORSE |" in page("hunts/*compare*"), "the draft"
    assert f"The culprit is {after[:12]}" in page("hunts/*bisect*")
    assert "Compare it on cpu" in page("checks/it-*")
