"""Loops, branches and host calls for jit functions. Outside a trace they are plain Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import SupportsIndex, TypeVar, cast

from arrayctx.backends.numpy import NumpyArrayContext
from arrayctx.context import ArrayContext
from arrayctx.core.errors import TracedValueError
from arrayctx.graph import scopes
from arrayctx.jitting.context import current
from arrayctx.jitting.numerical import unwrapped

C = TypeVar("C")
X = TypeVar("X")
Y = TypeVar("Y")

_plain_context = functools.cache(NumpyArrayContext)


def _context() -> ArrayContext:
    return _plain_context() if current.session is None else current.session.actx


def _tree(value: C) -> C:
    return value if current.session is None else cast(C, unwrapped(lambda leaf: leaf, value))


def _body(f: Callable[..., Y]) -> Callable[..., Y]:
    """A body is traced once, however often it runs. So its assignments cannot be repeated."""
    if (session := current.session) is None or not callable(f):
        return f

    def body(*args: object) -> Y:
        if scopes.current.scope is None:
            return f(*args)
        values: list[object] = []  # They are kept, so that their ids stay their own.

        def identify(value: object) -> str:
            values.append(value)
            return str(id(value))

        before, result = session.stores(identify), f(*args)
        if session.stores(identify) != before:
            raise TracedValueError(
                "the body of a loop or branch cannot assign to a global or an attribute, or change "
                "a list or a dict from outside. Write into an array, as in x[...] = value, or "
                "return the value from the body."
            )
        return result

    return body


def fori_loop(
    lower: SupportsIndex, upper: SupportsIndex, body_fun: Callable[[int, C], C], init_val: C
) -> C:
    """``for i in range(lower, upper): carry = body_fun(i, carry)``, from *init_val* on."""
    return _context().fori_loop(lower, upper, _body(body_fun), _tree(init_val))


def while_loop(cond_fun: Callable[[C], object], body_fun: Callable[[C], C], init_val: C) -> C:
    """``while cond_fun(carry): carry = body_fun(carry)``, from *init_val* on."""
    return _context().while_loop(_body(cond_fun), _body(body_fun), _tree(init_val))


def scan(
    f: Callable[[C, X], tuple[C, Y]],
    init: C,
    xs: X | None = None,
    length: SupportsIndex | None = None,
    reverse: bool = False,
) -> tuple[C, Y]:
    """``carry, y = f(carry, x)`` for each row of *xs*. It gives the carry, and each y stacked."""
    return _context().scan(_body(f), _tree(init), _tree(xs), length, reverse)


def cond(
    pred: object, true_fun: Callable[..., Y], false_fun: Callable[..., Y], *operands: object
) -> Y:
    """``true_fun(*operands) if pred else false_fun(*operands)``."""
    return _context().cond(pred, _body(true_fun), _body(false_fun), *operands)


def host_call(f: Callable[..., object], like: Y, /, *args: object) -> Y:
    """``f(*args)`` in plain Python, each time that the compiled function gets here.

    It gets copies of arrays. Its result has the shapes and dtypes of *like*, or is None as that is.
    """
    if current.session is not None:
        f = cast("Callable[..., object]", current.session.original(f))
    return _context().host_call(f, _tree(like), *_tree(args))
