"""What vLLM's two config formats share: lenient keys, and files that list configs."""

import copy
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nightowl_base.errors import InputError, suggestion
from nightowl_base.textfile import read_text
from nightowl_base.yamlfile import MAX_BYTES, Model, YamlFile, keys_beside

_YAML_SUFFIXES = (".yaml", ".yml")
MAX_LISTED = 1000


def read_config(file: YamlFile, model: type[Model]) -> tuple[Model, list[str]]:
    """The config, and a warning for each key that it does not know."""
    if not isinstance(file.content, dict):
        raise file.error((), "should hold `key: value` lines, such as `model_name: ...`")
    try:
        return model.model_validate(file.content), []
    except ValidationError as invalid:
        problems = invalid.errors()
    unknown = [p["loc"] for p in problems if p["type"] in ("extra_forbidden", "invalid_key")]
    # With a required key absent, an unknown one is its likely misspelling, and so the error.
    if any(problem["type"] == "missing" for problem in problems):
        unknown = []
    content, warnings = copy.deepcopy(file.content), []
    for place in unknown:
        holder: Any = content
        for key in place[:-1]:
            holder = holder[key]
        holder.pop(place[-1], None)
        hint = suggestion(str(place[-1]), keys_beside(model, place))
        cause = f'the unknown key "{place[-1]}" has no effect{hint}'
        warnings.append(str(file.error(place, cause)))
    return file.validate(model, content=content), warnings


def listed_configs(path: Path) -> list[Path] | None:
    """The configs that a list file names, one a line; None if `path` is a config itself."""
    if path.suffix.casefold() in _YAML_SUFFIXES:
        return None
    lines = enumerate(read_text(path, MAX_BYTES).split("\n"), 1)
    names = {number: name for number, line in lines if (name := _name_on(line))}
    if path.suffix.casefold() != ".txt" and any(":" in name for name in names.values()):
        return None
    if not names:
        raise InputError("lists no configs", path)
    if len(names) > MAX_LISTED:
        raise InputError(f"lists more than the limit of {MAX_LISTED:,} configs", path)
    found: dict[str, Path] = {}
    for number, name in names.items():
        config = path.parent / name
        if len(name) > 255 or not config.is_file():
            beside = (other.name for other in path.parent.glob("*.y*ml"))
            cause = f'there is no config file "{name[:255]}"{suggestion(name[:255], beside)}'
            raise InputError(cause, path, number)
        if found.setdefault(config.stem, config) != config:
            raise InputError(f'two configs would both be named "{config.stem}"', path, number)
    return list(found.values())


def _name_on(line: str) -> str:
    return f" {line}".replace("\t", " ").partition(" #")[0].strip().replace("\\", "/")
