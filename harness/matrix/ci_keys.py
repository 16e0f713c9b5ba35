"""The matrix's `ci:` keys, from which the pipelines are generated."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from nightowl_base.fields import Word

COMMIT = "{commit}"


def _like(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f'"{text[:80]}" should look like {example}')
        return text

    return AfterValidator(check)


# These reach a CI service outside any shell, where nothing could quote them.
Label = Annotated[Word, _like(r"\w[\w.:/+-]*", "gpu_1_queue")]
Labels = Annotated[
    list[Label],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]
Image = Annotated[Word, _like(r"\w(?:[\w.:/@-]|\{commit\})*", "registry/vllm:{commit}")]
Volume = Annotated[Word, _like(r"/[\w./+@-]*:/[\w./+@-]*(?::ro)?", "/on/host:/in/container")]
Variable = Annotated[Word, _like(r"[A-Za-z_]\w*", "HF_TOKEN")]
Text = Annotated[Word, _like(r"[^\s-][^\r\n]*", "one line that does not begin with a dash")]
# GitHub ends any job after five days.
Minutes = Annotated[float, Field(gt=0, le=4 * 24 * 60)]


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class LaneCi(_Keys):
    queue: Label | None = None
    runs_on: Labels | None = None
    image: Image | None = None
    wheel: bool = False
    python: Text | None = None
    checkout: Text | None = None
    plugin: Literal["docker", "kubernetes"] = "docker"
    plugin_options: dict[str, Any] = {}
    volumes: list[Volume] = []
    shards: int = Field(default=1, ge=1, le=256)  # the size of GitHub's largest job matrix
    jobs: int = Field(default=1, ge=1, le=256)
    timeout_minutes: int = Field(default=240, ge=1, le=4 * 24 * 60)
    nightly: bool = True
    unmerged_image: Image | None = None  # where the images of pull requests are

    @model_validator(mode="after")
    def _one_engine(self) -> Self:
        if self.wheel and self.python:
            raise ValueError('give "wheel" or "python", not both')
        given = self.model_fields_set
        for key in {"plugin", "plugin_options", "volumes", "unmerged_image"} & given:
            if not self.image:
                raise ValueError(f'"{key}" is for a container, so it needs an "image"')
        return self

    def image_for(self, *, is_merged: bool) -> str | None:
        return self.image if is_merged else self.unmerged_image or self.image


class HistoryKeys(_Keys):
    """A git ref, unless two commands say otherwise."""

    remote: Text = "origin"
    # Outside refs/heads, so that no clone fetches it and no push to it starts a build.
    ref: Annotated[Word, _like(r"refs/[\w./-]+", "refs/nightowl/history")] = "refs/nightowl/history"
    fetch: Word | None = None
    store: Word | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.fetch) != bool(self.store):
            raise ValueError('"fetch" and "store" go together')
        if self.fetch and {"remote", "ref"} & self.model_fields_set:
            raise ValueError('give "remote" and "ref", or "fetch" and "store", not both')
        return self


class CiKeys(_Keys):
    source: Text = "."
    repo: Text | None = None
    branch: Label = "main"
    min_commit_age_minutes: float = Field(default=0, ge=0, le=30 * 24 * 60)
    # With the report's own work, this fits the six hours of a job that GitHub hosts.
    deadline_minutes: Minutes = 330
    retries: int = Field(default=2, ge=0, le=10)  # Buildkite allows no more
    queue: Label = "default"
    runs_on: Labels = ["ubuntu-latest"]
    schedule: Annotated[Word, _like(r"[\w*/,-]+( [\w*/,-]+){4}", '"17 2 * * *"')] = "17 2 * * *"
    secrets: list[Variable] = []
    history: HistoryKeys = HistoryKeys()
    publish: Word | None = None
    site_url: Annotated[Word, _like(r"https?://\S+", "https://example.com/nightowl/")] | None = None
    report_secrets: list[Variable] = []  # for the plan and the report, which run no engine
    digest: bool = False  # tell the chat of every night, and not only of changes

    @property
    def all_secrets(self) -> list[str]:
        return [*self.secrets, *self.report_secrets]
