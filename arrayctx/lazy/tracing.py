"""The trace that a thread is making, and the order of that trace's effects.

Traces nest: a loop's body or a differentiated function has its own, within its caller's. Host calls
are kept in order by a *token* that each takes from the one before, and communications likewise by a
*baton*.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from arrayctx.graph import Node, provenance
from arrayctx.graph.crossing import first_baton
from arrayctx.graph.primitives import Trace
from arrayctx.lazy.missing_values import restoring_errors
from arrayctx.util.garbage import rare_collections


class Effects:
    """The chain of tokens through one function's or one body's effects.

    *start* makes the first token when one is needed. *messages* is the chain of batons, or None if
    the function may not communicate.
    """

    def __init__(self, start: Callable[[], Node], messages: Effects | None = None) -> None:
        self._start, self.messages = start, messages
        self.first: Node | None = None
        self.last: Node | None = None

    def token(self) -> Node:
        """The token for the next effect, whose own must then be passed to :meth:`advance`."""
        if self.last is None:
            self.first = self.last = self._start()
        return self.last

    def advance(self, token: Node) -> None:
        self.last = token

    @contextmanager
    def recording(self) -> Iterator[None]:
        outer, current.effects = current.effects, self
        try:
            yield
        finally:
            current.effects = outer


class _Current(threading.local):
    trace: Trace | None = None
    effects: Effects | None = None
    #: Whether this trace is for ``check_traces``, so that outlined functions are traced anew too.
    afresh = False
    #: Whether the outermost trace is that of a compiled function.
    is_compiling = False


#: The trace that this thread is making, if any.
current = _Current()


@contextmanager
def tracing(name: str, afresh: bool = False, is_compiling: bool = True) -> Iterator[Trace]:
    """Start a trace, or join the one under way. After its end, using its arrays is an error."""
    if current.trace is not None:
        yield current.trace
        return
    trace = current.trace = Trace(name)
    current.afresh, current.is_compiling = afresh, is_compiling
    provenance.current.requests = [] if is_compiling else None
    try:
        with trace.source_map.applied(), rare_collections(), restoring_errors():
            yield trace
    finally:
        current.trace, trace.active = None, False
        current.afresh = current.is_compiling = False
        provenance.current.requests = None


@contextmanager
def nested(name: str) -> Iterator[Trace]:
    """A new trace, within any that is under way."""
    if (outer := current.trace) is None:
        with tracing(name, is_compiling=False) as trace:
            yield trace
        return
    trace = current.trace = Trace(name, source_map=outer.source_map, outer=outer)
    try:
        with restoring_errors():
            yield trace
    finally:
        current.trace, trace.active = outer, False


def baton(what: str) -> Node:
    """The baton for the next communication, whose own must then go to :func:`pass_baton`.

    *what* names the communication in the error for a function that may not communicate.
    """
    if current.effects is None:
        return first_baton()
    if current.effects.messages is None:
        raise NotImplementedError(
            f"{what} communicates, which is not possible under vmap or jit, or in a custom_jvp. "
            "Send a whole batch as one array, use actx.compile, or define a custom_vjp."
        )
    return current.effects.messages.token()


def pass_baton(node: Node) -> bool:
    """Make *node* the latest baton, so that its communication happens even if unused.

    It returns False if no function that may communicate is being traced.
    """
    if current.effects is None or current.effects.messages is None:
        return False
    current.effects.messages.advance(node)
    return True
