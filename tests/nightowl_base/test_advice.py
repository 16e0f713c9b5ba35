from nightowl_base.advice import repro_attempt_command, repro_check_command
from tests.support.cli import REPOSITORY


def test_make_is_suggested_in_the_checkout(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    assert repro_check_command("maths", 28) == "make repro CHECK=maths N=28"
    assert repro_attempt_command("a1") == "make repro ATTEMPT=a1"
    assert repro_check_command("$HOME", 3) == ".venv/bin/nightowl repro -n 3 '$HOME'"


def test_another_projects_makefile_has_no_repro_target(monkeypatch, tmp_path):
    (tmp_path / "Makefile").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MAKELEVEL", "1")
    assert repro_check_command("maths", 28) == "nightowl repro -n 28 maths"
    assert repro_attempt_command("a1") == "nightowl repro --attempt a1"


def test_an_imported_test_needs_its_command():
    assert repro_check_command("a::b[x]", 5) == "nightowl repro -n 5 --name 'a::b[x]' -- COMMAND"
