import os

import pytest

from flaky_tracker.diagnosis import check_user_rules, diagnose_failure, diagnose_text
from nightowl_base.errors import InputError

RULES = r"""
rules:
  - kind: hardware
    title: "fan {fan} stalled"
    contains: fan stalled
    pattern: 'on (?P<fan>\w+)'
  - kind: none
    contains: [scratch probe]
"""


@pytest.fixture
def rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NIGHTOWL_RULES", "rules.yaml")
    (tmp_path / "rules.yaml").write_text(RULES)
    return tmp_path / "rules.yaml"


def test_a_rule_names_a_fault_at_any_level(rules):
    found = diagnose_text("WARNING 03-02 01:00:00 [bmc.py:4] Fan stalled on left\n")
    assert (found.kind, found.title) == ("hardware", "fan left stalled")
    assert diagnose_failure("fan stalled on right", fallback_title="x").signature != found.signature


def test_a_rule_silences_a_built_in_one(rules):
    assert diagnose_text("OSError: scratch probe: No space left on device") is None
    assert diagnose_text("OSError: No space left on device").kind == "disk_full"


def test_an_edited_file_is_read_again(rules):
    assert diagnose_text("fan stalled on left").kind == "hardware"
    rules.write_text(RULES.replace("hardware", "timeout"))
    assert diagnose_text("fan stalled on left").kind == "timeout"


def test_checked_rules_reach_workers_in_other_folders(rules):
    check_user_rules()
    assert os.environ["NIGHTOWL_RULES"] == str(rules)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("hardware", "hardwear", r'rules.yaml:3: .*did you mean "hardware"'),
        ("contains: fan", "contain: fan", r'rules.yaml:5: .*did you mean "contains"'),
        (r"\w+)", r"\w+", "rules.yaml:6: .*not a regular expression"),
        ("{fan}", "{side}", r"rules.yaml:3: .*the title uses \{side\}"),
        ("[scratch probe]", "x", "rules.yaml:8: .*3 to 200"),
    ],
)
def test_a_wrong_rule_is_named_with_its_line(rules, right, wrong, message):
    rules.write_text(RULES.replace(right, wrong))
    with pytest.raises(InputError, match=message):
        check_user_rules()
