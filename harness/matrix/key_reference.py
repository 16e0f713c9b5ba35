"""Describe the matrix's keys, topic by topic, from the models that validate them."""

from dataclasses import dataclass

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from harness.checks import KINDS
from harness.checks.base import Check, ServerCheck
from harness.checks.config_check import ConfigCheck
from harness.engine.spec import EngineSpec
from harness.hardware.lanes import LaneHardware
from harness.matrix.ci_keys import CiKeys, LaneCi
from harness.matrix.hunt_keys import HuntKeys
from harness.matrix.slurm_keys import SlurmKeys


@dataclass(frozen=True)
class KeyMeaning:
    key: str
    meaning: str
    required: bool
    default: str | None  # None where the key is simply absent, or `meaning` tells the default


@dataclass(frozen=True)
class KeyGroup:
    title: str
    keys: list[KeyMeaning]


def key_topics() -> dict[str, list[KeyGroup]]:
    """The topics of `nightowl keys`: the parts of a matrix, and then each kind of check."""
    return {
        "lane": [_group("A lane, under `lanes:`", LaneHardware)],
        "engine": [_group("`engine:`, at the top, in a lane or in a check", EngineSpec)],
        "check": [
            _group("Every check, under `checks:`", Check),
            _group("A check that talks to a server", ServerCheck, beyond=Check),
        ],
        "hunt": [_group("`hunt:`, at the top", HuntKeys)],
        "ci": [_group("`ci:`, at the top", CiKeys), _group("`ci:`, in a lane", LaneCi)],
        "slurm": [_group("`slurm:`, in a lane", SlurmKeys)],
    } | {name: _groups_of_kind(name, kind) for name, kind in KINDS.items()}


def _groups_of_kind(name: str, kind: type[Check]) -> list[KeyGroup]:
    title = f"`kind: {name}`, besides the keys of `nightowl keys check`"
    groups = [_group(title, kind, beyond=ServerCheck)]
    if issubclass(kind, ConfigCheck):
        groups.append(_group("Its config file", kind.CONFIG))
    return groups


def _group(title: str, model: type[BaseModel], beyond: type[BaseModel] | None = None) -> KeyGroup:
    """A field without a description is one that Nightowl fills in, and no key for users."""
    return KeyGroup(
        title,
        [
            KeyMeaning(
                key, " ".join(field.description.split()), field.is_required(), _default(field)
            )
            for key, field in model.model_fields.items()
            if field.description and not (beyond and key in beyond.model_fields)
        ],
    )


def _default(field: FieldInfo) -> str | None:
    match field.default:
        case bool(value):
            return str(value).lower()
        case int() | float() | str():
            return str(field.default) or None
        case list(values):
            return ", ".join(values) or None
    return None
