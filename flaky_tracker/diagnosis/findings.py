"""What one line says: which rule it fits, and how it is titled and quoted."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import dropwhile

from flaky_tracker.diagnosis.lines import Level, Line, parse_line, plain_text
from flaky_tracker.diagnosis.rule import Rule, Weight
from flaky_tracker.diagnosis.scanning import RuleMatch
from flaky_tracker.diagnosis.sequel import stopped_at
from flaky_tracker.diagnosis.signatures import normalise, shorten, sign, without_secrets
from flaky_tracker.records import INFRA_KINDS, Diagnosis

# No program carries on after these, whatever the words around them promise.
CRASH_KINDS = frozenset({"illegal_memory_access", "device_assert", "segfault", "hardware"})
# The lines with these phrases are looked at for a failure that no rule knows.
ALARM_PHRASES = (
    "error", "exception", "fatal", "critical", "failed", "failure:", "timeout:", "panic",
    "what():", "assert ", "exceeded:", "notfound:", "cannot ", "unable to", "could not", "mismatch",
    "not found", "not supported", "unsupported", "not the same", "not match", "failure",
)  # fmt: skip

_EXCERPT_BEFORE, _EXCERPT_AFTER, _EXCERPT_WIDTH = 5, 2, 240
_STACK_LINES = 9  # the three innermost frames, each with its source and its carets
_WHOLE_STACK_LINES = 120  # an HTTP client puts about ten frames below its caller; pytest's are long

UNKNOWN_EXCEPTION = Rule("unknown", None, (), weight=Weight.EXCEPTION)
UNKNOWN_ERROR = Rule("unknown", None, (), weight=Weight.ERROR_LINE)
# An exception outside its traceback: in pytest's closing list, or in the middle of a line.
QUOTED_EXCEPTION = Rule("unknown", None, (), weight=Weight.ERROR_LINE, later=True)

SUMS_UP = re.compile(r"(?i)^(?:=|make|FAILED(?! to ))|\bexit(?:ed|ing)?\b|failed to solve")
CARRIES_ON = re.compile(
    r"(?i)\bretry(?:ing\b| \d| in )|will (?:retry|try)"
    r"|trying (?:\d|again|port|to resume|next|another)"
    r"|fall(?:ing|s)? ?back|\bignor(?:e|ed|ing)\b|\bskipping\b|\boptional\b|\bcontinuing\b"
    r"|non-?fatal|returning an empty list|thrown while requesting|pip's dependency resolver"
    r"|Unable to register cu\w+ factory"
)
ALARMING = re.compile(
    r"(?i)error|exception|fatal|fail(?:ed|ure)\b|abort|crash|\bdied|killed|terminated|panic"
)
_DENIED = re.compile(r"(?i)\b(?:no|0|zero|without|never) (?:\w+ ){0,3}(?:error|fail|crash|illegal)")
ERROR_LINE = re.compile(
    r"(?i)(?:\S+: ){0,2}(?:fatal(?: error)?|error(?:\[\w+\])?|panic): \S|thread .* panicked at"
    r"|.*Assertion .* failed|make(?:\[\d+\])?: \*\*\*|=+ .*\b[1-9]\d* (?:failed|errors?)\b"
    r"|.*terminated with exception: |(?-i:FAILED\b|\W*Error: )"
)
_MID_LINE = re.compile(
    r"(?<![\w.])(?:[a-z_]\w*\.)*[A-Z]\w+(?:Error|Exception)(?:: \S|\(['\"])"
    r"|terminate called after throwing"
)
_COMPLAINT = re.compile(
    r"(?i)\b(?:failed|failure|error|fatal|cannot|unable to|could not|mismatch\w*|unsupported"
    r"|not (?:found|supported|the same|match\w*))\b(?![=_.-]\w)"
)
_OWN_POLL = re.compile(r'"GET /(?:health|metrics|version) HTTP/')
EXPECTATION = re.compile(
    r"AssertionError\b|assert |KeyError: |Failed: DID NOT RAISE|(?:Expected r|R)egex"
)
_BUG = re.compile(
    r"assert |(?:Assertion|Attribute|Index|Key|Name|NotImplemented|Type|Value|ZeroDivision)Error\b"
)
_SETTING = re.compile(r"""\w(?:=|['"]: )[\[({]*(?:['"][^'"]*['"], )*['"][^'"]*$""")
_STACK_START = re.compile(r"Traceback \(|_{3} (?=\w)")  # Python's heading, or pytest's
# What unittest says by itself names the values, and not what was asserted of them.
_STOCK_ASSERTION = re.compile(
    r"AssertionError: \S+ (?:[!=]= \S+(?: within .*)?|is not \w+"
    r"|not (?:greater|less) than (?:or equal to )?\S+)$"
)
_DECORATION = re.compile(r"[\s^~]*$")


@dataclass
class LogFinding:
    rule: Rule
    line: Line
    sighting: RuleMatch
    number: int  # of the line
    chain: int  # shared by the exceptions that were raised while handling one another
    wraps: bool = False  # it was raised `from` the exception above, or in cleaning up after it

    @property
    def kind(self) -> str:
        return self.rule.kind


def is_a_bug(finding: LogFinding) -> bool:
    """Whether it is an exception that code brings on itself, as no network or disk does."""
    return finding.line.raised and _BUG.match(finding.line.text.strip()) is not None


def fitting_rule(
    rules: Sequence[Rule], line: Line, sighting: RuleMatch, *, known_error: bool
) -> Rule | None:
    """The first of `rules` that fits; else whether the line is an unknown failure."""
    if line.quotes_code:
        return None
    text, raised = line.text.strip(), line.raised
    stated_error = raised or known_error or line.level == Level.ERROR
    is_error = stated_error or bool(ALARMING.search(text) and not _DENIED.search(text))
    # An exception's message often gives advice, such as to retry or to fall back.
    survived = not raised and not line.reported and CARRIES_ON.search(text) is not None
    is_prose = line.text.startswith("    ") and not raised
    for rule in rules:
        # A launcher may relay its child's traceback at any level.
        loud_enough = line.level >= rule.lowest_level or (raised and rule.kind in CRASH_KINDS)
        if not loud_enough or (rule.needs_error and not is_error):
            continue
        insists = rule.kind in CRASH_KINDS or rule.lowest_level == Level.INFO
        if (survived or (is_prose and not is_error)) and not insists:
            continue
        if rule.kind in INFRA_KINDS and EXPECTATION.match(text):
            continue
        if _fits(rule, text, stated_error) and _stack_fits(rule, line, sighting):
            return rule
    if line.level < Level.UNSTATED or survived:
        return None
    if raised and not line.summary and not text.startswith("Error"):
        return UNKNOWN_EXCEPTION
    if line.summary or (text and line.level == Level.ERROR and not line.text.startswith(" ")):
        return None if line.reported and not line.summary else UNKNOWN_ERROR
    return UNKNOWN_ERROR if ERROR_LINE.match(text) else None


def unmarked_failure(rule: Rule | None, line: Line, sighting: RuleMatch) -> Rule | None:
    """Look again at a line that `fitting_rule` found nothing in, or only an error of no sort."""
    if rule not in (None, UNKNOWN_ERROR) or line.level < Level.UNSTATED or line.quotes_code:
        return rule
    if line.summary:
        return QUOTED_EXCEPTION if line.raised else rule
    if line.reported or line.text.startswith("    ") or CARRIES_ON.search(line.text):
        return rule
    quoted = _MID_LINE.search(line.text)
    if quoted and not _SETTING.search(line.text, 0, quoted.start()):
        return QUOTED_EXCEPTION
    said = _COMPLAINT.search(line.text)
    if rule or _DENIED.search(line.text) or " WARN " in line.text:
        return rule
    if said and not _SETTING.search(line.text, 0, said.start()) and stopped_at(sighting):
        return UNKNOWN_ERROR
    return rule


def _fits(rule: Rule, text: str, stated_error: bool) -> bool:
    # The matcher saw the raw line, where the phrase may have been in a test's name.
    folded = text.lower()
    place = max(folded.find(phrase.lower()) for phrase in rule.contains)
    if place < 0:
        return False
    if not stated_error and _SETTING.search(text, max(0, place - 80), place):
        quoted_error = re.match(r'\{.*"(?:error|exc\w*|ERROR)"', text)
        if not quoted_error and rule.lowest_level != Level.INFO:
            return False
    if rule.unless and re.search(rule.unless, text):
        return False
    return not rule.pattern or re.search(rule.pattern, text) is not None


def _stack_fits(rule: Rule, line: Line, sighting: RuleMatch) -> bool:
    if not rule.stack:
        return True
    if not line.raised:
        return False
    above = sighting.before(_WHOLE_STACK_LINES if rule.whole_stack else _STACK_LINES)
    stack = _STACK_START.split(b"\n".join(above).decode(errors="replace"))[-1]
    return re.search(rule.stack, stack) is not None


def describe(
    finding: LogFinding, kernel: str | None, normalise: Callable[[str], str] = normalise
) -> Diagnosis:
    rule, text = finding.rule, finding.line.text.strip()
    before = [parse_line(raw) for raw in finding.sighting.before(_EXCERPT_BEFORE)]
    after = [parse_line(raw) for raw in finding.sighting.after(_EXCERPT_AFTER)]
    if rule.title is None:
        title = normalise(_message(finding, before, after))
    else:
        match = re.search(rule.pattern, text) if rule.pattern else None
        groups = match.groupdict("") if match else {}
        title = re.sub(r"\{(\w+)\}", lambda name: groups.get(name[1], name[0]), rule.title)
    signed = normalise(title) if rule.title else title
    if kernel:
        title, signed = f"{title} in {kernel}", f"{signed} in {kernel}"
    wordless = rule.title is None and _lost_its_subject(title)
    # Nightowl's own polls say nothing. Those amid other lines leave a gap, to keep the numbering.
    before = list(dropwhile(lambda line: _OWN_POLL.search(line.text), before))
    shown = ["" if _OWN_POLL.search(line.text) else line.text for line in (*before, *after)]
    shown.insert(len(before), _around_phrase(finding))
    return Diagnosis(
        kind=rule.kind,
        title=shorten(without_secrets(title)),
        signature=sign(rule.kind, signed),
        symptom=(rule.symptom or wordless) and not kernel,
        line=finding.number,
        excerpt="\n".join(shorten(without_secrets(x), _EXCERPT_WIDTH) for x in shown).rstrip(),
        excerpt_start=finding.number - len(before),
        kernel=kernel,
    )


def _lost_its_subject(title: str) -> bool:
    """`assert N == N` and `No such file: '<path>'` each fit any number of faults."""
    has_words = re.search(r"[^\W\d]{2}", re.sub(r"^\S+", "", title))
    return not has_words or title.endswith((": '<path>'", "{...}"))


def _message(finding: LogFinding, before: Sequence[Line], after: Sequence[Line]) -> str:
    """The line, completed from its neighbours where it says too little by itself."""
    text = finding.line.text.strip()
    if (finding.line.summary and not text) or re.fullmatch(r"FAILED(?: +\[.*\])?", text):
        test = re.search(r"[\w./-]+::\S+", plain_text(finding.sighting.raw))
        return f"FAILED {test[0]}" if test else "FAILED"
    if finding.rule is QUOTED_EXCEPTION and not finding.line.raised:
        text = text[quoted.start() :] if (quoted := _MID_LINE.search(text)) else text
    if wrapped := re.search(r"Worker failed with error '(.+?)(?:', please check|$)", text):
        return wrapped[1]
    text = re.sub(r"^(?:[a-z_]\w*\.)+(?=[A-Z]\w*(?::|$))|^AssertionError: (?=assert )", "", text)
    text = re.sub(r"\. The available parameters belonging.*", "", text)
    if re.search(r"validation errors? for \w+$|:$", text):
        detail = " ".join(line.text.partition(" [type=")[0] for line in after[:2])
        return f"{text} {detail.partition('For further information')[0]}"
    if text.startswith("assert "):
        marked = [line.text.strip("> ") for line in before if re.match(" {0,2}>  ", line.text)]
        return marked[-1] if marked else text
    if _STOCK_ASSERTION.match(text):
        calls = [line.text.strip("> ") for line in before if "self.assert" in line.text]
        return f"AssertionError at `{calls[-1]}`" if calls else text
    if re.fullmatch(r"\w+", text) and finding.line.raised:
        source = [line.text for line in before if not _DECORATION.match(line.text)]
        if source and source[-1].startswith(("    ", ">  ")):
            return f"{text} at `{source[-1][1:].strip()}`"
    return text


def _around_phrase(finding: LogFinding) -> str:
    """The line, cut on the left if the phrase would otherwise fall outside the excerpt."""
    text = without_secrets(finding.line.text)
    if not text:
        return _message(finding, (), ())
    place = max((text.lower().find(phrase.lower()) for phrase in finding.rule.contains), default=0)
    return text if place < _EXCERPT_WIDTH - 60 else "..." + text[place - 60 :]
