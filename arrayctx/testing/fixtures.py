"""The pytest plugin. It does nothing until a test asks for its ``actx`` fixture."""

from __future__ import annotations

import pytest

from arrayctx.context import ArrayContext
from arrayctx.testing.factories import PytestArrayContextFactory
from arrayctx.testing.selection import BUILT_IN, available, chosen


@pytest.fixture
def actx(arrayctx_factory: PytestArrayContextFactory) -> ArrayContext:
    """A fresh array context. The test runs once on each kind that is available."""
    return arrayctx_factory()


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # A project may have an `actx` of its own: a fixture, which hides ours, or a parameter.
    if "arrayctx_factory" in metafunc.fixturenames:
        if not any("actx" in call.params for call in metafunc._calls):
            metafunc.parametrize("arrayctx_factory", available(chosen(BUILT_IN)), ids=str)
