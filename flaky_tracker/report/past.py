"""The findings of each earlier night, as they were known then."""

from collections.abc import Iterator
from dataclasses import replace

from flaky_tracker.metrics import measured_names
from flaky_tracker.report.due import Schedule
from flaky_tracker.report.findings import Findings, Gatherer

# States need a survey of all that came before, and one for each night would cost the nights times
# the history. So a report spends about this many seconds on surveys, on the newest nights first.
SURVEY_SECONDS = 6.0
# What a survey takes. These are estimates and no clock, so that a history always gives one site.
_PER_SURVEY, _PER_ROW, _PER_ATTEMPT, _PER_MEASUREMENT = 5e-3, 5e-4, 1.3e-6, 2.5e-5
_SURVEYS_OF_TONIGHT = 2  # itself, and its eve


def earlier_findings(gatherer: Gatherer, latest: Findings) -> Iterator[Findings]:
    """Newest first. Past the budget, a night has its verdict and attempts, but no states."""
    surveys = SURVEY_SECONDS // _survey_seconds(latest) - _SURVEYS_OF_TONIGHT
    # What was expected of this one night says nothing of the others.
    options = replace(
        latest.options, schedule=Schedule(latest.options.schedule.checks), run_id=None
    )
    nights = latest.nights.previous()
    while nights:
        yield gatherer.earlier(nights, options, latest, with_states=surveys > 0)
        nights, surveys = nights.previous(), surveys - 1


def _survey_seconds(findings: Findings) -> float:
    measuring = sum(bool(a.metrics and measured_names([a])) for a in findings.tonight)
    each = _PER_ATTEMPT + _PER_MEASUREMENT * measuring / max(1, len(findings.tonight))
    attempts = len(findings.history.columns.key)
    return _PER_SURVEY + _PER_ROW * len(findings.survey.rows) + each * attempts
