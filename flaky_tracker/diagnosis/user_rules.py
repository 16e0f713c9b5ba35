"""Read a user's rules file."""

import re
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from flaky_tracker.diagnosis.lines import Level
from flaky_tracker.diagnosis.rule import HARMLESS, Rule
from flaky_tracker.diagnosis.scanning import LONGEST_PHRASE
from flaky_tracker.records import FAILURE_KINDS
from nightowl_base.errors import suggestion
from nightowl_base.yamlfile import load_yaml

# Both limits keep the matcher quick: a shorter phrase occurs on nearly every line.
_SHORTEST_PHRASE = 3
_MOST_RULES = 1000


class _UserRule(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    kind: str
    contains: list[str] = Field(min_length=1, max_length=50)
    title: str | None = None
    pattern: str | None = None
    unless: str | None = None
    symptom: bool = False

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, kind: str) -> str:
        kinds, folded = FAILURE_KINDS | {HARMLESS}, kind.strip().lower()
        if folded not in kinds:
            raise ValueError(f'"{kind}" is not a failure kind{suggestion(kind, kinds)}')
        return folded

    @field_validator("contains", mode="before")
    @classmethod
    def _one_or_many(cls, phrases: object) -> object:
        return phrases if isinstance(phrases, list) else [phrases]

    @field_validator("contains")
    @classmethod
    def _searchable(cls, phrases: list[str]) -> list[str]:
        phrases = [phrase.strip() for phrase in phrases]
        for phrase in phrases:
            fits = _SHORTEST_PHRASE <= len(phrase.encode()) <= LONGEST_PHRASE
            if not fits or not phrase.isprintable():
                limits = f"{_SHORTEST_PHRASE} to {LONGEST_PHRASE} printable characters"
                raise ValueError(f"a phrase is one line of {limits}")
        return phrases

    @field_validator("pattern", "unless")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _title_has_its_groups(self) -> Self:
        for name in re.findall(r"\{(\w+)\}", self.title or ""):
            if name not in re.compile(self.pattern or "").groupindex:
                raise ValueError(f"the title uses {{{name}}}, but `pattern` has no (?P<{name}>...)")
        return self


class _RulesFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rules: list[_UserRule] = Field(max_length=_MOST_RULES)


def load_rules(path: Path) -> list[Rule]:
    return [
        # Whoever writes a rule for a line means that line, at whatever level it was logged.
        Rule(
            rule.kind,
            rule.title or None,
            tuple(rule.contains),
            rule.pattern,
            rule.unless,
            symptom=rule.symptom,
            lowest_level=Level.INFO,
        )
        for rule in load_yaml(path).validate(_RulesFile).rules
    ]
