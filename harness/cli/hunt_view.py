"""Print a hunt's answer, and exit by it."""

from typing import NoReturn

from flaky_tracker.home import Home
from harness.cli.output import finish, print_json, say
from harness.fleet.calls import answer_hunt
from harness.hunt.answers import answer_as_json, answer_lines, exit_of
from harness.hunt.core.session import Answer
from nightowl_base.calls import HuntCall, as_path
from nightowl_base.streams import tell


def hunt_and_conclude(call: HuntCall, *, as_json: bool) -> NoReturn:
    conclude(answer_hunt(call), Home.locate(as_path(call.home)), as_json=as_json)


def conclude(answer: Answer, home: Home, *, as_json: bool) -> NoReturn:
    if as_json:
        print_json(answer_as_json(answer, home))
        if answer.hunt.resume:
            tell(f"Resume: {answer.hunt.resume}")
    else:
        say("\n".join(answer_lines(answer, home)))
    finish(exit_of(answer.hunt))
