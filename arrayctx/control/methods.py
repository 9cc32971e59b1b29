"""The methods of a context for loops, branches and host calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, SupportsIndex, TypeVar, cast, overload

from arrayctx.typing import Array

if TYPE_CHECKING:
    from arrayctx.control.flow import EagerControlFlow

C = TypeVar("C")
X = TypeVar("X")
Y = TypeVar("Y")


class ControlFlowMethods:
    """They have the arguments of their namesakes in ``jax.lax``. *unroll* is only a hint.

    With *checkpoints*, a loop's reverse derivative keeps about that many carries, and not one for
    each trip. It recomputes the rest.
    """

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
        """``for i in range(lower, upper): carry = body_fun(i, carry)``, from *init_val* on."""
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
        """``while cond_fun(carry): carry = body_fun(carry)``, from *init_val* on.

        With *max_steps* it ends after that many trips at the latest, and has a reverse derivative.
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
        """``carry, y = f(carry, x)`` for each row ``x`` of *xs*.

        It returns the last carry, and each ``y`` stacked. Without *xs* there are *length* trips.
        With *reverse*, the last row comes first.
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
        """``true_fun(*operands) if pred else false_fun(*operands)``."""
        return cast(Y, self._control.cond(pred, true_fun, false_fun, _operands(operands, operand)))

    def switch(
        self,
        index: SupportsIndex | Array,
        branches: Sequence[Callable[..., Y]],
        *operands: object,
        operand: object = ...,
    ) -> Y:
        """``branches[index](*operands)``. An index out of range picks the nearest branch."""
        return cast(Y, self._control.switch(index, branches, _operands(operands, operand)))

    @overload
    def host_call(self, f: Callable[..., object], like: None, /, *args: object) -> None: ...
    @overload
    def host_call(self, f: Callable[..., object], like: Y, /, *args: object) -> Y: ...
    def host_call(self, f: Callable[..., object], like: object, /, *args: object) -> object:
        """``f(*args)`` on NumPy arrays, each time that a compiled function gets here.

        The result has the structure, shapes and dtypes of *like*, which is None if there is none.
        """
        return self._control.host_call(f, like, args)

    def debug_print(self, format: str, /, *args: object, **kwargs: object) -> None:
        """``print(format.format(*args, **kwargs))``, also each time in a compiled function."""
        if not isinstance(format, str):
            raise TypeError(
                f"debug_print takes a format such as 'x = {{}}', not a {type(format).__name__}"
            )
        self._control.host_call(debug_print, None, (format, args, kwargs))


def debug_print(format: str, args: Sequence[object], kwargs: dict[str, object]) -> None:
    print(format.format(*args, **kwargs), flush=True)


def _operands(operands: Sequence[object], operand: object) -> Sequence[object]:
    if isinstance(operand, EllipsisType):
        return operands
    if operands:
        raise TypeError("pass operands by position or one as operand=, but not both")
    return [operand]
