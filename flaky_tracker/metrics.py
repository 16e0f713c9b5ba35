"""Which of an attempt's metrics measure the engine, and which way is worse for each."""

import re
from collections.abc import Sequence

from flaky_tracker.records import Attempt

COMPANIONS = ("baseline_{}", "{}_low", "{}_high", "{}_limit")
_DERIVED = {"change", "detectable_drop"}
# By the words of a name, as Nightowl, lm-eval and `vllm bench` give them. The first match counts.
_HIGHER_IS_BETTER = {
    r"per_second|per_s|throughput|goodput|headroom|acceptance": True,
    r"ms|seconds|latency|time|duration|nll|perplexity|loss|drift|change|bits_per_byte": False,
    r"accuracy|acc|exact_match|f1|pass|score|bleu|rouge\w*": True,
}


def measured_names(attempts: Sequence[Attempt]) -> set[str]:
    """Name the metrics that are no plain count, and no bound or baseline of another."""
    fractional = {n for a in attempts for n, value in a.metrics.items() if isinstance(value, float)}
    companions = {form.format(name) for name in fractional for form in COMPANIONS}
    return fractional - companions - _DERIVED


def is_higher_better(name: str) -> bool | None:
    """Tell from a metric's name which way is better. None means that the name does not say."""
    spaced = re.sub(r"[\W_]+", "_", name.casefold())
    for words, is_higher in _HIGHER_IS_BETTER.items():
        if re.search(rf"(?:^|_)(?:{words})(?:_|$)", spaced):
            return is_higher
    return None
