"""List what the Nightowl that Python imports offers to scripts: one fact a line.

The same functions list a release and today's code, so a loss is a line that today's list lacks.
"""

import re

import typer

from harness.cli.main import build_app
from harness.matrix.expand import job_for
from harness.matrix.json_schema import matrix_schema
from harness.matrix.load import load_matrix
from tests.promises.python_names import PACKAGES


def commands():
    """Each command by the words that call it."""
    found = {"nightowl": typer.main.get_command(build_app())}
    pending = ["nightowl"]
    for words in pending:
        for name, command in getattr(found[words], "commands", {}).items():
            found[f"{words} {name}"] = command
            pending.append(f"{words} {name}")
    return found


def parameters(command):
    """Each parameter by each of its spellings. An argument is known by its place."""
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    found = {f"argument {place}": each for place, each in enumerate(arguments, 1)}
    for option in (each for each in command.params if each not in arguments):
        found |= dict.fromkeys(option.opts + option.secondary_opts, option)
    return found


def command_line(commands):
    for words, command in commands.items():
        yield words
        for name, parameter in parameters(command).items():
            is_flag = getattr(parameter, "is_flag", False)
            yield f"{words}: {name} takes {'no value' if is_flag else 'a value'}"
            if parameter.multiple or parameter.nargs == -1:
                yield f"{words}: {name} may be repeated"
            if not parameter.required:
                yield f"{words}: {name} may be left out"


def matrix_keys():
    """Each key's path, with the kind that it belongs to, and each word that a key can be set to."""
    schema = matrix_schema()

    def walk(node, path):
        if not isinstance(node, dict):
            return
        if "$ref" in node:
            yield from walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        kinds = node.get("if", node).get("properties", {}).get("kind", {})
        path += f"({kinds['const']})" if "const" in kinds and not path.endswith(")") else ""
        for value in node.get("enum", ()):
            yield f"{path} = {value}"
        for name, child in node.get("properties", {}).items():
            yield f"{path}.{name}"
            yield from walk(child, f"{path}.{name}")
        patterned = node.get("patternProperties", {}).values()
        for child in (node.get("additionalProperties"), node.get("items"), *patterned):
            yield from walk(child, f"{path}.*")
        for group in ("anyOf", "oneOf", "allOf"):
            for child in node.get(group, ()):
                yield from walk(child, path)
        yield from walk(node.get("then"), path)

    return sorted(set(walk(schema, "matrix")))


def variables(root):
    """The NIGHTOWL_* variables that the source names."""
    paths = (path for package in PACKAGES for path in (root / package).rglob("*.py"))
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    return sorted(set(re.findall(r"\bNIGHTOWL_[A-Z0-9_]+", text)))


def configuration_hashes(site):
    for path in sorted(site.rglob("matrix.yaml")):
        matrix = load_matrix(path)
        for name, check in matrix.checks.items():
            for lane in check.lanes:
                digest = job_for(matrix, name, lane).config_hash(None)
                yield f"{path.relative_to(site)}: {name} on {lane} has the hash {digest}"


def json_keys(value, path=""):
    """The paths of all keys, but for those whose presence depends on the host."""
    if isinstance(value, list):
        return {key for each in value for key in json_keys(each, f"{path}[]")}
    if not isinstance(value, dict) or path.endswith((".facts", ".environment", ".probes")):
        return set()
    paths = {f"{path}.{name}": each for name, each in value.items()}
    return set(paths).union(*(json_keys(each, key) for key, each in paths.items()))
