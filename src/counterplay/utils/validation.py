"""Validation of scalar arguments and names. Each failure is an InputError."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from inspect import signature
from numbers import Integral, Real

from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

INT64_MAX = 2**63 - 1
# The built-in types come first, because a test for an abstract class is several times slower.
_INTEGER_TYPES = (int, Integral)
_REAL_TYPES = (float, int, Real)


def validate_int(name: str, value: object, minimum: int = 0, maximum: int = INT64_MAX) -> int:
    """Return `value` as an int. Raise InputError unless it is an integer in [minimum, maximum]."""
    if not isinstance(value, _INTEGER_TYPES) or not minimum <= int(value) <= maximum:
        is_bounded = maximum != INT64_MAX
        bounds = f"from {minimum} to {maximum:,}" if is_bounded else f"of at least {minimum}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def validate_float(name: str, value: object, minimum: float = 0.0, maximum: float = 1.0) -> float:
    """Return `value` as a float. Raise InputError unless it is a number in [minimum, maximum]."""
    if not isinstance(value, _REAL_TYPES) or not minimum <= float(value) <= maximum:
        raise InputError(f"{name} must be a number from {minimum:g} to {maximum:g}, not {value!r}")
    return float(value)


def validate_bool(name: str, value: object) -> bool:
    """Return `value` as a bool. Strings are rejected, because "no" is truthy."""
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def make_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `choices`, suggesting the closest match."""
    choices = list(choices)
    closest = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {closest[0]!r}?" if closest else ""
    return InputError(
        f"There is no {kind} {name!r}.{hint} Choose from: {format_list(choices) or '(none)'}"
    )


def validate_options(
    owner: str, function: Callable[..., object], options: Iterable[str], positional_count: int = 0
) -> None:
    """Raise InputError unless `function` accepts `options` after its first `fixed` parameters."""
    allowed = list(signature(function).parameters)[positional_count:]
    for option in options:
        if option not in allowed:
            raise make_unknown_name_error(f"{owner} option", option, allowed or ["none"])
