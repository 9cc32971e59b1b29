"""Chooses the factories that a test runs with."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

from arrayctx.testing import factories as _factories
from arrayctx.testing.factories import PytestArrayContextFactory

if TYPE_CHECKING:
    import pytest

FactoryClass: TypeAlias = type[PytestArrayContextFactory]

#: A factory for each of arrayctx's own contexts.
BUILT_IN: list[FactoryClass] = [
    _factories.PytestNumpyArrayContextFactory,
    _factories.PytestPyOpenCLArrayContextFactory,
    _factories.PytestEagerJAXArrayContextFactory,
    _factories.PytestLazyCPUArrayContextFactory,
    _factories.PytestLazyOpenCLArrayContextFactory,
    _factories.PytestLazyJAXArrayContextFactory,
    _factories.PytestPytatoPyOpenCLArrayContextFactory,
    _factories.PytestPytatoJAXArrayContextFactory,
]
#: The names that ``arraycontext`` has for them.
_OTHER_NAMES = {
    "pyopencl": "opencl",
    "eagerjax": "jax",
    "pytato:pyopencl": "pytato-opencl",
    "pytato:jax": "pytato-jax",
}
_REGISTRY = {factory.backend: factory for factory in BUILT_IN}
_REGISTRY |= {other: _REGISTRY[name] for other, name in _OTHER_NAMES.items()}


def register_pytest_array_context_factory(name: str, factory: FactoryClass) -> None:
    """Let *name* stand for *factory*, in lists of factories and in ``$ARRAYCONTEXT_TEST``."""
    if name in _REGISTRY:
        raise ValueError(f"the factory name {name!r} is taken, by {_REGISTRY[name].__name__}")
    _REGISTRY[name] = factory


def pytest_generate_tests_for_array_contexts(
    factories: Iterable[str | FactoryClass], *, factory_arg_name: str = "actx_factory"
) -> Callable[[pytest.Metafunc], None]:
    """A ``pytest_generate_tests`` hook that runs tests with each of *factories* that is available.

    A test takes part by having the parameter *factory_arg_name*, which it calls to get a context.
    The names in ``$ARRAYCONTEXT_TEST``, with commas between them, replace *factories*.
    """
    classes = chosen(factories)
    instances = functools.cache(lambda: available(classes))

    def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
        if factory_arg_name in metafunc.fixturenames:
            metafunc.parametrize(factory_arg_name, instances(), ids=str)

    return pytest_generate_tests


# pytest takes this name for a hook in any conftest.py that imports it, and would refuse it as
# an unknown hook unless it is marked as optional.
vars(pytest_generate_tests_for_array_contexts)["pytest_impl"] = {"optionalhook": True}


def chosen(factories: Iterable[str | FactoryClass]) -> list[FactoryClass]:
    """The distinct classes that ``$ARRAYCONTEXT_TEST`` names, or else those of *factories*."""
    if isinstance(factories, str):
        raise TypeError(f"factories must be a list of names or classes, such as [{factories!r}]")
    override = os.environ.get("ARRAYCONTEXT_TEST", "").replace(",", " ").split()
    entries = list(override or factories)
    for entry in entries:
        if isinstance(entry, str) and entry not in _REGISTRY:
            unknown = f"unknown array context factory {entry!r}"
            names = f"The names are: {', '.join(sorted(_REGISTRY))}."
            if override:
                raise RuntimeError(f"{unknown} in $ARRAYCONTEXT_TEST. {names}")
            raise ValueError(f"{unknown}. {names}")
    return list(dict.fromkeys(_REGISTRY[x] if isinstance(x, str) else x for x in entries))


def available(classes: Iterable[FactoryClass]) -> list[PytestArrayContextFactory]:
    """The factories of *classes* that work on this machine."""
    return [factory for cls in classes if cls.is_available() for factory in cls.instances()]
