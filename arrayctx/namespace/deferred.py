"""Refers to routines without importing their modules, so that unused ones cost no start-up time."""

from __future__ import annotations

import importlib
from typing import NamedTuple

from arrayctx.namespace.call import AnyRoutine


class DeferredRoutine(NamedTuple):
    """Where a routine is defined."""

    module: str
    name: str

    def load(self) -> AnyRoutine:
        found: AnyRoutine = getattr(importlib.import_module(self.module), self.name)
        return found


class DeferredRoutines:
    """Stands for a module of this package. Each attribute is a :class:`DeferredRoutine`."""

    def __init__(self, module: str) -> None:
        self._module = f"{__package__}.{module}"

    def __getattr__(self, name: str) -> DeferredRoutine:
        if name.startswith("_"):  # inspect, doctest and the like probe for such attributes.
            raise AttributeError(name)
        return DeferredRoutine(self._module, name)
