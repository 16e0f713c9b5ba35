"""Checks whose `config` is a file in one of vLLM's formats, or a list of such files."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel

from evals.config_files import listed_configs, read_config
from harness.checks.base import ServerCheck, Variant
from nightowl_base.yamlfile import Keys, YamlFile, load_yaml


def kind_of_config(file: YamlFile, if_unclear: str = "gsm8k") -> str:
    keys = set(file.content) if isinstance(file.content, dict) else set()
    if "accuracy_threshold" in keys:
        return "gsm8k"
    return "lm_eval" if keys & {"tasks", "limit", "rtol"} else if_unclear


class ConfigCheck(ServerCheck):
    CONFIG: ClassVar[type[BaseModel]]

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

        def variant(config_path: Path, suffix: str) -> Variant:
            file = load_yaml(config_path)
            if (kind := kind_of_config(file, entry["kind"])) != entry["kind"]:
                cause = f"{config_path} is a config for `kind: {kind}`"
                raise matrix.error([*keys, "kind"], cause)
            config, warnings = cls.read_config(file)
            return Variant(entry | {"config": config}, suffix, warnings)

        if (listed := listed_configs(path)) is None:
            return [variant(path, "")]
        # The entry's own name becomes a tag, which runs the whole list.
        if isinstance(tags := entry.get("tags", []), list):
            entry = entry | {"tags": [*tags, keys[-1]]}
        return [variant(each, f"-{each.stem}") for each in listed]
