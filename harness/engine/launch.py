"""The command line and environment that start a server."""

import math
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.engine.build import Build
from harness.engine.spec import EngineSpec

LOOPBACK = "127.0.0.1"

# Defaults, which the user's environment and the matrix override.
_VLLM_DEFAULTS = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": LOOPBACK,
    # vLLM runs `python -m vllm...`, which in a checkout's root would import the checkout.
    "PYTHONSAFEPATH": "1",
}
# Left alone, the CPU back end claims most of the host's memory for its cache.
_CPU_DEFAULTS = {"VLLM_CPU_KVCACHE_SPACE": "2"}
_PARALLEL_OPTIONS = (
    ("--tensor-parallel-size", "-tp"),
    ("--pipeline-parallel-size", "-pp"),
    ("--data-parallel-size", "-dp"),
    ("--prefill-context-parallel-size", "-pcp"),
)
_ADDED_FOR_VLLM = ("--trust-remote-code", "--enable-sleep-mode")
_FEW_CORES = 4  # at or below this, a core reserved for the front end costs too much


@dataclass(frozen=True)
class ServerRequest:
    """The server that a check asks for."""

    model: str
    arguments: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    startup_seconds: float = 1200

    def identity(self) -> tuple[object, ...]:
        """Equal for requests that one server can serve, whatever the order of their options."""
        options: list[list[str]] = [[]]
        for argument in self.arguments:
            if argument.startswith("--"):
                options.append([])
            options[-1].append(argument)
        by_name = sorted(options, key=lambda option: option[:1])
        return (self.model, by_name, sorted(self.environment.items()))

    def device_count(self) -> int:
        sizes = (option_value(self.arguments, *names) or "1" for names in _PARALLEL_OPTIONS)
        return math.prod(int(size) for size in sizes if size.isdecimal()) or 1


def option_value(arguments: tuple[str, ...] | list[str], *names: str) -> str | None:
    """The value of the last such option. vLLM takes `--a-b 1`, `--a_b 1` and `--a-b=1`."""
    value = None
    for index, argument in enumerate(arguments):
        name, equals, attached = argument.partition("=")
        if name.replace("_", "-") in names:
            value = attached if equals else next(iter(arguments[index + 1 :]), None)
    return value


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def server_command(
    spec: EngineSpec, build: Build | None, request: ServerRequest, port: int
) -> list[str]:
    if build is not None:
        # Last, so that they win: development routes must never be open to the network.
        address = ["--host", LOOPBACK, "--port", str(port)]
        return [*build.launcher, "serve", request.model, *request.arguments, *address]
    command: list[str] = []
    for word in spec.command:
        command += request.arguments if word == "{args}" else [_filled(word, request, port)]
    return command


def dropped_arguments(spec: EngineSpec, request: ServerRequest) -> list[str]:
    """The check's own server arguments that a `command` engine has no place for."""
    if spec.kind != "command" or "{args}" in spec.command:
        return []
    return [word for word in request.arguments if word not in _ADDED_FOR_VLLM]


def server_environment(
    spec: EngineSpec, vendor: str, request: ServerRequest, port: int, base: Mapping[str, str]
) -> dict[str, str]:
    defaults = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
    if spec.kind == "vllm":
        defaults |= _VLLM_DEFAULTS
        defaults["VLLM_ENGINE_READY_TIMEOUT_S"] = str(int(request.startup_seconds))
    if spec.kind == "vllm" and vendor == "cpu":
        defaults |= _CPU_DEFAULTS
        if len(os.sched_getaffinity(0)) <= _FEW_CORES:
            defaults["VLLM_CPU_NUM_OF_RESERVED_CPU"] = "0"
    own = {name: _filled(value, request, port) for name, value in spec.env.items()}
    return {**defaults, **base, **own, **request.environment}


def _filled(word: str, request: ServerRequest, port: int) -> str:
    # Not str.format: arguments hold JSON, whose braces are no placeholders.
    return word.replace("{port}", str(port)).replace("{model}", request.model)
