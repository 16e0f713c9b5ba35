"""The matrix's JSON Schema, for editors. It is made from the models that validate a matrix."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from harness.checks import KINDS
from harness.matrix.schema import MatrixFile


def matrix_schema() -> dict[str, Any]:
    models: list[type[BaseModel]] = [MatrixFile, *KINDS.values()]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]
    for kind in KINDS.values():
        keys = definitions[kind.__name__]["properties"]
        if "config" in keys:  # a file's path, which is read in before the model sees it
            keys["config"] = {
                "description": keys["config"].pop("description"),
                "anyOf": [{"type": "string"}, keys["config"]],
            }
    matrix = definitions.pop(MatrixFile.__name__)
    # With `if`, an editor reports the errors of the one kind that was meant.
    matrix["properties"]["checks"]["additionalProperties"] = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(KINDS)}},
        "allOf": [
            {
                "if": {"properties": {"kind": {"const": name}}},
                "then": references[kind, "validation"],
            }
            for name, kind in KINDS.items()
        ],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **matrix,
        "title": "Nightowl matrix",
        "patternProperties": {"^x-": {}},
        "$defs": definitions,
    }
