"""What vLLM's two config formats share: lenient keys, and files that list configs."""

import copy
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nightowl_base.errors import InputError, suggestion
from nightowl_base.textfile import read_text
from nightowl_base.yamlfile import MAX_BYTES, Keys, Model, YamlFile, keys_beside, load_yaml

_YAML_SUFFIXES = (".yaml", ".yml")
MAX_LISTED = 1000
# The sections of a list in YAML, as vLLM names them, each with its vendor and architecture.
PLATFORMS: dict[str, tuple[str | None, str | None]] = {
    "common": (None, None),
    "cpu": ("cpu", None),
    "cuda": ("nvidia", None),
    "xpu": ("intel", None),
    "rocm": ("amd", None),
    "cdna2": ("amd", "gfx90a"),
    "cdna3": ("amd", "gfx942"),
    "cdna4": ("amd", "gfx950"),
    "cdna5": ("amd", "gfx1250"),
}


def read_config(file: YamlFile, model: type[Model]) -> tuple[Model, list[str]]:
    """The config, and a warning for each key that it does not know."""
    if not isinstance(file.content, dict):
        raise file.error((), "should hold `key: value` lines, such as `model_name: ...`")
    content, warnings = copy.deepcopy(file.content), []
    for place in unknown_keys(file, model):
        holder: Any = content
        for key in place[:-1]:
            holder = holder[key]
        holder.pop(place[-1], None)
        hint = suggestion(str(place[-1]), keys_beside(model, place))
        cause = f'the unknown key "{place[-1]}" has no effect{hint}'
        warnings.append(str(file.error(place, cause)))
    return file.validate(model, content=content), warnings


def unknown_keys(file: YamlFile, model: type[Model]) -> list[Keys]:
    try:
        model.model_validate(file.content)
    except ValidationError as invalid:
        problems = invalid.errors()
        # With a required key absent, an unknown one is its likely misspelling, and so the error.
        if not any(problem["type"] == "missing" for problem in problems):
            return [p["loc"] for p in problems if p["type"] in ("extra_forbidden", "invalid_key")]
    return []


def listed_configs(path: Path) -> list[Path] | None:
    """The configs that a list file names; None if `path` is a config itself."""
    listed = configs_with_platforms(path)
    return None if listed is None else list(listed)


def configs_with_platforms(path: Path) -> dict[Path, list[str]] | None:
    """As `listed_configs`, each with the platforms that it is for; with none, it is for all."""
    is_yaml = path.suffix.casefold() in _YAML_SUFFIXES
    entries = _entries_of_yaml(path) if is_yaml else _entries_of_text(path)
    if entries is None:
        return None
    if not entries:
        raise InputError("lists no configs", path)
    if len(entries) > MAX_LISTED:
        raise InputError(f"lists more than the limit of {MAX_LISTED:,} configs", path)
    named: dict[str, Path] = {}
    found: dict[Path, list[str]] = {}
    for number, name, platform in entries:
        config = path.parent / name
        if len(name) > 255 or not config.is_file():
            beside = (other.name for other in path.parent.glob("*.y*ml"))
            cause = f'there is no config file "{name[:255]}"{suggestion(name[:255], beside)}'
            raise InputError(cause, path, number)
        if named.setdefault(config.stem, config) != config:
            raise InputError(f'two configs would both be named "{config.stem}"', path, number)
        found.setdefault(config, []).append(platform)
    return {config: [] if "common" in each else each for config, each in found.items()}


def is_of_platform(platform: str, vendor: str, architecture: str | None) -> bool:
    wanted_vendor, wanted_architecture = PLATFORMS[platform]
    return wanted_vendor in (None, vendor) and wanted_architecture in (None, architecture)


def _entries_of_text(path: Path) -> list[tuple[int, str, str]] | None:
    """Each config's line, name and platform."""
    lines = enumerate(read_text(path, MAX_BYTES).split("\n"), 1)
    entries = [(number, name, "common") for number, line in lines if (name := _name_on(line))]
    is_config = path.suffix.casefold() != ".txt" and any(":" in name for _, name, _ in entries)
    return None if is_config else entries


def _entries_of_yaml(path: Path) -> list[tuple[int, str, str]] | None:
    try:
        file = load_yaml(path)
    except InputError:
        return None  # reading it as a config gives the same error
    sections = file.content if isinstance(file.content, dict) else {}
    if "model_name" in sections or PLATFORMS.keys().isdisjoint(sections):
        return None
    entries = []
    for platform, names in sections.items():
        if platform not in PLATFORMS:
            hint = suggestion(str(platform), PLATFORMS)
            raise file.error([platform], f'there is no platform "{platform}"{hint}')
        if not isinstance(names, list | None):
            raise file.error([platform], f'"{platform}" should be a list of config files')
        for index, name in enumerate(names or ()):
            entries.append((file.line([platform, index]), _name_on(str(name)), platform))
    return entries


def _name_on(line: str) -> str:
    return f" {line}".replace("\t", " ").partition(" #")[0].strip().replace("\\", "/")
