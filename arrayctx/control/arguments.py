"""Checks of the arguments of loops, branches and transformations. Errors name the parameter."""

from __future__ import annotations

import operator
from typing import SupportsIndex

from arrayctx.control.tree_types import describe


def require_callable(name: str, parameter: str, value: object) -> None:
    """Raise unless *value*, given for a *parameter* of the method *name*, is a function."""
    if not callable(value):
        raise TypeError(f"{name}: {parameter} must be a function, not {describe(value)}")


def optional_count(name: str, parameter: str, value: object, least: int) -> int | None:
    """*value* as an integer of at least *least*, or None if it is None."""
    if value is None:
        return None
    if not isinstance(value, SupportsIndex) or isinstance(value, bool):
        raise TypeError(f"{name}: {parameter} must be a whole number, not {describe(value)}")
    if (count := operator.index(value)) < least:
        raise ValueError(f"{name}: {parameter} must be at least {least}, but is {count}")
    return count
