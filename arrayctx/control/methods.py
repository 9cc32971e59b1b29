"""The methods of a context for loops, branches and host calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from string import Formatter
from types import EllipsisType
from typing import TYPE_CHECKING, SupportsIndex, TypeVar, cast, overload

from arrayctx.typing import Array

if TYPE_CHECKING:
    from arrayctx.control.flow import EagerControlFlow

C = TypeVar("C")
X = TypeVar("X")
Y = TypeVar("Y")


class ControlFlowMethods:
    """Loops and branches that a lazy context compiles, with the arguments of ``jax.lax``'s."""

    @property
    def _control(self) -> EagerControlFlow:
        raise NotImplementedError

    def fori_loop(
        self,
        lower: SupportsIndex | Array,
        upper: SupportsIndex | Array,
        body_fun: Callable[[int, C], C],
        init_val: C,
        *,
        unroll: int | None = None,
        checkpoints: int | None = None,
    ) -> C:
        """A counted loop, whose body is compiled once and not unrolled. It means::

            carry = init_val
            for i in range(lower, upper):
                carry = body_fun(i, carry)
            return carry

        :param init_val: the first carry: an array, a number or a container of those. The body must
            keep its structure, shapes and dtypes.
        :param unroll: accepted as in JAX. It has no effect.
        :param checkpoints: about how many carries a reverse derivative keeps, in place of one for
            each iteration. It recomputes the rest.
        """
        body = cast("Callable[[int, object], object]", body_fun)
        return cast(C, self._control.fori_loop(lower, upper, body, init_val, checkpoints))

    def while_loop(
        self,
        cond_fun: Callable[[C], object],
        body_fun: Callable[[C], C],
        init_val: C,
        *,
        max_steps: int | None = None,
        checkpoints: int | None = None,
    ) -> C:
        """A loop whose condition may depend on the elements of arrays. It means::

            carry = init_val
            while cond_fun(carry):
                carry = body_fun(carry)
            return carry

        :param max_steps: the maximum number of iterations. A reverse derivative needs this limit.
        :param checkpoints: as in :meth:`fori_loop`.
        """
        test, body = (cast("Callable[[object], object]", f) for f in (cond_fun, body_fun))
        return cast(C, self._control.while_loop(test, body, init_val, max_steps, checkpoints))

    def scan(
        self,
        f: Callable[[C, X], tuple[C, Y]],
        init: C,
        xs: X | None = None,
        length: SupportsIndex | None = None,
        reverse: bool = False,
        unroll: int = 1,
        *,
        checkpoints: int | None = None,
    ) -> tuple[C, Y]:
        """A loop that runs ``carry, y = f(carry, x)`` for each row ``x`` of *xs*.

        :param init: the first carry. *f* must keep its structure, shapes and dtypes.
        :param xs: an array, or a container of arrays whose first axes have the same length.
        :param length: the number of iterations, which is needed only if there is no *xs*.
        :param reverse: whether to go from the last row to the first.
        :param unroll: accepted as in JAX. It has no effect.
        :param checkpoints: as in :meth:`fori_loop`.
        :returns: the last carry, and each ``y`` stacked along a new first axis, in the order of
            *xs*.
        """
        step = cast("Callable[[object, object], object]", f)
        return cast("tuple[C, Y]", self._control.scan(step, init, xs, length, reverse, checkpoints))

    def cond(
        self,
        pred: object,
        true_fun: Callable[..., Y],
        false_fun: Callable[..., Y],
        *operands: object,
        operand: object = ...,
    ) -> Y:
        """``true_fun(*operands) if pred else false_fun(*operands)``, where *pred* may be traced.

        Only the chosen branch runs. A lazy context traces both, so their results must have the same
        structure, shapes and dtypes. ``operand=x`` is another way to pass a single operand.
        """
        return cast(Y, self._control.cond(pred, true_fun, false_fun, _operands(operands, operand)))

    def switch(
        self,
        index: SupportsIndex | Array,
        branches: Sequence[Callable[..., Y]],
        *operands: object,
        operand: object = ...,
    ) -> Y:
        """``branches[index](*operands)``, where *index* may be traced. See :meth:`cond`.

        An index out of range picks the nearest branch.
        """
        return cast(Y, self._control.switch(index, branches, _operands(operands, operand)))

    @overload
    def host_call(self, f: Callable[..., object], like: None, /, *args: object) -> None: ...
    @overload
    def host_call(self, f: Callable[..., object], like: Y, /, *args: object) -> Y: ...
    def host_call(self, f: Callable[..., object], like: object, /, *args: object) -> object:
        """Run ``f(*args)`` in plain Python, each time that a compiled function gets here.

        :param like: arrays with the structure, shapes and dtypes of the result, or None if there is
            no result.
        :param args: the arguments. *f* gets NumPy copies of the arrays among them.
        :returns: the result of *f*, as arrays of this context.
        """
        return self._control.host_call(f, like, args)

    def debug_print(self, format: str, /, *args: object, **kwargs: object) -> None:
        """``print(format.format(*args, **kwargs))``, also each time in a compiled function.

        Positional arguments that *format* does not use are printed after the text, as by ``print``.
        """
        if not isinstance(format, str):
            raise TypeError(
                f"debug_print takes a format such as 'x = {{}}', not a {type(format).__name__}"
            )
        self._control.host_call(debug_print, None, (format, args, kwargs))


def debug_print(format: str, args: Sequence[object], kwargs: dict[str, object]) -> None:
    text, fields = format.format(*args, **kwargs), list(_fields(format))
    used = {int(each) for each in fields if each.isdecimal()} or range(fields.count(""))
    print(text, *(x for position, x in enumerate(args) if position not in used), flush=True)


def _fields(format: str) -> Iterator[str]:
    """The argument that each field of *format* names: a number, a keyword, or "" for the next."""
    for _, field, spec, _ in Formatter().parse(format):
        if field is not None:
            yield re.split(r"[.\[]", field)[0]
            yield from _fields(spec or "")


def _operands(operands: Sequence[object], operand: object) -> Sequence[object]:
    if isinstance(operand, EllipsisType):
        return operands
    if operands:
        raise TypeError("pass operands by position or one as operand=, but not both")
    return [operand]
