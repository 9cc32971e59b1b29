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
    """Derivatives and batching, with the arguments and conventions of their namesakes in JAX."""

    def _traced(self, run: Callable[[LazyArrayContext], R]) -> R:
        """``run(lazy)``, where *lazy* is this context or a lazy one that stands in for it.

        The arrays in the result are this context's.
        """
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

        It takes the arguments of *fun*. The gradient has the structure and shapes of the argument
        by which it is taken, and is a tuple of those if *argnums* is a sequence.

        :param argnums: the position of the argument by which to differentiate, or several.
        :param has_aux: whether *fun* returns a pair ``(value, aux)``. The result then is
            ``(gradient, aux)``.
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
        """The function that gives the pair of *fun*'s result and its gradient. See :meth:`grad`."""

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
        """The value of *fun* and its directional derivative, by the forward mode.

        :param primals: a tuple of the arguments of *fun*.
        :param tangents: a tuple with the direction for each argument, of the same shapes and
            dtypes.
        :param has_aux: whether *fun* returns a pair ``(value, aux)``.
        :returns: ``(value, tangent)``, or with *has_aux* ``(value, tangent, aux)``.
        """
        from arrayctx.functional.derivatives import Request, jvp

        given = primals, tangents
        if not all(isinstance(x, tuple | list) for x in given) or len(primals) != len(tangents):
            raise TypeError(
                "jvp: primals and tangents must be tuples with one item for each argument, not "
                f"{describe(primals)} and {describe(tangents)}"
            )
        request = Request("jvp", fun, primals, {}, range(len(primals)), has_aux)
        return self._traced(lambda lazy: jvp(lazy, request, tangents))[: 3 if has_aux else 2]

    def vjp(
        self, fun: Callable[..., object], *primals: object, has_aux: bool = False
    ) -> tuple[Derivative, ...]:
        """The value of ``fun(*primals)``, and the function for its reverse derivative.

        :param has_aux: whether *fun* returns a pair ``(value, aux)``.
        :returns: ``(value, pullback)``, or with *has_aux* ``(value, pullback, aux)``.
            ``pullback(cotangent)`` takes a tree like the value, and returns a tuple with the
            cotangent of each argument.
        """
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
        """The function that gives the Jacobian of *fun*, a column at a time by the forward mode.

        The Jacobian's axes are those of the result, and then those of the argument. The options are
        as in :meth:`grad`.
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
        """Like :meth:`jacfwd`, but a row at a time by the reverse mode.

        That is cheaper if the result has fewer elements than the arguments.
        """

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
        """The function that gives the second derivatives of *fun*: ``jacfwd(jacrev(fun))``."""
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
        """*fun*, but a reverse derivative keeps only its arguments, and computes the rest again.

        This saves memory at the cost of time. The options are accepted as in JAX, and have no
        effect.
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
        """*fun* with a forward derivative of your own, from which the reverse one follows.

        Set the rule with the result's method ``defjvp`` or ``defjvps``.

        :param nondiff_argnums: the positions of the arguments that have no derivative.
        """
        require_callable("custom_jvp", "fun", fun)
        return CustomJVP(self, fun, nondiff_argnums)

    def custom_vjp(
        self, fun: Callable[P, R], nondiff_argnums: Sequence[int] = ()
    ) -> CustomVJP[P, R]:
        """*fun* with a reverse derivative of your own. It then has no forward derivative.

        Set the rules with the result's method ``defvjp``.

        :param nondiff_argnums: the positions of the arguments that have no derivative.
        """
        require_callable("custom_vjp", "fun", fun)
        return CustomVJP(self, fun, nondiff_argnums)

    def stop_gradient(self, x: T) -> T:
        """The array or tree *x* unchanged, except that derivatives treat it as a constant."""
        if not scopes.current.derivatives:
            return x
        from arrayctx.functional.custom import stop_gradient

        return cast(T, self._traced(lambda lazy: stop_gradient(lazy, x)))


def _like(fun: Callable[..., object], name: str, transformed: Callable[P, R]) -> Callable[P, R]:
    """*transformed*, with the name and the parameters of *fun*."""
    require_callable(name, "fun", fun)
    return cast("Callable[P, R]", functools.update_wrapper(transformed, fun, updated=()))
