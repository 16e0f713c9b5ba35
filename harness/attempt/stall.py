"""Examine an engine that has run out of time, before it is killed: is it hung, or only slow?"""

import json
import subprocess
import sysconfig
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evals.recording import SentRequest
from flaky_tracker.diagnosis import known_fault, signed_anew
from harness.attempt.failure import Ending
from harness.attempt.pulse import HostLoad, Pulse
from harness.checks.context import Context
from harness.engine.server import Server
from nightowl_base.secrets import Masker
from nightowl_base.wording import counted, printable

_PY_SPY = Path(sysconfig.get_path("scripts"), "py-spy")
_DUMP_SECONDS = 10
# An engine that has been silent for this long, or for a quarter of the wait, has stopped.
_SILENCE_SECONDS = 30
_NAMED_REQUESTS, _QUOTED_CHARACTERS = 3, 120


@dataclass(frozen=True)
class Stall:
    is_producing: bool | None  # None: the engine does not say
    host: HostLoad

    def explain(self, ending: Ending) -> Ending:
        """Tell a time-out's three causes apart. A fault that the log names stays as it is."""
        found = ending.diagnosis
        if found is None or found.kind != "timeout" or self.is_producing is None:
            return ending
        if self.is_producing and self.host.is_overloaded:
            cause = f"the host is overloaded: the engine was still producing tokens, {self.host}"
            overload = known_fault("timeout", "the host is overloaded")
            return Ending("infra", f"{cause}; {ending.message}", overload)
        title = "the engine is too slow" if self.is_producing else "the engine hung"
        doing = (
            "was still producing tokens" if self.is_producing else "had stopped producing tokens"
        )
        message = f"{title}: it {doing}, {self.host}; {ending.message}"
        return Ending("failed", message, signed_anew(found, title, symptom=True))


def examine_stall(context: Context, server: Server, pulse: Pulse | None) -> Stall | None:
    """Keep the stacks and name the stuck requests. A server that never started has no `pulse`."""
    if pulse is None:
        dump_stacks(context, server)
        return None
    now, host = time.monotonic(), pulse.host_load()
    stuck = [sent for sent in context.client.recorder.requests() if not sent.is_settled]
    waited = now - (stuck[0].start if stuck else pulse.began)
    has_worked = pulse.has_worked_within(min(_SILENCE_SECONDS, waited / 4))
    if stuck:
        context.evidence.notes.append(describe_stuck(stuck, now))
    dump_stacks(context, server)
    return Stall(has_worked, host)


def describe_stuck(stuck: Sequence[SentRequest], now: float) -> str:
    """Name the oldest. A prompt's end is quoted, since prompts often share their beginning."""
    named = (
        f"{sent.route} after {(sent.end or now) - sent.start:.0f} s, {_prompt_end(sent.content)}"
        for sent in stuck[:_NAMED_REQUESTS]
    )
    return f"{counted(len(stuck), 'request')} had no whole answer. Oldest: {'; '.join(named)}."


def _prompt_end(content: bytes) -> str:
    body = json.loads(content)
    prompt = json.dumps(body.get("prompt", body.get("messages", body)), ensure_ascii=False)
    return printable(
        prompt if len(prompt) <= _QUOTED_CHARACTERS else f"...{prompt[-_QUOTED_CHARACTERS:]}"
    )


def dump_stacks(context: Context, server: Server) -> None:
    """Keep the Python stacks of the engine's processes with the attempt, as `stacks.txt`."""
    dumps = {pid: _dump(pid) for pid in server.processes()}
    names, masker = server.processes(), Masker(server.environment, server.command)
    text = "".join(f"== {names[pid]}\n{dump}\n" for pid, (_, dump) in dumps.items())
    context.log_path("stacks.txt").write_text(masker.text(text))
    if dumps and not any(was_read for was_read, _ in dumps.values()):
        context.evidence.notes.append("py-spy could not read the engine's stacks; see stacks.txt.")


def _dump(pid: int) -> tuple[bool, str]:
    command = [str(_PY_SPY), "dump", "--full-filenames", "--pid", str(pid)]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_DUMP_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return done.returncode == 0, done.stdout + done.stderr
