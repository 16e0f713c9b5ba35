"""Which engine a check runs under, as the matrix says it."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from nightowl_base.fields import Command, Environment


class EngineSpec(BaseModel):
    """With no keys, it is the vLLM that Nightowl installs."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    kind: Literal["vllm", "command", "url"] = "vllm"
    """vllm; command, for any OpenAI-compatible server; or url, for one that is running."""
    python: str | None = None
    """A Python that has vLLM."""
    program: str | None = None
    """A `vllm` program."""
    command: Command = []
    """The server's command line. {port} and {model} are filled in, and the word "{args}" becomes
    the check's server_args.
    """
    url: str | None = None
    """The root of a server that someone else started."""
    env: Environment = {}
    """Environment variables for the engine."""
    dialect: Literal["vllm", "openai"] | None = None
    """vllm or openai: what a command or a URL really serves. By default a command is taken for vLLM
    if one of its words names it.
    """

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        owners = {"python": "vllm", "program": "vllm", "command": "command", "url": "url"}
        for key, owner in owners.items():
            if getattr(self, key) and self.kind != owner:
                raise ValueError(f'"{key}" goes with `kind: {owner}`, not `kind: {self.kind}`')
        if self.dialect and self.has_build:
            raise ValueError('"dialect" goes with `kind: command` or `kind: url`')
        if self.python and self.program:
            raise ValueError('give "python" or "program", not both')
        if self.kind == "url" and not self.url:
            raise ValueError('`kind: url` needs the key "url"')
        if self.kind == "command" and not any("{port}" in w for w in self._words()):
            raise ValueError('`kind: command` needs a "command" that listens on "{port}"')
        return self

    def _words(self) -> list[str]:
        return [*self.command, *self.env.values()] if self.command else []

    @property
    def is_managed(self) -> bool:
        """Whether it is Nightowl's job to install it."""
        return self.has_build and not self.python and not self.program

    @property
    def has_build(self) -> bool:
        """Whether it is an installed vLLM, whose version and Python Nightowl can look at."""
        return self.kind == "vllm"

    @property
    def is_remote(self) -> bool:
        """Whether someone else started it."""
        return self.kind == "url"

    @property
    def takes_arguments(self) -> bool:
        return self.has_build or "{args}" in self.command
