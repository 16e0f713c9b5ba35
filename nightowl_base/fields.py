"""Value types that several of the users' YAML files share."""

import re
import shlex
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""")
_SHELL_SYNTAX = re.compile(r"[;&|<>`$\n]+")


def _scalar_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot hold a NUL character")
    return text


def _split_as_a_shell(value: Any) -> Any:
    if isinstance(value, str):
        try:
            return shlex.split(value.replace("\u00a0", " "))  # pasted from a page
        except ValueError as error:
            raise ValueError(f"cannot be split into arguments: {str(error).lower()}") from None
    return [] if value is None else value


def _needs_no_shell(value: Any) -> Any:
    """Split into arguments, `a && b` would run `a` alone, and pass."""
    if isinstance(value, str) and (found := _SHELL_SYNTAX.search(_QUOTED.sub("", value.strip()))):
        raise ValueError(f'{found[0]!r} needs a shell; write it as [sh, -c, "..."]')
    return value


def not_a_percentage(value: Any) -> Any:
    try:
        number = float(str(value).removesuffix("%"))
    except ValueError:
        return value
    if str(value).endswith("%") or 1 < number <= 100:
        raise ValueError(f"{value} is a percentage; write the fraction, {number / 100:g}")
    return value


# YAML reads `FLAG: 0` as a number, and an environment or a command line holds only text.
Word = Annotated[
    str,
    BeforeValidator(_scalar_as_text, json_schema_input_type=str | float | bool),
    AfterValidator(_no_nul),
]
Arguments = Annotated[
    list[Word], BeforeValidator(_split_as_a_shell, json_schema_input_type=str | list[Any])
]
Command = Annotated[
    Arguments, BeforeValidator(_needs_no_shell, json_schema_input_type=str | list[Any])
]
Environment = Annotated[
    dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Word],
    BeforeValidator(lambda value: {} if value is None else value),
]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(not_a_percentage)]
Seconds = Annotated[float, Field(gt=0, le=30 * 24 * 3600)]
