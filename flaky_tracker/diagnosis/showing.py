"""A log's diagnosis as it is handed to the user."""

import os
from typing import Any

from msgspec.structs import replace

from flaky_tracker.records import Diagnosis
from nightowl_base.secrets import Masker

_NO_FAILURE = {"kind": "none", "title": "no failure found", "symptom": False, "excerpt": ""}
_FIELDS = ("kind", "signature", "title", "symptom", "line", "excerpt", "excerpt_start", "kernel")


def masked(found: Diagnosis, masker: Masker) -> Diagnosis:
    return replace(found, title=masker.text(found.title), excerpt=masker.text(found.excerpt))


def diagnosis_as_json(found: Diagnosis | None) -> dict[str, Any]:
    shown = found and masked(found, Masker(os.environ))
    return {key: getattr(shown, key) if shown else _NO_FAILURE.get(key) for key in _FIELDS}
