"""A verdict as JUnit XML, written from the records so that it is there after an interruption."""

from pathlib import Path
from xml.etree import ElementTree

from flaky_tracker.records import Attempt
from harness.run.verdict import Verdict
from nightowl_base.textfile import write_atomically
from nightowl_base.wording import printable

_ELEMENTS = {"failed": "failure", "infra": "error", "missing": "error", "skipped": "skipped"}


def write_junit(verdict: Verdict, path: Path) -> None:
    suite = ElementTree.Element("testsuite", name=f"nightowl on {printable(verdict.lane)}")
    for attempt in verdict.attempts:
        _add_case(suite, attempt, verdict.is_excused(attempt))
    suite.set("tests", str(len(verdict.attempts)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"*/{tag}"))))
    if verdict.attempts:
        suite.set("timestamp", min(a.started_at for a in verdict.attempts).isoformat())
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, ElementTree.tostring(suites, "utf-8", xml_declaration=True))


def _add_case(suite: ElementTree.Element, attempt: Attempt, is_excused: bool) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=printable(attempt.lane))
    case.set("name", printable(attempt.check))
    case.set("time", f"{attempt.duration_seconds or 0:.3f}")
    properties = ElementTree.SubElement(case, "properties")
    for name, value in {"attempt": attempt.id, "commit": attempt.commit, **attempt.metrics}.items():
        ElementTree.SubElement(properties, "property", name=name, value=printable(str(value)))
    if tag := "skipped" if is_excused else _ELEMENTS.get(attempt.outcome):
        message = f"quarantined: {attempt.message}" if is_excused else attempt.message
        result = ElementTree.SubElement(case, tag, message=printable(message))
        result.set("type", attempt.kind or attempt.outcome)
        result.text = printable(attempt.diagnosis.excerpt) if attempt.diagnosis else None
