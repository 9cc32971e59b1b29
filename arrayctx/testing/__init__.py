"""Runs a user's tests on several array contexts, and checks derivatives.

Importing this needs neither pytest nor an extra, since libraries define factories outside tests.
"""

from arrayctx.testing.factories import (
    PytestArrayContextFactory,
    PytestEagerJAXArrayContextFactory,
    PytestLazyCPUArrayContextFactory,
    PytestLazyJAXArrayContextFactory,
    PytestLazyOpenCLArrayContextFactory,
    PytestNumpyArrayContextFactory,
    PytestPyOpenCLArrayContextFactory,
    PytestPytatoJAXArrayContextFactory,
    PytestPytatoPyOpenCLArrayContextFactory,
)
from arrayctx.testing.gradients import check_gradients
from arrayctx.testing.selection import (
    pytest_generate_tests_for_array_contexts,
    register_pytest_array_context_factory,
)

__all__ = [
    "PytestArrayContextFactory",
    "PytestEagerJAXArrayContextFactory",
    "PytestLazyCPUArrayContextFactory",
    "PytestLazyJAXArrayContextFactory",
    "PytestLazyOpenCLArrayContextFactory",
    "PytestNumpyArrayContextFactory",
    "PytestPyOpenCLArrayContextFactory",
    "PytestPytatoJAXArrayContextFactory",
    "PytestPytatoPyOpenCLArrayContextFactory",
    "check_gradients",
    "pytest_generate_tests_for_array_contexts",
    "register_pytest_array_context_factory",
]

pytest_plugins = ["arrayctx.testing.fixtures"]
