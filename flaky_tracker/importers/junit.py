"""Read JUnit XML: one execution per case, and one more per rerun.

- `<failure>` and `<error>` are `failed`, as is a `status` or `result` that says so. A test that
  fails and then errs in teardown is one attempt.
- Surefire's `flakyFailure`, `rerunFailure` and their `Error` forms each add a failed attempt.
- pytest-rerunfailures writes a failed execution as a repeated case that looks like a pass. Those
  are read as failures, unless every test repeats equally and the suite's `tests` count includes the
  repeats.
- A failure in a nameless case or outside any case, or one that a suite only counts, is a failed
  attempt under the suite's name.
"""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

import msgspec

from flaky_tracker.importers.executions import ReportedExecution, digest
from flaky_tracker.importers.junit_xml import Case, JunitResult, Suite, read_suites
from flaky_tracker.importers.names import shortened, without_xdist_group
from flaky_tracker.importers.source import Source

_FAILURES = ("failure", "error")
_BEFORE_THE_LAST = ("flakyfailure", "flakyerror", "rerun")
_AFTER_THE_FIRST = ("rerunfailure", "rerunerror")
_NOT_RUN = ("notrun", "skipped", "disabled", "ignored", "suppressed", "filtered")
_FAILED = ("fail", "failed", "failure", "error", "errored", "timeout", "timedout", "crashed")
_NOT_ENDED = ("interrupted", "cancelled", "canceled", "aborted")


def read_junit(source: Source) -> Iterator[ReportedExecution]:
    found = has_failed = False
    for suite in read_suites(source):
        if suite.holds_suites and has_failed:  # the suites in it came first, and explain its count
            suite.declared_failures = 0
        executions = _executions(suite, source)
        has_failed = has_failed or any(each.outcome == "failed" for each in executions)
        found = found or bool(executions)
        _place_in_time(executions)
        yield from executions
    if not found:
        raise source.error("has no test cases; the run collected no tests, or ended before them")


def _executions(suite: Suite, source: Source) -> list[ReportedExecution]:
    by_pytest = suite.by_pytest or any(_looks_like_pytest(case) for case in suite.cases[:1])
    named = [case for case in suite.cases if case.attributes.get("name", "").strip()]
    hides_reruns = by_pytest and not _has_true_repeats(suite, named, source)
    executions: list[ReportedExecution] = []
    latest: dict[str, ReportedExecution] = {}
    for case in named:
        own = _case_executions(case, suite, by_pytest)
        earlier = latest.get(own[0].check)
        if earlier and by_pytest and earlier.outcome == "failed" and _is_teardown(case):
            earlier.output += f"\n{own[0].output}"
            continue
        if earlier and hides_reruns and earlier.outcome != "failed":
            earlier.outcome = "failed"
            earlier.fallback_title = f"{earlier.check} failed and was rerun"
        latest[own[0].check] = own[-1]
        executions += own
    return executions + _failure_of_suite(suite, executions, source)


def _has_true_repeats(suite: Suite, cases: list[Case], source: Source) -> bool:
    """Whether every test ran equally often, as under `--keep-duplicates`, and not after failing.

    pytest leaves reruns out of the suite's count, but it adds subtests, which have no case.
    """
    names = ((case.attributes.get("classname"), case.attributes["name"]) for case in cases)
    times = Counter(names)
    are_repeats = suite.declared == len(cases) and len(set(times.values())) == 1
    if are_repeats and len(times) == 1 < len(cases):
        source.warn("its one test is read as repeated; with subtests, a rerun looks the same")
    return are_repeats


