"""Iterative walks over acyclic graphs of any depth."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def postorder(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> list[T]:
    """Everything reachable from *roots*, once each, children before their parents."""
    order: list[T] = []
    seen: set[T] = set()
    path: list[tuple[T, Iterator[T]]] = []  # Each item, with its siblings that are still to come.
    pending = iter(roots)
    while True:
        for item in pending:
            if item not in seen:
                seen.add(item)
                path.append((item, pending))
                pending = iter(children(item))
                break
        else:
            if not path:
                return order
            item, pending = path.pop()
            order.append(item)
