"""Jinja, set up for a site of thousands of pages."""

from collections.abc import MutableMapping
from functools import lru_cache
from typing import Any

import jinja2


class PageEnvironment(jinja2.Environment):
    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Give a template a plain copy of the globals; Jinja's chain is walked on every import.

        `remembered(macro)` keeps the output of a macro whose arguments recur from page to page.
        """
        return {**self.globals, "remembered": lru_cache(maxsize=2**14, typed=True), **(d or {})}
