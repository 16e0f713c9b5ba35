"""Nightowl's Python API. Each function returns what its command prints with `--json`."""

from typing import TYPE_CHECKING, Any

from nightowl_base.errors import InfraError, InputError

if TYPE_CHECKING:
    from nightowl.api import (
        bisect,
        compare,
        diagnose,
        isolate,
        replay,
        repro,
        run,
        shrink,
        states,
        traffic,
        triage,
        verify,
    )

__all__ = [
    "InfraError",
    "InputError",
    "bisect",
    "compare",
    "diagnose",
    "isolate",
    "replay",
    "repro",
    "run",
    "shrink",
    "states",
    "traffic",
    "triage",
    "verify",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Load the API when it is first used, since every start of pytest imports this package."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from nightowl import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
