"""The names of checks, lanes and hosts as HTML that wraps well and keeps them apart."""

import hashlib
import re
from functools import lru_cache

from markupsafe import Markup

from flaky_tracker.markup import visible

LONGEST_NAME = 300
_SHORT_NAME = 24  # it fits any column
_JOINTS = re.compile(r"(?<=::)|(?<=[/_,])|(?=\[)|(?=\.[a-z]{3})")


def shortened(name: str, most: int = LONGEST_NAME) -> str:
    """Cut a long name's middle. A digest stands for the cut, since names may differ only there."""
    if len(name) <= most:
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    kept = (most - len(digest) - 2) // 2
    return f"{name[:kept]}…{digest}…{name[-kept:]}"


@lru_cache(maxsize=2**15)
def name_html(name: str) -> Markup:
    """Let a name break at its joints, and tone down the file in a pytest id."""
    name = visible(shortened(name))
    if len(name) <= _SHORT_NAME:
        return Markup.escape(name)
    file, colons, test = name.partition("::")
    if not test:
        return _jointed(name)
    return Markup('<span class="file">{}</span><wbr>{}').format(
        _jointed(file + colons), _jointed(test)
    )


def _jointed(text: str) -> Markup:
    return Markup("<wbr>").join(filter(None, _JOINTS.split(text)))
