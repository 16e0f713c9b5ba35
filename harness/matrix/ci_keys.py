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
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class LaneCi(_Keys):
    queue: Label | None = None
    """Buildkite's queue. The default is the lane's name; for a cpu lane, the report's queue."""
    runs_on: Labels | None = None
    """GitHub's labels. The default is self-hosted and the lane's name; for a cpu lane, the
    report's. The repository variable NIGHTOWL_RUNS_ON_<LANE>, a JSON list, replaces them without a
    commit.
    """
    image: Image | None = None
    """A container image, with {commit} for the full hash. Its python3 is the engine."""
    wheel: bool = False
    """Install vLLM's own wheel of the commit. Without image, python or wheel, the matrix's
    `engine:` is used and verified; if that names no Python, the wheel is.
    """
    python: Text | None = None
    """The Python that has the engine, in the image or on the host. It may hold {commit}."""
    checkout: Text | None = None
    """The folder of the engine's source, for pytest checks. It may hold {commit}. By default it is
    fetched from `repo`.
    """
    plugin: Literal["docker", "kubernetes"] = "docker"
    """docker, or kubernetes, which asks for the lane's `devices`. For Buildkite only."""
    plugin_options: dict[str, Any] = {}
    """Keys that replace those of the generated plugin configuration, such as Docker's `devices`, or
    add a podSpecPatch.
    """
    volumes: list[Volume] = []
    """Mounts, as /on/host:/in/container, with :ro if need be. Docker also mounts
    /tmp/nightowl-locks, through which a host's containers lease its GPUs.
    """
    shards: int = Field(default=1, ge=1, le=256)
    """Agents among which the lane's attempts are split."""
    jobs: int = Field(default=1, ge=1, le=256)
    """Attempts at a time on each agent."""
    timeout_minutes: int = Field(default=240, ge=1, le=4 * 24 * 60)
    """The time for each job."""
    nightly: bool = True
    """False keeps the lane for hunts only."""
    unmerged_image: Image | None = None
    """The image of a commit that is not on the branch. The default is `image`."""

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
    """Nightowl, as pip takes it: a git URL, a wheel's URL or path, or a folder. The default suits
    Nightowl's own checkout only.
    """
    repo: Text | None = None
    """The engine's git repository. Without it, the checkout's HEAD is tested."""
    branch: Label = "main"
    """The branch of `repo` to test."""
    min_commit_age_minutes: float = Field(default=0, ge=0, le=30 * 24 * 60)
    """How long a commit's images and wheels take to appear."""
    # With the report's own work, this fits the six hours of a job that GitHub hosts.
    deadline_minutes: Minutes = 330
    """The time from the plan to the report. Above 335, the report needs a runner of your own on
    GitHub, whose hosted jobs end after six hours.
    """
    retries: int = Field(default=2, ge=0, le=10)
    """How often an `infra` attempt is tried again, up to 10."""
    queue: Label = "default"
    """Buildkite's queue for the plan and the report."""
    runs_on: Labels = ["ubuntu-latest"]
    """GitHub's labels for the plan and the report. The repository variable NIGHTOWL_RUNS_ON, a JSON
    list, replaces them without a commit.
    """
    schedule: Annotated[Word, _like(r"[\w*/,-]+( [\w*/,-]+){4}", '"17 2 * * *"')] = "17 2 * * *"
    """GitHub's cron line, in UTC. Buildkite keeps schedules in its own settings."""
    secrets: list[Variable] = []
    """Names of variables to pass on: from the agent into Docker, or from GitHub's secrets into the
    steps. They reach the engine's code, a pull request's too. A Kubernetes pod takes its own from
    plugin_options.
    """
    history: HistoryKeys = HistoryKeys()
    """Where the history is kept: {remote, ref} for git, or the commands {fetch, store}. The default
    is refs/nightowl/history on origin.
    """
    publish: Word | None = None
    """A shell command that publishes the folder $NIGHTOWL_REPORT. The report is always an artifact
    too: on Buildkite, one archive if it has over 4,000 files.
    """
    site_url: Annotated[Word, _like(r"https?://\S+", "https://example.com/nightowl/")] | None = None
    """Where the report is then served, for the summary's links."""
    report_secrets: list[Variable] = []
    """Names of Buildkite's or GitHub's secrets for the plan and the report alone, such as the
    history's keys.
    """
    digest: bool = False
    """Tell the chat of every night, and not only of changes."""

    @property
    def all_secrets(self) -> list[str]:
        return [*self.secrets, *self.report_secrets]
