import subprocess
import sys

import pytest
import typer.main

from harness.cli.main import build_app


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        elif not command.hidden:
            yield " ".join((*path, name)), command


def test_every_command_keeps_the_contract_and_has_an_example():
    for name, command in commands():
        options = {option for parameter in command.params for option in parameter.opts}
        assert {"--json", "--home", "--matrix"} <= options, name
        assert "nightowl " in f"{command.help}{command.epilog}", name


def test_help_lists_every_command_without_importing_their_libraries():
    script = (
        "import atexit, sys; sys.argv = ['nightowl', '--help']\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
        "from harness.cli.main import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert {name.split()[0] for name, _ in commands()} <= set(done.stdout.split())
    words = set(done.stderr.split())
    assert "typer" in words
    assert not {"numpy", "pandas", "scipy", "sqlalchemy", "_pytest", "requests", "jinja2"} & words
    assert not {"rich.console", "pydantic"} & words


@pytest.mark.parametrize("group", ["baseline", "engine", "pipeline", "quarantine"])
def test_a_groups_help_lists_its_commands_in_whole_sentences(nightowl, group):
    listed = nightowl(group, "--help").out.partition("this message and exit.")[2]
    inner = {name.split()[1] for name, _ in commands() if name.startswith(f"{group} ")}
    assert inner
    assert inner <= set(listed.split())
    assert "..." not in listed


@pytest.mark.parametrize(
    ("typed", "offered"), [("nightowl bis", "bisect"), ("nightowl run --ju", "--junit")]
)
def test_shell_completion(nightowl, typed, offered):
    env = {"_NIGHTOWL_COMPLETE": "complete_bash", "COMP_WORDS": typed}
    assert nightowl(env=env | {"COMP_CWORD": str(typed.count(" "))}).out.split() == [offered]


def test_version_and_a_wrong_call(nightowl):
    assert nightowl("--version").out.startswith("nightowl 0.")
    assert nightowl("rnu").status == 2
    result = nightowl("run", "--json")
    assert (result.status, list(result.json)) == (2, ["error"])
