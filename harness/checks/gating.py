"""What the checks that have baselines share: finding the reference, and the paired verdict."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from evals.gates.measurement import Grade, Keys, Measurement, Reference, Terms, mismatch
from evals.gates.paired import PairedTest, flips
from flaky_tracker.records import Identity
from harness.baselines.measurements import LOG_NAME
from harness.checks.context import Context
from harness.engine.launch import ServerRequest
from harness.engine.models import model_identity
from nightowl_base.errors import InfraError
from nightowl_base.intervals import wilson_interval
from nightowl_base.secrets import Masker


def terms_of(
    context: Context, kind: str, request: ServerRequest, dataset: Identity, **settings: object
) -> Terms:
    """What was asked, of which model. How the server runs is no term: that is under test."""
    named = f"{dataset.name} at {dataset.revision}" if dataset.revision else dataset.name
    terms = {"kind": kind, "lane": context.lane, "model": request.model, "dataset": named}
    # This host's cache says nothing of a server that someone else started.
    if context.server and (revision := model_identity(request, context.environment).revision):
        terms["model revision"] = revision
    encoder = msgspec.json.Encoder(order="sorted")  # the order of `gen_kwargs` decides nothing
    terms |= {name: encoder.encode(value).decode() for name, value in settings.items()}
    masker = Masker(context.environment)
    return {name: masker.text(value) for name, value in terms.items()}


class Gate:
    """One attempt's dealings with its baseline. `reference` is None if there is none to use."""

    def __init__(self, context: Context, terms: Terms, keys: Keys | None = None) -> None:
        self.terms = terms
        self._context = context
        reference = context.baseline.reference if context.baseline else None
        self._refusal = reference and mismatch(reference, terms, keys or {})
        self.reference = None if self._refusal else reference
        if self._refusal:
            context.evidence.not_verified("baseline", self._refusal)

    @property
    def accept_command(self) -> str:
        return f"`nightowl baseline accept {self._context.log_folder.name}`"

    def keep(self, measurement: Measurement) -> None:
        self._context.log_path(f"{LOG_NAME}.json").write_bytes(msgspec.json.encode(measurement))

    def require_comparable(self) -> None:
        """Call it last. A gate that was due and could not judge must not leave a pass."""
        if self._refusal:
            note = f"If this engine is healthy, replace the baseline: {self.accept_command}."
            self._context.evidence.notes.append(note)
            raise InfraError(f"the baseline is not comparable: {self._refusal}")


def write_lines(context: Context, file_name: str, records: Iterable[msgspec.Struct]) -> None:
    """It goes first among the attempt's logs, where a verdict points."""
    path = context.log_path(file_name)
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))
    context.evidence.logs = {path.stem: path} | context.evidence.logs


def measure_accuracy(context: Context, grades: Sequence[Grade]) -> None:
    correct = sum(grade.correct for grade in grades)
    low, high = wilson_interval(correct, len(grades))
    context.evidence.measure(
        accuracy=correct / len(grades),
        correct=correct,
        questions=len(grades),
        accuracy_low=low,
        accuracy_high=high,
    )


def judge_paired(
    context: Context,
    reference: Reference,
    grades: Mapping[str, Sequence[Grade]],
    tests: Mapping[str, PairedTest],
    circumstance: str = "",
) -> str:
    """The first score gives the metrics and the sentence. A drop in any fails the attempt."""
    evidence, flipped = context.evidence, flips(grades, reference)
    if flipped:
        write_lines(context, "flipped.jsonl", flipped)
    counts = {
        score: [sum(f.score == score and f.flip == way for f in flipped) for way in _WAYS]
        for score in tests
    }
    first_score, first = next(iter(tests.items()))
    evidence.measure(**dict(zip(_WAYS, counts[first_score], strict=True)))
    evidence.measure(**dict(zip(("change_low", "change_high"), first.interval(), strict=True)))
    evidence.measure(change=first.change, detectable_drop=first.detectable_drop())
    for score, test in {**tests, "accuracy": first}.items():
        evidence.measure(**{f"baseline_{score}": test.reference_accuracy})
    details = {score: _describe(test, *counts[score]) for score, test in tests.items()}
    for score in sorted(tests, key=lambda score: tests[score].is_drop()):
        step = "baseline" if len(tests) == 1 else f"baseline of {score}"
        if tests[score].is_drop():
            named = "" if score == "accuracy" else f"{score}, "
            detail = f"{named}{details[score]}{circumstance}"
            evidence.fail(step, "accuracy", "accuracy dropped below the baseline", detail)
        if tests[score].could_fail():
            evidence.verified(step, details[score])
        else:
            evidence.not_verified(step, "it has too few right answers for any drop to show")
        if tests[score].interval()[1] < 0:
            evidence.notes.append(
                f"The interval of {score} lies below the baseline, but that also happens in up to "
                "1 of 40 healthy runs, so it does not fail the check. Run it again."
            )
    return details[first_score]


_WAYS = ("lost", "gained")


def _describe(test: PairedTest, lost: int, gained: int) -> str:
    low, high = test.interval()
    text = (
        f"{100 * test.change:+.1f} points against the baseline's {test.reference_accuracy:.3f} "
        f"(95% interval {100 * low:+.1f} to {100 * high:+.1f}); {lost:,} lost, {gained:,} gained"
    )
    if test.is_drop() or not test.could_fail():
        return text
    visible = min(test.detectable_drop(), test.reference_accuracy)
    return f"{text}; a drop of {100 * visible:.1f} points would have shown"
