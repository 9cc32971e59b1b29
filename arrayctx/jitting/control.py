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
from arrayctx.lazy.side_effects import run_body

C = TypeVar("C")
X = TypeVar("X")
Y = TypeVar("Y")

_plain_context = functools.cache(NumpyArrayContext)


def _context() -> ArrayContext:
    return _plain_context() if current.session is None else current.session.actx


def _tree(value: C) -> C:
    """*value* with real lists for their proxies."""
    return value if current.session is None else cast(C, unwrapped(lambda leaf: leaf, value))


def _body(f: Callable[..., Y]) -> Callable[..., Y]:
    """*f*, with a check that it assigns to nothing outside.

    A body is traced once, however often it runs, so the script could not repeat its assignments.
    """
    if (session := current.session) is None or not callable(f):
        return f

    def body(*args: object) -> Y:
        if scopes.current.scope is None:
            return f(*args)
        values: list[object] = []  # They are kept, so that their ids stay their own.

        def identify(value: object) -> str:
            values.append(value)
            return str(id(value))

        before = session.stores(identify)
        result, complaint = run_body(f, args, skip=session.originals)
        if session.stores(identify) != before:
            raise TracedValueError(
                "the body of a loop or branch cannot assign to a global or an attribute, or change "
                "a list or a dict from outside. Write into an array, as in x[...] = value, or "
                "return the value from the body."
            )
        if complaint:
            raise TracedValueError(complaint)
        return result

    return body


def fori_loop(
    lower: SupportsIndex, upper: SupportsIndex, body_fun: Callable[[int, C], C], init_val: C
) -> C:
    """A counted loop that a jit function compiles without unrolling it. It means::

        carry = init_val
        for i in range(lower, upper):
            carry = body_fun(i, carry)
        return carry

    The carry is an array, a number, or a tuple, list or dict of those. The body must keep its
    shapes and dtypes. The bounds may be computed from arrays.
    """
    return _context().fori_loop(lower, upper, _body(body_fun), _tree(init_val))


def while_loop(cond_fun: Callable[[C], object], body_fun: Callable[[C], C], init_val: C) -> C:
    """A loop whose condition may depend on the elements of arrays. It means::

        carry = init_val
        while cond_fun(carry):
            carry = body_fun(carry)
        return carry

    The body must keep the shapes and dtypes of the carry, as in :func:`fori_loop`.
    """
    return _context().while_loop(_body(cond_fun), _body(body_fun), _tree(init_val))


def scan(
    f: Callable[[C, X], tuple[C, Y]],
    init: C,
    xs: X | None = None,
    length: SupportsIndex | None = None,
    reverse: bool = False,
) -> tuple[C, Y]:
    """A loop that runs ``carry, y = f(carry, x)`` for each row ``x`` of *xs*.

    :param init: the first carry. *f* must keep its shapes and dtypes.
    :param length: the number of iterations, which is needed only if there is no *xs*.
    :param reverse: whether to go from the last row to the first.
    :returns: the last carry, and each ``y`` stacked along a new first axis, in the order of *xs*.
    """
    return _context().scan(_body(f), _tree(init), _tree(xs), length, reverse)


def cond(
    pred: object, true_fun: Callable[..., Y], false_fun: Callable[..., Y], *operands: object
) -> Y:
    """``true_fun(*operands) if pred else false_fun(*operands)``, where *pred* may be computed.

    Both functions are traced, so their results must have the same shapes and dtypes.
    """
    return _context().cond(pred, _body(true_fun), _body(false_fun), *operands)


def host_call(f: Callable[..., object], like: Y, /, *args: object) -> Y:
    """Run ``f(*args)`` in plain Python, each time that the compiled function gets here.

    Use it for what cannot be compiled, such as a SciPy solver or a random draw.

    :param like: arrays with the shapes and dtypes of the result, or None if there is no result.
    :param args: the arguments. *f* gets copies of the arrays among them.
    """
    if current.session is not None:
        f = cast("Callable[..., object]", current.session.original(f))
    return _context().host_call(f, _tree(like), *_tree(args))
