"""Limits that a host may change through its environment."""

import math
import os

from nightowl_base.errors import InputError


def number_setting(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= 1e6:
        raise InputError(f'{variable} must be a number from 0 to 1000000, not "{text}"')
    return number
