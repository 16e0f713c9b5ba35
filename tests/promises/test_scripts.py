"""Scripts, matrices and pipelines that were written for a release keep working."""

import json
import re
import shlex

import pytest

from tests.promises import interfaces
from tests.promises.records import RELEASES, each_release, lines, refuse
from tests.promises.stored_site import unpack
from tests.support.cli import REPOSITORY
from tests.support.in_process import InProcess

ADD_ONLY = "The release had these and today's code does not. Put them back: only add."


@pytest.fixture(scope="module")
def commands():
    return interfaces.commands()


def lost(record, today):
    return sorted(set(lines(record)) - set(today))


@each_release
def test_every_command_option_and_argument_is_there(release, commands):
    refuse(lost(release / "commands.txt", interfaces.command_line(commands)), ADD_ONLY)


@each_release
def test_no_released_command_needs_a_new_option(release, commands):
    released = set(lines(release / "commands.txt"))
    needed = {
        f"{words}: {name}"
        for words in released & commands.keys()
        for name, parameter in interfaces.parameters(commands[words]).items()
        if parameter.required and name not in parameter.opts[1:]
    }
    known = {line.partition(" takes ")[0] for line in released}
    refuse(sorted(needed - known), "Released calls do not pass these. Give each a default.")


@each_release
def test_every_matrix_key_is_there(release):
    refuse(lost(release / "matrix-keys.txt", interfaces.matrix_keys()), ADD_ONLY)


@each_release
def test_every_variable_is_still_named_in_the_source(release):
    refuse(lost(release / "variables.txt", interfaces.variables(REPOSITORY)), ADD_ONLY)


@each_release
def test_every_call_of_a_generated_pipeline_parses(release, commands):
    for call in lines(release / "pipeline-calls.txt"):
        words = shlex.split(re.sub(r"\$+\w+", "1", call))  # a shard's number
        name = max((name for name in commands if f"{call} ".startswith(f"{name} ")), key=len)
        assert not hasattr(commands[name], "commands"), f"`{call}` names no command"
        commands[name].make_context(call, words[len(name.split()) :])


START_PROCESSES = ("run", "eval", "repro", "bisect", "verify", "compare", "isolate", "doctor")
ANSWERS = [
    pytest.param(release, answer, id="-".join([release.name, *answer["call"][:2]]))
    for release in RELEASES
    for answer in map(json.loads, lines(release / "answers.jsonl"))
]


@pytest.mark.parametrize(("release", "answer"), ANSWERS)
def test_a_call_keeps_its_exit_status_and_json_keys(release, answer, tmp_path, capsys):
    site, command = unpack(release, tmp_path), answer["call"][0]
    result = (site if command in START_PROCESSES else InProcess(site, capsys))(*answer["call"])
    assert result.status == answer["status"], result.err
    missing = set(answer["keys"].split()) - interfaces.json_keys(result.json)
    if command == "report":  # its lists of recent things empty as the stored home ages
        aged = tuple(f".{key}[]" for key, value in result.json.items() if value == [])
        missing = {key for key in missing if not key.startswith(aged)}
    refuse(sorted(missing), f"Keys of `nightowl {shlex.join(answer['call'])}`. {ADD_ONLY}")
