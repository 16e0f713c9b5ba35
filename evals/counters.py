"""Read a server's `/metrics` page."""

import re


def counter_total(page: str, name: str) -> float | None:
    """The sum of a counter or gauge over its labels; None if the page lacks it."""
    values = re.findall(rf"^{re.escape(name)}(?:\{{.*\}})? ([\d.e+-]+)", page, re.MULTILINE)
    return sum(map(float, values)) if values else None
