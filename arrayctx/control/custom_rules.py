"""Functions with derivatives that their users define."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar, cast

from arrayctx.containers.trees import flatten_tree, unflatten_tree
from arrayctx.core.errors import DerivativeError
from arrayctx.graph import scopes
from arrayctx.typing import Array
from arrayctx.util.caching import Handle
from arrayctx.util.signatures import name_of

if TYPE_CHECKING:
    from arrayctx.control.transformations import TransformationMethods
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., object])


class _CustomFunction(Handle, Generic[P, R]):
    """Calls *fun*, unless a derivative is being taken."""

    def __init__(
        self, actx: TransformationMethods, fun: Callable[P, R], nondiff_argnums: Sequence[int]
    ) -> None:
        if not isinstance(nondiff_argnums, Iterable):
            raise TypeError(
                f"nondiff_argnums must be a tuple of positions, not {nondiff_argnums!r}"
            )
        functools.update_wrapper(self, fun, updated=())
        self._actx, self.fun, self.nondiff_argnums = actx, fun, tuple(nondiff_argnums)
        self._name = name_of(fun)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if not scopes.current.derivatives:
            return self.fun(*args, **kwargs)
        positional = self._positional(args, kwargs)
        count = len(positional)
        if not all(-count <= k < count for k in self.nondiff_argnums):
            raise DerivativeError(
                f"{self._name}() has nondiff_argnums={self.nondiff_argnums}, but the call has "
                f"{count} arguments"
            )
        places = sorted(k % count for k in self.nondiff_argnums)
        fixed = {k: positional[k] for k in places}
        others = [x for k, x in enumerate(positional) if k not in fixed]
        return cast(R, self._actx._traced(lambda lazy: self._with_rule(lazy, fixed, others)))

    def _with_rule(
        self, lazy: LazyArrayContext, fixed: Mapping[int, object], args: Sequence[object]
    ) -> object:
        """Trace the rule for a call with the nondifferentiable arguments *fixed* and the *args*."""
        raise NotImplementedError

    def _positional(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Sequence[object]:
        bound = inspect.signature(self.fun).bind(*args, **kwargs)
        passed = bound.kwargs
        bound.apply_defaults()
        if not passed.keys().isdisjoint(bound.kwargs):
            raise TypeError(f"the rules of {self._name}() take no keyword-only arguments")
        return bound.args

    def _no_rule(self, method: str) -> DerivativeError:
        return DerivativeError(f"{self._name}() has no derivative yet: define one with {method}")


class CustomJVP(_CustomFunction[P, R]):
    """What :meth:`ArrayContext.custom_jvp` returns."""

    jvp: Callable[..., object] | None = None

    def defjvp(self, jvp: F) -> F:
        """Set the rule ``jvp(*nondiff, primals, tangents)``, which gives ``(value, tangent)``.

        It must be linear in the tangents, so that it serves the reverse mode too.
        """
        self.jvp = jvp
        return jvp

    def defjvps(self, *jvps: Callable[..., object] | None) -> None:
        """Set a rule ``jvp(tangent, value, *primals)`` for each argument. None adds nothing."""
        if self.nondiff_argnums:
            raise TypeError("defjvps cannot be used with nondiff_argnums: use defjvp")
        function: Callable[..., object] = self

        def jvp(primals: Sequence[object], tangents: Sequence[object]) -> object:
            if len(jvps) != len(primals):
                raise DerivativeError(
                    f"defjvps needs a rule or None for each of the {len(primals)} arguments of "
                    f"{self._name}(), but got {len(jvps)}"
                )
            value = function(*primals)
            pairs = zip(jvps, tangents, strict=True)
            terms = [flatten_tree(rule(t, value, *primals))[0] for rule, t in pairs if rule]
            sums = (
                sum(cast("Sequence[Array]", x[1:]), cast(Array, x[0]))
                for x in zip(*terms, strict=True)
            )
            return value, unflatten_tree(flatten_tree(value)[1], sums) if terms else None

        self.jvp = jvp

    def _with_rule(
        self, lazy: LazyArrayContext, fixed: Mapping[int, object], args: Sequence[object]
    ) -> object:
        from arrayctx.functional.custom import with_jvp

        if self.jvp is None:
            raise self._no_rule("defjvp")
        return with_jvp(lazy, self._name, functools.partial(self.jvp, *fixed.values()), args)


class CustomVJP(_CustomFunction[P, R]):
    """What :meth:`ArrayContext.custom_vjp` returns."""

    fwd: Callable[..., object] | None = None
    bwd: Callable[..., object] | None = None

    def defvjp(self, fwd: Callable[..., object], bwd: Callable[..., object]) -> None:
        """Set the rules. ``fwd(*args)`` gives ``(value, residuals)``.

        ``bwd(*nondiff, residuals, cotangent)`` gives a cotangent, or None, for each other argument.
        """
        self.fwd, self.bwd = fwd, bwd

    def _with_rule(
        self, lazy: LazyArrayContext, fixed: Mapping[int, object], args: Sequence[object]
    ) -> object:
        from arrayctx.functional.custom import with_vjp

        if (fwd := self.fwd) is None or self.bwd is None:
            raise self._no_rule("defvjp")

        def forward(others: Sequence[object]) -> object:
            given = list(others)
            for position, value in fixed.items():
                given.insert(position, value)
            return fwd(*given)

        return with_vjp(
            lazy, self._name, forward, functools.partial(self.bwd, *fixed.values()), args
        )
