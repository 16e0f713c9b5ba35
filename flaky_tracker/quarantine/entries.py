"""The quarantine file: read it, and edit it without disturbing its reviewers' comments."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from textwrap import indent
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationInfo, field_validator

from nightowl_base.errors import InputError
from nightowl_base.textfile import read_text, write_atomically
from nightowl_base.yamlfile import MAX_BYTES, YamlFile, load_yaml

# An entry that states no rate covers an occasional fault, never a certain one.
DEFAULT_RATE = 0.1
# As long as a regression stays news: time to hunt the fault, but not to forget it.
DEFAULT_DAYS = 30
_TEXT_KEYS = ("check", "lane", "signature", "reason")
_DATE_SPELLINGS = (
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
)
_NEW_FILE = "# Known faults that do not turn the night red. See `nightowl quarantine --help`.\n"


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    check: str = Field(min_length=1)
    lane: str = Field(min_length=1)
    signature: str = Field(min_length=1)
    reason: str = Field(min_length=1)
    expires: date  # the last day that it covers, in UTC
    rate: float = Field(DEFAULT_RATE, gt=0, le=1)  # the share of attempts that the fault may fail
    # How large the failure may be, by the name of a metric or of a figure in its line.
    at_least: dict[str, FiniteFloat] = {}
    at_most: dict[str, FiniteFloat] = {}
    added: date | None = None  # needed only if it lasts other than DEFAULT_DAYS

    @field_validator("expires", "added", mode="before")
    @classmethod
    def _read_date(cls, value: Any, info: ValidationInfo) -> date | None:
        return None if value is None and info.field_name == "added" else _parse_date(str(value))

    @field_validator("rate", mode="before")
    @classmethod
    def _read_percent(cls, value: Any) -> Any:
        if isinstance(value, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value)):
            return float(match[1]) / 100
        return value

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.check, self.lane, self.signature)

    @property
    def made_on(self) -> date:
        return self.added or self.expires - timedelta(DEFAULT_DAYS)


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1, "1"] = 1
    entries: list[Entry] | None = None


@dataclass(frozen=True)
class Quarantine:
    path: Path
    entries: tuple[Entry, ...] = ()


def quarantine_path(matrix: Path | None = None) -> Path:
    """Beside the matrix, whether or not that exists."""
    return (matrix.parent if matrix else Path("ci")) / "quarantine.yaml"


def _parse_date(text: str) -> date:
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip()).date()
    parts, readings = re.sub(r"[-/., ]+", " ", text).strip(), set()
    for spelling in _DATE_SPELLINGS:
        with suppress(ValueError):
            readings.add(datetime.strptime(f"{parts} Z", f"{spelling} %z").date())
    if len(readings) == 1:
        return readings.pop()
    raise ValueError(f'"{text[:40]}" is not a date that reads one way only; write YYYY-MM-DD')


def load_quarantine(path: Path) -> Quarantine:
    """A file that is missing, or has only comments, quarantines nothing."""
    file = _load(path)
    if file is None:
        return Quarantine(path)
    for index, node in enumerate(_entry_nodes(file)):
        # YAML would read the signature 0123 as the number 83, and the lane `no` as false.
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value in _TEXT_KEYS and isinstance(value, yaml.ScalarNode):
                file.content["entries"][index][key.value] = value.value
    entries = file.validate(_File).entries or []
    first: dict[tuple[str, str, str], int] = {}
    for index, entry in enumerate(entries):
        if first.setdefault(entry.key, index) != index:
            line = file.line(("entries", first[entry.key]))
            raise file.error(("entries", index), f"repeats the entry on line {line}")
    return Quarantine(path, tuple(entries))


def entry_text(entry: Entry) -> str:
    # Without empty keys, the file stays one that an earlier Nightowl reads.
    given = {key: value for key, value in entry.model_dump().items() if value not in ({}, None)}
    return yaml.safe_dump([given], sort_keys=False, allow_unicode=True, width=1000)


def save_quarantine(old: Quarantine, entries: list[Entry]) -> None:
    """Make the file hold `entries`. Only the lines of those that come or go are touched."""
    path, file = old.path, _load(old.path)
    lines = (read_text(path, MAX_BYTES) if path.exists() else _NEW_FILE).rstrip("\n").split("\n")
    nodes = _entry_nodes(file) if file else []
    if not nodes:
        lines = [line for line in lines if not re.match(r"entries\s*:", line)]
        lines += ["entries:"] if file else ["version: 1", "entries:"]
    dashes = [re.match(r" *(?=- )", lines[node.start_mark.line]) for node in nodes]
    if not all(dashes) or (file and getattr(file.root, "flow_style", False)):
        raise InputError("can only be edited when each entry begins a line with `- `", path)
    margin = dashes[0][0] if dashes and dashes[0] else "  "
    added = "".join(entry_text(entry) for entry in entries if entry not in old.entries)
    end = _end_line(nodes[-1]) if nodes else len(lines)
    lines[end:end] = indent(added, margin).split("\n")[:-1]
    for entry, node in reversed(list(zip(old.entries, nodes, strict=True))):
        if entry not in entries:
            del lines[node.start_mark.line : _end_line(node)]
    text = "\n".join(lines) + "\n"
    try:
        yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        raise InputError(
            "would break, as its entries share anchors; edit it by hand", path
        ) from None
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text)


def _load(path: Path) -> YamlFile | None:
    if not path.exists() or not re.sub(r"#.*|---", "", read_text(path, MAX_BYTES)).strip():
        return None
    return load_yaml(path)


def _entry_nodes(file: YamlFile) -> list[yaml.Node]:
    for key, value in file.root.value if isinstance(file.root, yaml.MappingNode) else ():
        if key.value == "entries" and isinstance(value, yaml.SequenceNode):
            return list(value.value)
    return []


def _end_line(entry: yaml.Node) -> int:
    """The line after an entry's last value; its own end mark lies past the comments below it."""
    if isinstance(entry, yaml.MappingNode) and not entry.flow_style:
        return max(_end_line(node) for pair in entry.value for node in pair)
    return int(entry.end_mark.line + (entry.end_mark.column > 0))
