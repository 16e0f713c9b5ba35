"""A stored request, and two answers to it laid side by side with their differences marked.

Answers come from any server, so nothing here relies on their shape.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from flaky_tracker.markup import clipped, clipped_within, figure

_LONGEST_TEXT = 600
_LONGEST_JSON = 20_000
_MOST_CHOICES = 4
_LIKELIEST_TOKENS = 5
_ALWAYS_SHOWN = ("text", "ended by")


class StoredRequest(msgspec.Struct, frozen=True):
    """A request of a trace, or of a violation."""

    id: int
    route: str
    body: dict[str, Any]
    start: float = 0
    end: float = 1
    hang_up_chunks: int | None = None
    hang_up_seconds: float | None = None

    @property
    def prompt(self) -> str:
        prompt, messages = self.body.get("prompt", ""), self.body.get("messages")
        if isinstance(messages, list) and all(isinstance(each, dict) for each in messages):
            prompt = "\n".join(f"{m.get('role')}: {_plain(m.get('content'))}" for m in messages)
        return clipped_within(_plain(prompt or messages or ""), _LONGEST_TEXT)

    @property
    def has_token_ids(self) -> bool:
        prompt = self.body.get("prompt")
        return isinstance(prompt, list) and not any(isinstance(each, str) for each in prompt)

    @property
    def options(self) -> list[tuple[str, str]]:
        others = (item for item in self.body.items() if item[0] not in ("prompt", "messages"))
        return [(clipped(name, 60), clipped(_json(value), 160)) for name, value in others][:60]

    @property
    def hangs_up(self) -> bool:
        return self.hang_up_chunks is not None or self.hang_up_seconds is not None


@dataclass(frozen=True)
class AnswerLine:
    name: str
    shared: str  # the start, which the other answer has too
    differing: str = ""
    is_short: bool = False  # it ends where the other goes on


@dataclass(frozen=True)
class ShownAnswer:
    title: str
    lines: list[AnswerLine]
    whole: str  # as JSON


def side_by_side(answer: Any, other: Any, titles: tuple[str, str]) -> list[ShownAnswer]:
    """Lay out the answer and, if there is one, what it was held against."""
    mine, theirs = _choices(answer), _choices(other)
    if len(theirs) == 1 < len(mine):  # only the choice that differs was kept of the other
        likest = max(mine, key=lambda c: _parting(c["text"], theirs[0]["text"]))
        mine_against = [theirs[0] if choice is likest else {} for choice in mine]
        theirs_against = [likest]
    else:
        mine_against, theirs_against = theirs, mine
    first = _compared(mine, mine_against) if mine else _other_lines(answer, None)
    shown = [ShownAnswer(titles[0], first, _whole(answer))]
    if other is not None:
        second = _compared(theirs, theirs_against) if theirs else _other_lines(other, answer)
        shown.append(ShownAnswer(titles[1], second, _whole(other)))
    return shown


def _choices(answer: Any) -> list[dict[str, str]]:
    """Give each choice's parts as texts; nothing, if the answer has another shape."""
    if isinstance(answer, str):
        return [{"text": answer}]
    choices = _dicts(answer if isinstance(answer, list) else [answer])
    return [_parts(each) for each in choices if isinstance(each.get("text"), str)][:_MOST_CHOICES]


def _parts(choice: dict[str, Any]) -> dict[str, str]:
    positions = _dicts(choice.get("positions"))
    parts = {
        "tokens": _row(choice.get("tokens") or [each.get("token") for each in positions]),
        "log-probabilities": _row([each.get("logprob") for each in positions]),
        "offsets": _row(choice.get("offsets")),
        "ended by": _plain(choice.get("finish_reason") or ""),
    }
    return {"text": choice["text"]} | {name: text for name, text in parts.items() if text}


def _compared(
    choices: Sequence[dict[str, str]], against: Sequence[dict[str, str]]
) -> list[AnswerLine]:
    lines = []
    for number, choice in enumerate(choices):
        other = against[number] if number < len(against) else {}
        # Once the tokens part, all that follows from them differs too, and says nothing more.
        have_parted = False
        for name, text in choice.items():
            theirs = other.get(name, text)
            is_telling = text != theirs and not have_parted
            if is_telling or name in _ALWAYS_SHOWN or (name == "tokens" and name not in other):
                label = f"choice {number + 1}" if name == "text" and choices[1:] else name
                lines.append(_line(label, text, theirs, by_word=name != "text"))
            have_parted |= name == "tokens" and text != theirs
    return lines


def _line(name: str, text: str, theirs: str, *, by_word: bool) -> AnswerLine:
    if text == theirs:
        return AnswerLine(name, clipped_within(text, _LONGEST_TEXT))
    end = _parting(text, theirs)
    if by_word:
        end = min(len(text), f"{text} ".rfind(" ", 0, _parting(f"{text} ", f"{theirs} ")) + 1)
    start = clipped_within(text[:end], _LONGEST_TEXT)
    return AnswerLine(name, start, clipped(text[end:], _LONGEST_TEXT), end == len(text))


def _parting(text: str, other: str) -> int:
    """Give the length of the start that two texts share."""
    differing = (n for n, (a, b) in enumerate(zip(text, other, strict=False)) if a != b)
    return next(differing, min(len(text), len(other)))


def _other_lines(found: Any, answer: Any) -> list[AnswerLine]:
    if not isinstance(found, dict):
        return [AnswerLine("", clipped_within(_plain(found), _LONGEST_TEXT))] if found else []
    top, step = found.get("top"), found.get("step")
    if not (isinstance(top, dict) and all(isinstance(p, int | float) for p in top.values())):
        facts = list(found.items())[:20]
        return [
            AnswerLine(clipped(name, 60), clipped(_plain(v), _LONGEST_TEXT)) for name, v in facts
        ]
    rows = (choice.get("tokens") for choice in _dicts(answer))
    picks = {
        str(token)
        for row in rows
        if isinstance(row, list)
        for n, token in enumerate(row)
        if n == step
    }
    ranked = sorted(top, key=lambda token: -top[token])
    lines = []
    for rank, token in enumerate(ranked):
        name, logprob = f"token {clipped(token, 40)}", _number(top[token])
        if {token} == picks:
            lines.append(AnswerLine(name, "", f"{logprob}, and it was picked"))
        elif rank < _LIKELIEST_TOKENS:
            lines.append(AnswerLine(name, logprob))
    where = "step" if "step" in found else "place"
    return [AnswerLine(where, f"{_plain(found.get(where))}, with these log-probabilities"), *lines]


def _dicts(values: Any) -> list[dict[str, Any]]:
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []


def _row(values: Any) -> str:
    known = [each for each in values if each is not None] if isinstance(values, list) else []
    return " ".join(map(_number, known))


def _number(value: Any) -> str:
    return figure(value) if isinstance(value, float) else _json(value)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _whole(value: Any) -> str:
    return clipped_within(_json(value), _LONGEST_JSON) if value else ""
