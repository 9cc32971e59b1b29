"""Numbers from environment variables."""

from __future__ import annotations

import os


def count_from_environment(name: str, default: int) -> int:
    """The whole number in the variable *name*, or *default* if that is unset or empty."""
    text = os.environ.get(name) or str(default)
    if not text.isdecimal():
        raise ValueError(f"${name} must be a whole number, not {text!r}")
    return int(text)


def seconds_from_environment(name: str, default: float) -> float:
    """The positive number in the variable *name*, or *default* if that is unset or empty."""
    text = os.environ.get(name) or str(default)
    try:
        if (seconds := float(text)) > 0:
            return seconds
    except ValueError:
        pass
    raise ValueError(f"${name} must be a positive number of seconds, not {text!r}")
