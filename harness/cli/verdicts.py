"""How `run` and `eval` go from an order to their exit."""

from collections.abc import Callable
from pathlib import Path

from harness.cli.output import print_json, say
from harness.run.junit import write_junit
from harness.run.summary import summary_lines
from harness.run.verdict import Verdict
from nightowl_base.streams import tell
from nightowl_base.wording import short_path


def announce(
    verdict: Verdict,
    *,
    as_json: bool,
    junit: Path | None,
    report: Callable[[], Path | None] | None = None,
    hunt: Callable[[Verdict, bool], object] | None = None,
) -> None:
    """`report` writes the dashboard, and returns its first page if it could."""
    if junit:
        try:
            write_junit(verdict, junit)
        except OSError as error:
            tell(f"warning: {junit} cannot be written: {error.strerror}")
    if as_json:
        hunted = {"hunts": hunt(verdict, as_json)} if hunt else {}
        print_json(verdict.as_json() | hunted | ({"report": report()} if report else {}))
    else:
        for line in summary_lines(verdict):
            say(line)
        if hunt:
            hunt(verdict, as_json)
        if report and (index := report()):
            say(f"Report: {short_path(index)}")
