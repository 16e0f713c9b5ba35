"""The matrix's `hunt:` keys: where the engine's commits are, and what a night may spend on them."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from nightowl_base.fields import Seconds, Word


class HuntKeys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    repo: Word = Field(min_length=1)
    """The engine's git repository, relative to the matrix. Keep it fetched."""
    build: Word | None = None
    """A shell command that builds a commit, as --build. `bisect` and `verify` use it too."""
    build_from: str | None = Field(default=None, pattern=r"^(wheel|python|.*\{commit\}.*)$")
    """wheel, python, or an image's name, as --build-from. `bisect` and `verify` use it too."""
    suspect: list[Word] = []
    """Paths, such as csrc/**. Commits that touch one are tried first."""
    # For each failure: enough for a 1-in-10 fault among a day's commits.
    max_runs: int = Field(default=300, ge=2)
    """The most runs for each failure."""
    # For all of a night's hunts together, so that they end before the morning.
    max_seconds: Seconds = 4 * 3600
    """The time for all of a night's hunts together."""

    @model_validator(mode="after")
    def _one_way_to_build(self) -> Self:
        if self.build and self.build_from:
            raise ValueError('give "build" or "build_from", not both')
        return self
