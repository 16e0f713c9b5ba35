"""Short forms for figures, and users' text kept as text in file names, Markdown and Slack."""

import hashlib
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from nightowl_base.intervals import percent
from nightowl_base.wording import counted, printable

_WEB_URL = re.compile(r"https?://(?!/)[^\s\\<>\"|\x00-\x1f]{1,2000}", re.IGNORECASE)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_BACKTICKS = re.compile(r"`+")
# These reorder the text around them, so that a name could pose as another.
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")

PageFolder = Literal["checks", "signatures", "hunts", "logs", "hosts", "failures"]


@lru_cache(maxsize=2**16)
def page_path(folder: PageFolder, name: str) -> str:
    """A stable path that any file system takes, and that no other name shares."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[-60:].strip("-")
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]
    return f"{folder}/{slug or 'page'}-{digest}.html"


def web_url(text: str | None) -> str | None:
    """Only an http(s) address becomes a link."""
    return text if text and _WEB_URL.fullmatch(text) else None


def visible(text: str) -> str:
    return text if text.isprintable() else _REORDERING.sub("\ufffd", printable(text))


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def clipped_within(text: str, most: int) -> str:
    """For a model's answer, whose end is what counts."""
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def one_line(text: str, most: int = 400) -> str:
    return clipped(" ".join(visible(text[: 4 * most]).split()), most)


def markdown_text(text: str) -> str:
    """Inert in CommonMark and in a table. A joiner keeps GitHub from linking or mentioning."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", one_line(text))
    return re.sub(r"@|:(?=\S)|\bwww(?=\.)|#(?=\d)", r"\g<0>&#8288;", escaped, flags=re.IGNORECASE)


def markdown_block(text: str, language: str = "text") -> str:
    """Behind a fence that is longer than any within."""
    fence = "`" * max([3, *(len(run) + 1 for run in _BACKTICKS.findall(text))])
    return f"{fence}{language}\n{visible(text)}\n{fence}"


def markdown_link(label: str, url: str | None) -> str:
    """Nothing, unless there is an http(s) address."""
    return f"[{label}](<{url}>)" if web_url(url) else ""


def slack_text(text: str) -> str:
    """Slack's three control characters, and a joiner against @channel and its like."""
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace("@", "@\u2060")


def rough_duration(seconds: float) -> str:
    """In one unit, for a column of figures."""
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 1 else "<1 s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.{int(seconds < 36_000)}f} h"


def age(seconds: float) -> str:
    days = round(seconds / 86_400)
    return counted(days, "day") if days > 1 else rough_duration(max(0, seconds))


def more(total: int, shown: int, noun: str) -> str:
    return f"And {counted(total - shown, f'more {noun}')}." if total > shown else ""


def day(moment: datetime) -> str:
    moment = moment.astimezone(UTC)
    return f"{moment.day} {_MONTHS[moment.month - 1]}"


def day_and_time(moment: datetime) -> str:
    moment = moment.astimezone(UTC)
    return f"{day(moment)} {moment.year}, {moment.hour:02}:{moment.minute:02}"


def figure(value: float) -> str:
    """Four significant digits, and no exponent for anything of an everyday size."""
    return f"{round(value):,}" if 1000 <= abs(value) < 10**15 else f"{value:.4g}"


def interval(bounds: tuple[float, float]) -> str:
    return f"{percent(bounds[0])[:-1]}\N{EN DASH}{percent(bounds[1])}"
