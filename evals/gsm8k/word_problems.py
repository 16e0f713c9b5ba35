"""Nightowl's own word problems, in GSM8K's format, for a CPU host that cannot get GSM8K."""

import hashlib
from collections.abc import Callable

from evals.gsm8k.dataset import Dataset, Problem

DATASET_ID = "nightowl-word-problems-v1"
_NAMES = ("Ada", "Bruno", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana", "Ivo", "Juno", "Kofi")
_THINGS = ("apples", "stamps", "marbles", "pencils", "shells", "buttons", "cards", "candles")


def _gained(name: str, things: str, a: int, b: int, c: int) -> tuple[str, str, int]:
    return (
        f"{name} has {a * c} {things} and finds {b} more. How many {things} does {name} have now?",
        f"{name} has {a * c} + {b} = {a * c + b} {things}.",
        a * c + b,
    )


def _boxed(name: str, things: str, a: int, b: int, c: int) -> tuple[str, str, int]:
    return (
        f"{name} fills {a} boxes with {b} {things} each, and has {c} {things} left over. "
        f"How many {things} are there in all?",
        f"The boxes hold {a} * {b} = {a * b} {things}.\nIn all there are {a * b} + {c} = "
        f"{a * b + c} {things}.",
        a * b + c,
    )


def _given_away(name: str, things: str, a: int, b: int, c: int) -> tuple[str, str, int]:
    total = a + b + c
    return (
        f"{name} has {total} {things}, gives {a} to a friend and loses {b}. How many are left?",
        f"After the gift there are {total} - {a} = {b + c} {things}.\nAfter the loss there are "
        f"{b + c} - {b} = {c} {things}.",
        c,
    )


def _shared(name: str, things: str, a: int, b: int, c: int) -> tuple[str, str, int]:
    return (
        f"{name} keeps {c} of {a * b + c} {things} and shares the rest equally among {a} "
        "children. How many does each child get?",
        f"The children share {a * b + c} - {c} = {a * b} {things}.\nEach gets {a * b} / {a} = {b}.",
        b,
    )


def _bought(name: str, things: str, a: int, b: int, c: int) -> tuple[str, str, int]:
    return (
        f"{name} buys {a} {things} on Monday and {b} on Tuesday. Each costs ${c}. "
        f"How many dollars does {name} spend?",
        f"{name} buys {a} + {b} = {a + b} {things}.\nThey cost {a + b} * {c} = {(a + b) * c} "
        "dollars.",
        (a + b) * c,
    )


_TEMPLATES: tuple[Callable[[str, str, int, int, int], tuple[str, str, int]], ...] = (
    _gained,
    _boxed,
    _given_away,
    _shared,
    _bought,
)


def _problem(part: str, index: int) -> Problem:
    # A hash gives the same draws in every version of Python.
    draws = hashlib.sha256(f"{part}{index}".encode()).digest()
    a, b, c = (2 + draw % 11 for draw in draws[:3])
    name, things = _NAMES[draws[3] % len(_NAMES)], _THINGS[draws[4] % len(_THINGS)]
    question, working, result = _TEMPLATES[index % len(_TEMPLATES)](name, things, a, b, c)
    return Problem(question, f"{working}\n#### {result}")


def word_problems(why: str) -> Dataset:
    """As many test problems as GSM8K has, so that every config fits."""
    return Dataset(
        DATASET_ID,
        train=tuple(_problem("train", index) for index in range(64)),
        test=tuple(_problem("test", index) for index in range(1319)),
        note=f"NOT GSM8K: {why}. Ran Nightowl's own, easier word problems ({DATASET_ID}) instead, "
        "with a history of their own. Set NIGHTOWL_GSM8K_DIR to use GSM8K.",
    )
