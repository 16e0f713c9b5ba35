"""Load a YAML file so that every later error can name its line."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nightowl_base.errors import InputError, suggestion
from nightowl_base.textfile import MIB, read_text

MAX_BYTES = 2 * MIB
MAX_DEPTH = 32
MAX_VALUES = 200_000  # counted with aliases expanded

Keys = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_KEYS_OF_WORDS = {"command", "server_args", "tests", "env", "env_vars"}
_MERGE = "tag:yaml.org,2002:merge"


@dataclass(frozen=True)
class YamlFile:
    path: Path
    content: Any
    root: yaml.Node

    def line(self, keys: Keys) -> int:
        """The line of the value at `keys`, or of its nearest parent that exists."""
        node, line = self.root, self.root.start_mark.line
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                for name, child in reversed(node.value):
                    if name.value == str(key):
                        node, line = child, name.start_mark.line
                        break
            elif isinstance(node, yaml.SequenceNode) and key in range(len(node.value)):
                node = node.value[key]
                line = node.start_mark.line
        return int(line) + 1

    def error(self, keys: Keys, cause: str) -> InputError:
        return InputError(cause, self.path, self.line(keys))

    def validate(self, model: type[Model], keys: Keys = (), content: Any = None) -> Model:
        """The value at `keys` (or `content`, in its place) as a `model`."""
        if content is None:
            content = self.content
            for key in keys:
                content = content[key]
        try:
            return model.model_validate(content)
        except ValidationError as invalid:
            # A misspelt key also makes the right one missing; the spelling is the cause.
            problem = min(invalid.errors(), key=lambda e: e["type"] != "extra_forbidden")
            place = (*keys, *problem["loc"])
            raise self.error(place, _explain(problem, place, model)) from None


def load_yaml(path: Path) -> YamlFile:
    text = read_text(path, MAX_BYTES)
    try:
        _refuse_oversized(text, path)
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            raise InputError("is empty", path)
        _refuse_repeated_keys(root, path, set())
        _keep_words_as_typed(root, set())
        return YamlFile(path, loader.construct_document(root), root)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = min(mark.line, text.count("\n") - text.endswith("\n")) + 1 if mark else None
        cause = error.problem
        if line and "\t" in text.split("\n")[line - 1]:
            cause = "it has a tab; indent with spaces"
        raise InputError(f"not valid YAML: {cause}", path, line) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}", path) from None


def _refuse_oversized(text: str, path: Path) -> None:
    """Measure depth and expanded size on the event stream, before anything is built."""
    values = 0
    anchor_sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else None
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError(f"the alias *{event.anchor} contains itself", path, line)
            values += anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchor_sizes[anchor] = values - before
        else:
            values += 1
        if len(opened) > MAX_DEPTH:
            raise InputError(f"nests deeper than the limit of {MAX_DEPTH} levels", path, line)
        if values > MAX_VALUES:
            raise InputError(f"expands past the limit of {MAX_VALUES:,} values", path, line)


def _refuse_repeated_keys(node: yaml.Node, path: Path, visited: set[int]) -> None:
    """YAML keeps the last of two equal keys, which would silently drop a check."""
    if isinstance(node, yaml.ScalarNode) or id(node) in visited:
        return
    visited.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for child in node.value:
            _refuse_repeated_keys(child, path, visited)
        return
    first_lines: dict[str, int] = {}
    for key, child in node.value:
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            line = key.start_mark.line + 1
            if key.value in first_lines:
                cause = f'"{key.value}" is given twice, first on line {first_lines[key.value]}'
                raise InputError(cause, path, line)
            first_lines[key.value] = line
        _refuse_repeated_keys(child, path, visited)


def _keep_words_as_typed(node: yaml.Node, visited: set[int]) -> None:
    """YAML would make `3.1` of the argument `3.10`, and `False` of `no`."""
    if isinstance(node, yaml.ScalarNode) or id(node) in visited:
        return
    visited.add(id(node))
    is_mapping = isinstance(node, yaml.MappingNode)
    for key, child in node.value if is_mapping else ((None, item) for item in node.value):
        if isinstance(key, yaml.ScalarNode) and key.value in _KEYS_OF_WORDS:
            words = [child] if isinstance(child, yaml.ScalarNode) else child.value
            for word in (item[1] if isinstance(item, tuple) else item for item in words):
                if word.tag.rpartition(":")[2] in ("int", "float", "bool", "timestamp"):
                    word.tag = "tag:yaml.org,2002:str"
        _keep_words_as_typed(child, visited)


def _explain(problem: ErrorDetails, place: Keys, model: type[BaseModel]) -> str:
    def dotted(keys: Keys) -> str:
        # What stands in brackets is pydantic's, such as the arm of a union, and not in the file.
        return ".".join(str(key) for key in keys if not str(key).startswith("[")) or "the file"

    if problem["type"] == "extra_forbidden":
        hint = suggestion(str(place[-1]), keys_beside(model, problem["loc"]))
        return f'{dotted(place[:-1])} has the unknown key "{place[-1]}"{hint}'
    if problem["type"] == "missing":
        return f'{dotted(place[:-1])} needs the key "{place[-1]}"'
    if problem["type"] in ("model_type", "dict_type"):
        return f"{dotted(place)} should hold `key: value` lines"
    if problem["type"] == "value_error":
        return f"{dotted(place)}: {problem['msg'].removeprefix('Value error, ')}"
    wanted = problem["msg"].removeprefix("Input ")
    return f"{dotted(place)} is {repr(problem['input'])[:60]}, but {wanted[0].lower()}{wanted[1:]}"


def keys_beside(model: type[BaseModel], place: Keys) -> list[str]:
    """The keys that are allowed in the mapping that holds `place`."""
    root = model.model_json_schema()

    def resolved(schema: dict[str, Any]) -> dict[str, Any]:
        for option in schema.get("anyOf", [schema]):
            if "$ref" in option:
                return dict(root["$defs"][option["$ref"].rpartition("/")[2]])
            if option.get("type") in ("object", "array"):
                return dict(option)
        return {}

    schema = resolved(root)
    for key in place[:-1]:
        inner = schema.get("properties", {}).get(key) or schema.get("items")
        schema = resolved(inner or schema.get("additionalProperties") or {})
    return list(schema.get("properties", {}))
