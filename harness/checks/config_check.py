"""Checks whose `config` is a file in one of vLLM's formats, or a list of such files."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, Field, field_validator

from evals.config_files import (
    PLATFORMS,
    configs_with_platforms,
    is_of_platform,
    read_config,
    unknown_keys,
)
from harness.checks.base import ServerCheck, Variant
from harness.checks.context import Context
from nightowl_base.errors import suggestion
from nightowl_base.yamlfile import Keys, YamlFile, load_yaml


def kind_of_config(file: YamlFile, if_unclear: str = "gsm8k") -> str:
    keys = set(file.content) if isinstance(file.content, dict) else set()
    if "accuracy_threshold" in keys:
        return "gsm8k"
    return "lm_eval" if keys & {"tasks", "limit", "rtol"} else if_unclear


class ConfigCheck(ServerCheck):
    CONFIG: ClassVar[type[BaseModel]]
    SCHEDULING_KEYS: ClassVar[frozenset[str]] = ServerCheck.SCHEDULING_KEYS | {
        "platforms",
        "unknown_keys",
    }

    # Both come from the files: the sections of a list that name the config, and what it ignores.
    platforms: list[str] = Field(default=[])
    unknown_keys: list[str] = Field(default=[])

    @field_validator("platforms")
    @classmethod
    def _are_known(cls, platforms: list[str]) -> list[str]:
        for name in platforms:
            if name not in PLATFORMS:
                raise ValueError(f'there is no platform "{name}"{suggestion(name, PLATFORMS)}')
        return platforms

    def skip_reason(self, vendor: str, architecture: str | None) -> str | None:
        if all(
            not is_of_platform(name, vendor, architecture) for name in self.platforms or ["common"]
        ):
            lane = architecture or vendor
            return f"its list names it for {' and '.join(self.platforms)}, and this lane is {lane}"
        return None

    def record_unknown_keys(self, context: Context) -> None:
        for key in self.unknown_keys:
            context.evidence.not_verified(key, "Nightowl does not know this key of the config")

    @classmethod
    def keys_from(cls, file: YamlFile, platforms: list[str]) -> tuple[dict[str, Any], list[str]]:
        """The keys of the check that a config file stands for, and the warnings about it."""
        config, warnings = cls.read_config(file)
        unknown = [".".join(map(str, place)) for place in unknown_keys(file, cls.CONFIG)]
        found = {"config": config, "platforms": platforms, "unknown_keys": unknown}
        return {key: value for key, value in found.items() if value}, warnings

    @classmethod
    def read_config(cls, file: YamlFile) -> tuple[BaseModel, list[str]]:
        return read_config(file, cls.CONFIG)

    @classmethod
    def read_files(cls, entry: dict[str, Any], matrix: YamlFile, keys: Keys) -> list[Variant]:
        if not isinstance(entry.get("config"), str):
            return [Variant(entry=entry)]
        path = matrix.path.parent / entry["config"]
        if not path.is_file():
            raise matrix.error([*keys, "config"], f"there is no config file {path}")

        def variant(config_path: Path, suffix: str, platforms: list[str]) -> Variant:
            file = load_yaml(config_path)
            if (kind := kind_of_config(file, entry["kind"])) != entry["kind"]:
                cause = f"{config_path} is a config for `kind: {kind}`"
                raise matrix.error([*keys, "kind"], cause)
            from_file, warnings = cls.keys_from(file, platforms)
            return Variant(entry | from_file, suffix, warnings)

        if (listed := configs_with_platforms(path)) is None:
            return [variant(path, "", [])]
        # The entry's own name becomes a tag, which runs the whole list.
        if isinstance(tags := entry.get("tags", []), list):
            entry = entry | {"tags": [*tags, keys[-1]]}
        return [variant(each, f"-{each.stem}", platforms) for each, platforms in listed.items()]
