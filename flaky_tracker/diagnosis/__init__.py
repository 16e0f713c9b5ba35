"""Read a log and say which fault it shows.

Every call honours the rules files in NIGHTOWL_RULES, after those given as `rules`. The matcher and
its patterns are loaded on first use, so that importing this package costs nothing.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from flaky_tracker.diagnosis.signatures import normalise, normalise_as_released, sign
from flaky_tracker.records import Diagnosis
from nightowl_base.errors import InputError

if TYPE_CHECKING:
    from flaky_tracker.diagnosis.surroundings import ProgramEnd

RULES_VARIABLE = "NIGHTOWL_RULES"
UNSEEN = "none"  # in `formerly`: earlier rules found no failure in the log


def diagnose_text(text: str, *, rules: Sequence[Path] = ()) -> Diagnosis | None:
    """The fault that `text` shows; None for a log without a failure."""
    from flaky_tracker.diagnosis import logs

    return logs.diagnose_blocks(logs.text_blocks(text), logs.rule_table(_rules_files(rules)))


def diagnose_stream(
    stream: BinaryIO, name: Path | str, *, rules: Sequence[Path] = ()
) -> Diagnosis | None:
    """As `diagnose_text`, in bounded memory, for a buffered stream that may be gzip or UTF-16."""
    from flaky_tracker.diagnosis import logs, reading

    table = logs.rule_table(_rules_files(rules))
    return logs.diagnose_blocks(reading.read_blocks(stream, name), table)


def diagnose_file(path: Path, *, rules: Sequence[Path] = ()) -> Diagnosis | None:
    try:
        with path.open("rb") as stream:
            return diagnose_stream(stream, path, rules=rules)
    except FileNotFoundError:
        raise InputError("no such file", path) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from None


def diagnose_output(
    path: Path, size: int, end: "ProgramEnd", in_a_hurry: Callable[[], bool] = lambda: False
) -> Diagnosis | None:
    """The fault in the first `size` bytes that a program printed, given the way that it ended."""
    from flaky_tracker.diagnosis import logs, reading

    table = logs.rule_table(_rules_files(()))
    with path.open("rb") as stream:
        blocks = reading.output_blocks(stream, size)
        return logs.diagnose_blocks(blocks, table, end=end, in_a_hurry=in_a_hurry)


def diagnose_failure(text: str, *, fallback_title: str, rules: Sequence[Path] = ()) -> Diagnosis:
    """The fault in text that is known to come from a failure, such as a JUnit message."""
    from flaky_tracker.diagnosis import logs

    table = logs.rule_table(_rules_files(rules))
    is_message = "\n" not in text.strip()
    found = logs.diagnose_blocks(logs.text_blocks(text), table, known_error=is_message)
    if found and UNSEEN not in found.formerly:
        return found
    fallback = known_fault("unknown", fallback_title, symptom=True)
    return or_else(found, logs.diagnose_last_words(text) or fallback)


def or_else(found: Diagnosis | None, fallback: Diagnosis) -> Diagnosis:
    """`found`, else `fallback`, which is also what it was signed as if earlier rules missed it."""
    if found is None or UNSEEN not in found.formerly:
        return found or fallback
    formerly = {fallback.signature, *fallback.formerly} - {found.signature}
    return replace(found, formerly=tuple(sorted(formerly)))


def known_fault(kind: str, title: str, *, symptom: bool = False) -> Diagnosis:
    """A fault that the caller saw for itself. Equal titles, once normalised, share a signature."""
    signature, former = (sign(kind, form(title)) for form in (normalise, normalise_as_released))
    formerly = (former,) if former != signature else ()
    return Diagnosis(
        kind=kind, title=title, signature=signature, symptom=symptom, formerly=formerly
    )


def signed_anew(
    found: Diagnosis, title: str, *, kind: str | None = None, symptom: bool = False
) -> Diagnosis:
    """The same fault under a more precise title. It still answers to its earlier signatures."""
    new = known_fault(kind or found.kind, title, symptom=symptom)
    formerly = tuple(old for old in (found.signature, *found.formerly) if old != new.signature)
    fields = {"kind": new.kind, "title": title, "signature": new.signature, "symptom": symptom}
    return replace(found, **fields, formerly=formerly)


def check_user_rules() -> None:
    """Raise InputError for a wrong file in NIGHTOWL_RULES, before any run is spent.

    The variable is also made absolute, for the workers that start in another folder.
    """
    if files := _rules_files(()):
        from flaky_tracker.diagnosis import logs

        logs.rule_table(files)
        os.environ[RULES_VARIABLE] = os.pathsep.join(str(file.absolute()) for file in files)


def _rules_files(given: Sequence[Path]) -> list[Path]:
    names = os.environ.get(RULES_VARIABLE, "").split(os.pathsep)
    return [*given, *(Path(name).expanduser() for name in names if name)]