def _failure_of_suite(
    suite: Suite, executions: list[ReportedExecution], source: Source
) -> list[ReportedExecution]:
    """What failed outside any named case, as a suite's set-up does, under the suite's name."""
    nameless = [case for case in suite.cases if not case.attributes.get("name", "").strip()]
    results = [*suite.results, *(result for case in nameless for result in case.results)]
    failures = [result for result in results if result.tag in _FAILURES]
    if suite.by_pytest and any(not case.results for case in nameless):
        source.warn("a worker crashed and its test was rerun, but pytest does not name it")
    elif nameless and not failures:
        if not executions:
            raise source.error("a <testcase> has no name, so it has no history", nameless[0].line)
        source.warn(f"line {nameless[0].line}: a <testcase> has no name, and is left out")
    is_unexplained = suite.declared_failures and all(x.outcome != "failed" for x in executions)
    if not failures and not is_unexplained:
        return []
    if not failures:
        source.warn(f'the suite "{suite.name}" counts failures that none of its cases shows')
    failure = ReportedExecution(
        check=shortened(suite.name or "the suite"),
        outcome="failed",
        started_at=suite.started_at,
        host=suite.host,
        message=next((result.message for result in failures if result.message), ""),
        output="\n".join(filter(None, [*(result.text for result in failures), suite.output])),
    )
    return [failure]


def _looks_like_pytest(case: Case) -> bool:
    """For a suite that `junit_suite_name` has renamed."""
    modules = case.attributes.get("classname", "").split(".")
    is_function = case.attributes.get("name", "").startswith("test")
    return is_function and any(module.startswith("test_") for module in modules)


def _is_teardown(case: Case) -> bool:
    """pytest gives a failed test's teardown error a case of its own."""
    return [(result.tag, result.message[:18]) for result in case.results] == [
        ("error", "failed on teardown")
    ]


def _case_executions(case: Case, suite: Suite, by_pytest: bool) -> list[ReportedExecution]:
    name = case.attributes["name"].strip()
    name = without_xdist_group(name) if by_pytest else name
    # Two suites may each have a case of this name, and only pytest's names are whole paths.
    owner = case.attributes.get("classname", "").strip() or ("" if by_pytest else suite.name)
    main = ReportedExecution(
        check=shortened(f"{owner}::{name}" if owner and owner != name else name),
        outcome="passed",
        started_at=case.started_at,
        host=suite.host,
        duration_seconds=_seconds(case.attributes.get("time", "")),
        output=case.output,
    )

    def rerun(result: JunitResult) -> ReportedExecution:
        return msgspec.structs.replace(
            main,
            outcome="failed",
            duration_seconds=None,
            message=result.message,
            output=result.text,
        )

    before = [rerun(result) for result in case.results if result.tag in _BEFORE_THE_LAST]
    after = [rerun(result) for result in case.results if result.tag in _AFTER_THE_FIRST]
    failures = [result for result in case.results if result.tag in _FAILURES]
    skips = [result for result in case.results if result.tag == "skipped"]
    states = {case.attributes.get(key, "").lower() for key in ("status", "result")}
    counts = (case.attributes.get(key, "").lstrip("0") for key in ("failures", "errors"))
    if failures or not states.isdisjoint(_FAILED) or any(map(str.isdecimal, counts)):
        main.outcome = "failed"
        main.message = next((result.message for result in failures if result.message), "")
        # Bazel has a suite per case, and the log on the suite.
        output = case.output or (suite.output if len(suite.cases) == 1 else "")
        main.output = "\n".join(filter(None, [*(result.text for result in failures), output]))
    elif not states.isdisjoint(_NOT_ENDED):
        main.outcome, main.summary = "missing", "began, and was stopped before its result"
    elif skips or not states.isdisjoint(_NOT_RUN):
        main.outcome = "skipped"
        main.message = (skips[0].message or skips[0].text)[:1000] if skips else ""
    return [*before, main, *after]


def _seconds(text: str) -> float | None:
    try:
        seconds = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None


def _place_in_time(executions: list[ReportedExecution]) -> None:
    """Keep reruns in order. Without a time, the suite's results as a whole identify the run."""
    results = sorted(f"{e.check} {e.outcome} {e.duration_seconds}" for e in executions)
    fingerprint = digest("\n".join(results))
    earlier: Counter[str] = Counter()
    for execution in executions:
        if execution.started_at is None:
            execution.fingerprint = fingerprint
        else:
            execution.started_at += timedelta(microseconds=earlier[execution.check])
        earlier[execution.check] += 1
