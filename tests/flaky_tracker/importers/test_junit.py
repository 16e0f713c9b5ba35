import pytest


def suite(cases, attributes='name="s"'):
    return f"<testsuites><testsuite {attributes}>{cases}</testsuite></testsuites>"


@pytest.mark.parametrize(
    ("name", "counts"),
    {
        "bazel": (0, 1, 0),
        "empty-system-out-err": (1, 0, 0),
        "jest": (2, 0, 0),
        "minimal-attributes": (1, 2, 1),
        "pytest-fail": (3, 1, 1),
        "pytest-skips": (12, 0, 12),
        "several-results-per-case": (1, 2, 1),
        "testsuite-in-testsuite": (5, 0, 0),
        "testsuite-root": (5, 0, 0),
        "with-xml-entities": (0, 2, 2),
    }.items(),
)
def test_public_samples_give_their_counts_once(importing, reference_data, name, counts):
    path = reference_data / "junit" / f"{name}.xml"
    tally = importing.paths(path, path)
    assert tuple(tally.outcomes.get(o, 0) for o in ("passed", "failed", "skipped")) == counts
    assert tally.attempts_added == tally.duplicates == sum(counts)


@pytest.mark.parametrize(
    ("name", "cause"),
    {
        "cut-short": ":11: is cut short",
        "non-junit": ":2: is not JUnit XML",
        "no-cases": "has no test cases",
    }.items(),
)
def test_bad_public_samples_name_their_cause(importing, reference_data, name, cause):
    assert cause in importing.error((reference_data / "junit" / f"{name}.xml").read_bytes())


def test_a_file_with_only_nameless_passes_is_refused(importing):
    assert ":1: a <testcase> has no name" in importing.error(suite("<testcase/>"))


def test_surefire_reruns_are_attempts_in_order(importing):
    trace = "<stackTrace>first\nsecond</stackTrace>"
    cases = f"""<testcase classname="A" name="a"><flakyFailure>{trace}</flakyFailure></testcase>
        <testcase classname="A" name="b"><failure/><rerunFailure/><rerunError/></testcase>"""
    importing.text(suite(cases, 'timestamp="2026-01-01T00:00:00"'))
    flaky = [attempt for attempt in importing.attempts() if attempt.check == "A::a"]
    assert [attempt.outcome for attempt in flaky] == ["failed", "passed"]
    assert importing.log(flaky[0]) == "first\nsecond\n"
    assert importing.outcomes()["A::b", "failed"] == 3


@pytest.mark.parametrize(
    ("attributes", "failures"),
    [('name="pytest" tests="1"', 1), ('name="pytest" tests="2"', 0), ('name="jest" tests="1"', 0)],
)
def test_a_repeat_is_a_failure_only_where_pytest_left_it_uncounted(importing, attributes, failures):
    importing.text(suite('<testcase classname="m" name="a"/>' * 2, attributes))
    outcomes = importing.outcomes()
    assert (outcomes["m::a", "failed"], outcomes["m::a", "passed"]) == (failures, 2 - failures)


def test_runs_that_differ_count_apart_and_whole(importing):
    cases = '<testcase name="a" time="0.1"/><testcase name="b" time="{}"/>'
    runs = [suite(cases.format(1)), suite(cases.format(2)), suite(cases.format(1))]
    runs += [suite(cases.format(1), f'name="s" timestamp="2026-01-0{day}"') for day in (1, 2)]
    assert [importing.text(run).attempts_added for run in runs] == [2, 2, 0, 2, 2]
    assert importing.text(runs[0], run_id="again").attempts_added == 2


def test_long_names_stay_short_and_apart(importing):
    importing.text(suite("".join(f'<testcase name="{"x" * 9000}{n}"/>' for n in (1, 2))))
    assert [len(check) for check, _ in importing.outcomes()] == [500, 500]


@pytest.mark.parametrize("entity", ['"text"', 'SYSTEM "private.txt"'])
def test_entities_are_never_expanded(importing, entity):
    (importing.folder / "private.txt").write_text("private")
    text = f'<?xml version="1.0"?>\n<!DOCTYPE t [<!ENTITY e {entity}>]>\n'
    text += suite('<testcase name="a"><failure>&e;</failure></testcase>')
    assert ':2: has the XML entity "e"' in importing.error(text)


def test_deep_nesting_is_refused(importing):
    assert "nests deeper" in importing.error("<testsuite>" * 100_000)


@pytest.mark.parametrize("declared", [2, 3, 9])
def test_subtests_in_the_count_do_not_turn_a_rerun_into_a_pass(importing, declared):
    cases = "".join(f'<testcase classname="m" name="{name}"/>' for name in "aab")
    importing.text(suite(cases, f'name="pytest" tests="{declared}"'))
    assert set(importing.outcomes()) == {("m::a", "failed"), ("m::a", "passed"), ("m::b", "passed")}


@pytest.mark.parametrize(
    ("rest", "kind"),
    [
        ('<testcase name=""><failure message="CUDA out of memory"/></testcase>', "out_of_memory"),
        ("<error>Segmentation fault</error>", "segfault"),
        ("", "unknown"),
    ],
)
def test_a_failure_outside_any_named_case_is_its_suites(importing, rest, kind):
    never_began = '<testcase name="a" timestamp="1970-01-01T00:00:00.000"><skipped/></testcase>'
    importing.text(suite(never_began + rest, 'name="Rope" failures="1" timestamp="2026-01-01"'))
    found = {(a.check, a.outcome, a.kind, a.started_at.year) for a in importing.attempts()}
    assert found == {("Rope::a", "skipped", None, 2026), ("Rope", "failed", kind, 2026)}
