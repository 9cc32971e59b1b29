"""The methods of a context for derivatives and ``vmap``. The work is done in ``functional``."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar, cast

from arrayctx.control.arguments import require_callable
from arrayctx.control.custom_rules import CustomJVP, CustomVJP
from arrayctx.control.tree_types import describe
from arrayctx.graph import scopes

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

Argnums: TypeAlias = int | Sequence[int]
#: A tree whose structure follows from that of some arguments, which no annotation can say.
Derivative: TypeAlias = Any


class TransformationMethods:
    """They have the arguments and conventions of their namesakes in JAX."""

    def _traced(self, run: Callable[[LazyArrayContext], R]) -> R:
        """``run(lazy)``, for a lazy context that takes this one's arrays. It gives this one's."""
        raise NotImplementedError

    def grad(
        self,
        fun: Callable[P, object],
        argnums: Argnums = 0,
        has_aux: bool = False,
        holomorphic: bool = False,
        allow_int: bool = False,
    ) -> Callable[P, Derivative]:
        """The function that gives the gradient of *fun*, which returns one real number.

        :param argnums: the position of the argument by which to differentiate, or several.
        :param has_aux: whether *fun* returns a pair, whose second part is passed on beside it.
        :param holomorphic: whether *fun* is a differentiable function of complex numbers.
        :param allow_int: whether integer arguments get zeros, and not an error.
        """

        def gradient(*args: P.args, **kwargs: P.kwargs) -> object:
            from arrayctx.functional.derivatives import Request, value_and_grad

            request = Request("grad", fun, args, kwargs, argnums, has_aux, holomorphic, allow_int)
            found = self._traced(lambda lazy: value_and_grad(lazy, request)[1:])
            return found[::-1] if has_aux else found[1]

        return _like(fun, "grad", gradient)

    def value_and_grad(
        self,
        fun: Callable[P, R],
        argnums: Argnums = 0,
        has_aux: bool = False,
        holomorphic: bool = False,
        allow_int: bool = False,
    ) -> Callable[P, tuple[R, Derivative]]:
        """The function that gives both the result of *fun* and its gradient. See :meth:`grad`."""

        def both(*args: P.args, **kwargs: P.kwargs) -> tuple[R, object]:
            from arrayctx.functional.derivatives import Request, value_and_grad

            request = Request(
                "value_and_grad", fun, args, kwargs, argnums, has_aux, holomorphic, allow_int
            )
            value, aux, gradient = self._traced(lambda lazy: value_and_grad(lazy, request))
            return cast(R, (value, aux) if has_aux else value), gradient

        return _like(fun, "value_and_grad", both)

    def jvp(
        self,
        fun: Callable[..., object],
        primals: Sequence[object],
        tangents: Sequence[object],
        has_aux: bool = False,
    ) -> tuple[Derivative, ...]:
        """``fun(*primals)``, its derivative in the direction *tangents*, and any auxiliary part."""
        from arrayctx.functional.derivatives import Request, jvp

        given = primals, tangents
        if not all(isinstance(x, tuple | list) for x in given) or len(primals) != len(tangents):
            raise TypeError(
                "jvp: primals and tangents must be tuples with an entry for each argument, not "
                f"{describe(primals)} and {describe(tangents)}"
            )
        request = Request("jvp", fun, primals, {}, range(len(primals)), has_aux)
        return self._traced(lambda lazy: jvp(lazy, request, tangents))[: 3 if has_aux else 2]

    def vjp(
        self, fun: Callable[..., object], *primals: object, has_aux: bool = False
    ) -> tuple[Derivative, ...]:
        """``fun(*primals)``, a function from its cotangent to theirs, and any auxiliary part."""
        from arrayctx.functional.derivatives import Request, vjp

        request = Request("vjp", fun, primals, {}, range(len(primals)), has_aux)
        value, pullback, aux = self._traced(lambda lazy: vjp(lazy, request))

        def transposed(cotangent: object) -> object:
            return self._traced(lambda _: pullback(cotangent))

        return (value, transposed, aux)[: 3 if has_aux else 2]

    def jacfwd(
        self,
        fun: Callable[P, object],
        argnums: Argnums = 0,
        has_aux: bool = False,
        holomorphic: bool = False,
    ) -> Callable[P, Derivative]:
        """The function that gives the Jacobian of *fun*, a column at a time.

        Its axes are those of the result, and then those of the argument.
        """

        def jacobian(*args: P.args, **kwargs: P.kwargs) -> object:
            from arrayctx.functional.derivatives import Request, jacfwd

            request = Request("jacfwd", fun, args, kwargs, argnums, has_aux, holomorphic)
            found = self._traced(lambda lazy: jacfwd(lazy, request))
            return found if has_aux else found[0]

        return _like(fun, "jacfwd", jacobian)

    def jacrev(
        self,
        fun: Callable[P, object],
        argnums: Argnums = 0,
        has_aux: bool = False,
        holomorphic: bool = False,
        allow_int: bool = False,
    ) -> Callable[P, Derivative]:
        """The same a row at a time, which is cheaper if there are fewer results than arguments."""

        def jacobian(*args: P.args, **kwargs: P.kwargs) -> object:
            from arrayctx.functional.derivatives import Request, jacrev

            request = Request("jacrev", fun, args, kwargs, argnums, has_aux, holomorphic, allow_int)
            found = self._traced(lambda lazy: jacrev(lazy, request))
            return found if has_aux else found[0]

        return _like(fun, "jacrev", jacobian)

    def hessian(
        self,
        fun: Callable[P, object],
        argnums: Argnums = 0,
        has_aux: bool = False,
        holomorphic: bool = False,
    ) -> Callable[P, Derivative]:
        """The function that gives the second derivatives of *fun*."""
        require_callable("hessian", "fun", fun)
        return self.jacfwd(
            self.jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic
        )

    def vmap(
        self,
        fun: Callable[P, R],
        in_axes: object = 0,
        out_axes: object = 0,
        *,
        axis_size: int | None = None,
    ) -> Callable[P, R]:
        """The function that applies *fun* to each member of a batch, and stacks the results.

        :param in_axes: the axis of the batch in all arguments, or a tuple with one for each. None
            gives each member the whole argument, and a tree has an axis for each part of it.
        :param out_axes: the same for the result.
        :param axis_size: the number of members, if no argument tells.
        """

        def mapped(*args: P.args, **kwargs: P.kwargs) -> R:
            from arrayctx.functional.mapping import MapRequest, vmap

            request = MapRequest(fun, args, kwargs, in_axes, out_axes, axis_size)
            return cast(R, self._traced(lambda lazy: vmap(lazy, request)))

        return _like(fun, "vmap", mapped)

    def checkpoint(
        self, fun: Callable[P, R], *, prevent_cse: bool = True, static_argnums: Argnums = ()
    ) -> Callable[P, R]:
        """*fun*, whose reverse derivative keeps only its arguments, and computes the rest again.

        The options have no effect: no argument is traced that was not before.
        """

        def checkpointed(*args: P.args, **kwargs: P.kwargs) -> R:
            if not scopes.current.derivatives:
                return fun(*args, **kwargs)
            from arrayctx.functional.custom import checkpoint

            return cast(
                R, self._traced(lambda lazy: checkpoint(lazy, lambda: fun(*args, **kwargs)))
            )

        return _like(fun, "checkpoint", checkpointed)

    def custom_jvp(
        self, fun: Callable[P, R], nondiff_argnums: Sequence[int] = ()
    ) -> CustomJVP[P, R]:
        """*fun*, with the derivative that its ``defjvp`` sets, for both modes."""
        require_callable("custom_jvp", "fun", fun)
        return CustomJVP(self, fun, nondiff_argnums)

    def custom_vjp(
        self, fun: Callable[P, R], nondiff_argnums: Sequence[int] = ()
    ) -> CustomVJP[P, R]:
        """*fun*, with the reverse derivative that its ``defvjp`` sets."""
        require_callable("custom_vjp", "fun", fun)
        return CustomVJP(self, fun, nondiff_argnums)

    def stop_gradient(self, x: T) -> T:
        """The array or tree *x*, as a constant for derivatives."""
        if not scopes.current.derivatives:
            return x
        from arrayctx.functional.custom import stop_gradient

        return cast(T, self._traced(lambda lazy: stop_gradient(lazy, x)))


def _like(fun: Callable[..., object], name: str, transformed: Callable[P, R]) -> Callable[P, R]:
    """*transformed*, with the name and the parameters of *fun*."""
    require_callable(name, "fun", fun)
    return cast("Callable[P, R]", functools.update_wrapper(transformed, fun, updated=()))
