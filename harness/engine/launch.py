"""The command line and environment that start a server."""

import math
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.engine.build import Build
from harness.engine.dialects import dialect_of
from harness.engine.spec import EngineSpec
from harness.engine.vllm_dialect import PARALLEL_OPTIONS

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class ServerRequest:
    """The server that a check asks for."""

    model: str
    arguments: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    startup_seconds: float = 1200
    # The names of the options and variables that Nightowl added for vLLM alone.
    for_vllm: frozenset[str] = field(default=frozenset(), compare=False)

    def with_vllm_options(self, *words: str) -> "ServerRequest":
        """The request with these options added for vLLM alone, less those that it sets itself."""
        own = {option_name(option) for option in split_options(self.arguments)}
        added = [option for option in split_options(words) if option_name(option) not in own]
        return replace(
            self,
            arguments=(*self.arguments, *(word for option in added for word in option)),
            for_vllm=self.for_vllm | {option_name(option) for option in added},
        )

    def with_vllm_variables(self, **variables: str) -> "ServerRequest":
        """The request with these variables added for vLLM alone, less those that it sets itself."""
        added = variables.keys() - self.environment.keys()
        environment = {**variables, **self.environment}
        return replace(self, environment=environment, for_vllm=self.for_vllm | added)

    def with_users_arguments(self, own: Sequence[str]) -> "ServerRequest":
        """The same request, in which every option that is not among `own` is for vLLM alone."""
        names = {option_name(option) for option in split_options(self.arguments)}
        return replace(self, for_vllm=frozenset(names - set(map(option_name, split_options(own)))))

    def for_engine(self, spec: EngineSpec) -> "ServerRequest":
        """What that engine is asked for."""
        if dialect_of(spec).takes_vllm_options:
            return self
        variables = {k: v for k, v in self.environment.items() if k not in self.for_vllm}
        return replace(self, arguments=self.users_arguments, environment=variables)

    @property
    def users_arguments(self) -> tuple[str, ...]:
        kept = [o for o in split_options(self.arguments) if option_name(o) not in self.for_vllm]
        return tuple(word for option in kept for word in option)

    def identity(self) -> tuple[object, ...]:
        """Equal for requests that one server can serve, whatever the order of their options."""
        by_name = sorted(split_options(self.arguments), key=lambda option: option[:1])
        return (self.model, by_name, sorted(self.environment.items()))

    def device_count(self) -> int:
        sizes = (option_value(self.arguments, *names) or "1" for names in PARALLEL_OPTIONS)
        return math.prod(int(size) for size in sizes if size.isdecimal()) or 1


def split_options(arguments: Sequence[str]) -> list[list[str]]:
    """Each option with the words that follow it."""
    options: list[list[str]] = []
    for argument in arguments:
        if re.match(r"-[-A-Za-z]", argument) or not options:
            options.append([])
        options[-1].append(argument)
    return options


def option_name(option: Sequence[str]) -> str:
    """`--a-b`, for `--a_b=1` and `--no-a-b` too."""
    return option[0].partition("=")[0].replace("_", "-").replace("--no-", "--", 1)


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
    request = request.for_engine(spec)
    for word in spec.command:
        command += request.arguments if word == "{args}" else [_filled(word, request, port)]
    return command


def dropped_arguments(spec: EngineSpec, request: ServerRequest) -> list[str]:
    """The check's own server arguments that a `command` engine has no place for."""
    return [] if spec.takes_arguments or spec.is_remote else list(request.users_arguments)


def server_environment(
    spec: EngineSpec, vendor: str, request: ServerRequest, port: int, base: Mapping[str, str]
) -> dict[str, str]:
    defaults = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
    defaults |= dialect_of(spec).variables(vendor, LOOPBACK, request.startup_seconds)
    own = {name: _filled(value, request, port) for name, value in spec.env.items()}
    return {**defaults, **base, **own, **request.environment}


def _filled(word: str, request: ServerRequest, port: int) -> str:
    # Not str.format: arguments hold JSON, whose braces are no placeholders.
    return word.replace("{port}", str(port)).replace("{model}", request.model)
