"""Stream the suites out of a JUnit file. Entities are refused, never expanded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from xml.parsers import expat

from flaky_tracker.importers.source import Output, Source
from flaky_tracker.importers.times import parse_time
from nightowl_base.textfile import MIB

MAX_DEPTH = 100
MAX_TAG_BYTES = 16 * MIB
_RERUNS = ("rerun", "flakyfailure", "flakyerror", "rerunfailure", "rerunerror")
_RESULTS = ("failure", "error", "skipped", *_RERUNS)
_OUTPUTS = ("system-out", "system-err")
# XML forbids these, yet tools copy them in from a terminal.
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff]|&#(?:x0*1[bB]|0*27);")
_COLOUR = re.compile(r"(?:\x1b|#x1B|&#27;|&#x1[bB];)\[[0-9;]*m")


@dataclass(slots=True)
class JunitResult:
    tag: str  # in lower case
    message: str
    text: str = ""


@dataclass(slots=True)
class Case:
    attributes: dict[str, str]
    line: int
    started_at: datetime | None
    results: list[JunitResult] = field(default_factory=list)
    output: str = ""


@dataclass(slots=True)
class Suite:
    name: str = ""
    host: str | None = None
    started_at: datetime | None = None
    by_pytest: bool = False
    declared: int | None = None  # how many tests it says that it has
    cases: list[Case] = field(default_factory=list)  # its own, not those of the suites in it
    output: str = ""
    declared_failures: int = 0  # those of the suites in it too
    results: list[JunitResult] = field(default_factory=list)  # outside any case
    holds_suites: bool = False


def read_suites(source: Source) -> Iterator[Suite]:
    reader = _Reader(source)
    begun = False
    for chunk in source.chunks():
        chunk = _FORBIDDEN.sub("", _COLOUR.sub("", chunk))
        if not begun:  # XML allows nothing before its declaration
            reader.lines_above += chunk.count("\n", 0, len(chunk) - len(chunk.lstrip()))
            chunk = chunk.lstrip()
            begun = bool(chunk)
        yield from reader.feed(chunk, last=False)
    yield from reader.feed("", last=True)


class _Reader:
    def __init__(self, source: Source) -> None:
        self.lines_above = 0
        self._source = source
        self._tags: list[str] = []
        self._suites: list[Suite] = []
        self._finished: list[Suite] = []
        self._case: Case | None = None
        self._text: Output | None = None
        self._text_depth = 0
        self._bytes_fed = 0
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._characters
        self._parser.EntityDeclHandler = self._refuse_entity
        self._parser.SkippedEntityHandler = self._refuse_entity

    def feed(self, chunk: str, *, last: bool) -> list[Suite]:
        try:
            self._parser.Parse(chunk, last)
        except expat.ExpatError as error:
            cause = f"is not well-formed XML: {expat.ErrorString(error.code)}"
            if last and self._tags:
                cause = f"is cut short: the XML ends inside <{self._tags[-1]}>"
            raise self._source.error(cause, error.lineno + self.lines_above) from None
        # expat holds an unfinished tag or comment whole, and reads it again with every chunk.
        self._bytes_fed += len(chunk.encode())
        if self._bytes_fed - self._parser.CurrentByteIndex > MAX_TAG_BYTES:
            cause = f"has a tag that is longer than the limit of {MAX_TAG_BYTES // MIB} MiB"
            raise self._source.error(cause, self._line)
        finished, self._finished = self._finished, []
        return finished

    @property
    def _line(self) -> int:
        return self._parser.CurrentLineNumber + self.lines_above

    def _refuse_entity(self, name: str, *_: object) -> None:
        cause = f'has the XML entity "{name}"; entities are never expanded, so remove it'
        raise self._source.error(cause, self._line)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2].lower()
        if not self._tags and tag not in ("testsuites", "testsuite"):
            cause = f"is not JUnit XML: its root is <{name}>, not <testsuites> or <testsuite>"
            raise self._source.error(cause, self._line)
        self._tags.append(tag)
        if len(self._tags) > MAX_DEPTH:
            raise self._source.error(f"nests deeper than the limit of {MAX_DEPTH}", self._line)
        if self._text is not None:
            self._text.add("\n")
            return
        attributes = {key.lower(): value for key, value in attributes.items()}
        if tag in _OUTPUTS or tag in _RESULTS:
            self._text, self._text_depth = Output(), len(self._tags)
            if tag in _RESULTS:
                message = attributes.get("message") or attributes.get("type", "")
                (self._case or self._suites[-1]).results.append(JunitResult(tag, message.strip()))
        elif self._case and tag in ("testsuites", "testsuite", "testcase"):
            raise self._source.error(f"has a <{name}> inside a <testcase>", self._line)
        elif tag == "testcase":
            started_at = self._time(attributes) or self._suites[-1].started_at
            self._case = Case(attributes, self._line, started_at)
        elif tag in ("testsuites", "testsuite"):
            self._suites.append(self._suite(attributes))

    def _suite(self, attributes: dict[str, str]) -> Suite:
        parent = self._suites[-1] if self._suites else Suite()
        name, declared = attributes.get("name", "").strip(), attributes.get("tests", "")
        counts = (attributes.get(key, "") for key in ("failures", "errors"))
        failures = sum(int(count) for count in counts if re.fullmatch("[0-9]{1,12}", count))
        parent.holds_suites = True
        return Suite(
            declared_failures=failures,
            name=name,
            host=attributes.get("hostname", "").strip()[:255] or parent.host,
            started_at=self._time(attributes) or parent.started_at,
            by_pytest=parent.by_pytest or name in ("pytest", "pytest tests"),
            declared=int(declared) if re.fullmatch("[0-9]{1,12}", declared) else None,
        )

    def _time(self, attributes: dict[str, str]) -> datetime | None:
        text = attributes.get("timestamp", "").strip()
        try:
            time = parse_time(text) if text else None
            return time if time and time.year > 1970 else None  # gtest's, for what never began
        except ValueError:
            cause = f'timestamp "{text[:40]}" is not a time such as 2026-01-31T22:15:00Z'
            raise self._source.error(cause, self._line) from None

    def _characters(self, text: str) -> None:
        if self._text is not None:
            self._text.add(text)

    def _end(self, _name: str) -> None:
        depth, tag = len(self._tags), self._tags.pop()
        if self._text is not None:
            if depth == self._text_depth:
                self._keep_text(tag, self._text.text().strip())
                self._text = None
        elif tag == "testcase" and self._case:
            self._suites[-1].cases.append(self._case)
            self._case = None
        elif tag in ("testsuites", "testsuite"):
            self._finished.append(self._suites.pop())

    def _keep_text(self, tag: str, text: str) -> None:
        if tag in _OUTPUTS:
            owner = self._case or self._suites[-1]
            owner.output = f"{owner.output}\n{text}".strip()
        else:
            (self._case or self._suites[-1]).results[-1].text = text
