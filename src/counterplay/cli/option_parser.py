"""Parsing of the options in `name:key=value,key=value`."""

import json
import re
from typing import Any

from counterplay.utils.errors import InputError

OPTION_KEY = r"\s*[\w-]+\s*="
"""A regular expression for the start of one option."""

_LITERALS = {"true": True, "false": False, "none": None}


def parse_options(text: str) -> dict[str, Any]:
    """Parse "a=1,b=[2,3],c=word" into keyword arguments. A value is JSON, or else a string."""
    options: dict[str, Any] = {}
    for option in filter(str.strip, re.split(f",(?={OPTION_KEY})", text)):
        key, _, value = option.partition("=")
        key = key.strip().lower().replace("-", "_")
        if key in options:
            raise InputError(f"The option {key} is given twice in {text!r}")
        options[key] = _parse_value(value.strip())
    return options


def _parse_value(text: str) -> Any:
    try:
        return json.loads(re.sub(r"^(-?)\.", r"\g<1>0.", text))  # JSON requires 0.5 for .5
    except ValueError, RecursionError:
        return _LITERALS.get(text.lower(), text)
