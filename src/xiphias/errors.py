"""Exceptions, warnings and validation of scalar arguments."""

import math
from collections.abc import Collection, Iterable
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType


class XiphiasError(Exception):
    """Base class of the errors that xiphias raises. The message names the cause and the remedy."""


class InputError(XiphiasError, ValueError):
    """An argument, table or file is invalid."""


class DivergenceError(XiphiasError, ArithmeticError):
    """Training raised the loss to over 1,000 times an untrained network's, or the loss or a weight overflowed."""


class MissingPackageError(XiphiasError, ImportError):
    """An optional dependency is not installed."""


class TableWarning(UserWarning):
    """Values in a table were reinterpreted or excluded, or make a result unreliable."""


def suggest_closest_match(value: object, candidates: Iterable[object]) -> str:
    """Return " Did you mean ...?" with the candidate most similar to `value`, or "" if none is similar."""
    import difflib

    by_casefold = {str(candidate).casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(str(value).casefold(), by_casefold, n=1, cutoff=0.5)
    return f" Did you mean {by_casefold[matches[0]]!r}?" if matches else ""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `InputError` for the parameter `name` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{name} must be one of {', '.join(choices)}, not {value!r}.{suggest_closest_match(value, choices)}"
        )


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool. Strings are rejected, because "False" is truthy."""
    if isinstance(value, Collection) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_integer(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return `value` as an int from `minimum` to `maximum` inclusive. Booleans are rejected."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer, {minimum} or more, not {value!r}.")
    if int(value) > maximum:
        raise InputError(f"{name} is {int(value):,}, and the limit is {maximum:,}. Choose a smaller value.")
    return int(value)


def check_nonnegative_float(name: str, value: object, *, positive: bool = False) -> float:
    """Return `value` as a finite, non-negative float. With `positive`, zero is rejected too."""
    if isinstance(value, Real) and 0 <= float(value) < math.inf and (value or not positive):
        return float(value)
    raise InputError(f"{name} must be a finite number, {'above 0' if positive else '0 or more'}, not {value!r}.")


def check_level(level: object) -> float:
    """Return the coverage of an interval as a float, if it is between 0 and 1."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level must be a fraction between 0 and 1, not {level!r:.60}. For 95%, pass 0.95.")
    return float(level)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import the optional dependency `module`, or raise `MissingPackageError` naming the `extra` that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingPackageError(
            f"This feature requires the package {module}. "
            f"Install xiphias with its '{extra}' extra: pip install '.[{extra}]'"
        ) from error
