"""vLLM's scoring and pass rule, quirks included, so that people's thresholds keep their meaning."""

import re

_DIGITS = re.compile(r"\d+")
_LONGEST_INTEGER = 4300  # Python refuses to read more digits


def extract_answer(text: str) -> int | None:
    """The last run of digits once commas are removed, so signs and decimals are dropped.

    vLLM reads it as a Python literal: `007` and digits of other scripts are invalid, `00` is 0.
    """
    runs = _DIGITS.findall(text.replace(",", ""))
    if not runs or not runs[-1].isascii() or len(runs[-1]) > _LONGEST_INTEGER:
        return None
    number = int(runs[-1])
    return None if number and runs[-1].startswith("0") else number


def passes(correct: int, questions: int, threshold: float, tolerance: float) -> bool:
    return correct / questions >= threshold - tolerance
