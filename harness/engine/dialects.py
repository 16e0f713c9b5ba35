"""Where engines differ. Nothing outside this protocol asks which engine it has."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from harness.engine.log_facts import LogFacts
from harness.engine.spec import EngineSpec
from harness.engine.vllm_dialect import VLLM, EngineSwitch

_NAMES_VLLM = re.compile(r"(?!-).*vllm[^/]*", re.IGNORECASE)  # in a word's last part


class Dialect(Protocol):
    takes_vllm_options: bool  # those that Nightowl adds by itself; a user's own go to any engine
    can_sleep: bool  # through `/sleep` and `/wake_up`; if not for certain, the server is asked
    process_title: str  # begins the names of the processes that it cannot serve without
    token_counters: Sequence[str]  # on `/metrics`; their sum rises for as long as it works

    def variables(self, vendor: str, host: str, startup_seconds: float) -> dict[str, str]:
        """Its defaults, which the user's environment and the matrix override."""

    def instrumented(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment with Nightowl's aids to diagnosis, which are not recorded."""

    def switches(self, device_count: int) -> Sequence[EngineSwitch]:
        """The features that `isolate` turns off, one at a time."""

    def read_log(self, path: Path) -> LogFacts:
        """What its start-up log says about the server that it became."""


class AnyServer:
    """A server of which only OpenAI's routes and `/health` are known. It is sent nothing else.

    A script may start vLLM without saying so. vLLM's titles and log lines are unmistakable, so
    they still count where they appear.
    """

    takes_vllm_options = False
    can_sleep = False
    process_title = VLLM.process_title
    token_counters: Sequence[str] = ()

    def variables(self, vendor: str, host: str, startup_seconds: float) -> dict[str, str]:
        return {}

    def instrumented(self, environment: Mapping[str, str]) -> dict[str, str]:
        return dict(environment)

    def switches(self, device_count: int) -> Sequence[EngineSwitch]:
        return ()

    def read_log(self, path: Path) -> LogFacts:
        return VLLM.read_log(path)


DIALECTS: dict[str, Dialect] = {"vllm": VLLM, "openai": AnyServer()}


def dialect_of(spec: EngineSpec) -> Dialect:
    """The one that the matrix names; else vLLM's for vLLM and for a command that names it."""
    is_vllm = spec.has_build or any(map(_NAMES_VLLM.fullmatch, spec.command))
    return DIALECTS[spec.dialect or ("vllm" if is_vllm else "openai")]
