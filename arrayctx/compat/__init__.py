"""Runs code that imports ``arraycontext`` on arrayctx. Importing this changes nothing."""

from arrayctx.compat.alias import install

__all__ = ["install"]


def pytest_addoption() -> None:
    """For ``pytest -p arrayctx.compat``: this hook runs at once, before any ``conftest.py``."""
    install()
