"""Names routines without importing their modules, so that a program pays only for what it uses."""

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
        if name.startswith("_"):  # Tools look for these on whatever they meet.
            raise AttributeError(name)
        return DeferredRoutine(self._module, name)
