"""Give a log's cause its kind, and a title that sets it apart, or else mark it as a symptom."""

import re

from msgspec.structs import replace

from flaky_tracker.diagnosis.findings import SUMS_UP, UNKNOWN_ERROR, LogFinding, describe
from flaky_tracker.diagnosis.rule import Weight
from flaky_tracker.diagnosis.sequel import stopped_at
from flaky_tracker.diagnosis.signatures import normalise, shorten, sign
from flaky_tracker.diagnosis.stacks import raising_frame
from flaky_tracker.diagnosis.wrong_output import (
    is_wrong_output,
    speaks_of_wrong_output,
    summed_up_test,
)
from flaky_tracker.records import Diagnosis

# Python and torch say these of any code, so they name nothing of the fault.
_STOCK_MESSAGE = re.compile(
    r"index (?:\w+ )?(?:is )?out of (?:range|bounds)|'NoneType'|by zero|values to unpack|Error: N$"
    r"|object is not \w+$|unsupported operand|not supported between|maximum recursion"
    r"|size of tensor|expanded size|shape '.*' is invalid|shapes cannot be multiplied"
    r"|Sizes of tensors|empty (?:seq|list)"
    r"|same (?:device|dtype)|[Ee]xpected scalar type|Dimension out of range|DID NOT RAISE|^\w+:?$"
)
# What an assertion says by itself: the values, and not what was asserted of them.
_ONLY_VALUES = re.compile(r"assert |AssertionError: .* (?:[!=]=|is not|not (?:found|\w+ than)) ")
_FATAL_SIGNAL = re.compile(r"Fatal Python error: (Aborted|Bus error|Illegal instr\w+|Floating.*)")


def identify(
    cause: LogFinding, kernel: str | None, crash_site: str | None, *, engine_died: bool
) -> Diagnosis:
    found = describe(cause, kernel)
    signal = _FATAL_SIGNAL.search(cause.line.text)
    if crash_site and (cause.kind == "segfault" or signal):
        crash = signal[1].lower() if signal and cause.kind != "segfault" else found.title
        return _retitled(found, "segfault", f"{crash} in {crash_site}", symptom=False)
    if cause.kind != "unknown" or cause.rule.weight is Weight.CONSEQUENCE:
        return found
    if cause.rule is UNKNOWN_ERROR:
        if speaks_of_wrong_output(found.title) and not engine_died:
            return _retitled(found, "accuracy", found.title, symptom=True)
        is_cause = not SUMS_UP.search(found.title) and stopped_at(cause.sighting)
        return replace(found, kind="exception") if is_cause else replace(found, symptom=True)
    return _of_exception(cause, found, engine_died)


def _of_exception(cause: LogFinding, found: Diagnosis, engine_died: bool) -> Diagnosis:
    frame = raising_frame(cause.sighting) if cause.line.raised and not cause.line.summary else None
    source = normalise(frame.source) if frame else ""
    is_vague = not re.search(r"[^\W\d]{2}\W*[^(]$", source.partition("assert")[2] or source)
    if not engine_died and is_wrong_output(cause, frame):
        # What the model wrote differs from run to run, so it is not signed.
        said = re.sub(r"""(?<!\w)['"\[{(].*""", "...", found.title)
        test = f" in {name}" if (name := summed_up_test(cause)) else ""
        title = f"wrong output{test}: {said if is_vague else source}"
        return _retitled(found, "accuracy", title, symptom=True)
    title = found.title
    has_source = " at `" in title or (source and title == source)
    if not has_source and (_STOCK_MESSAGE.search(title) or _ONLY_VALUES.match(title)):
        title = title if is_vague else f"{title[:120]} at `{source}`"
        return _retitled(found, "exception", title, symptom=is_vague)
    is_cut_short = (cause.line.summary and title.endswith("...")) or title.endswith(("(`", "("))
    return replace(found, kind="exception", symptom=found.symptom or is_cut_short)


def _retitled(found: Diagnosis, kind: str, title: str, *, symptom: bool) -> Diagnosis:
    signature = sign(kind, title)
    return replace(found, kind=kind, title=shorten(title), signature=signature, symptom=symptom)
