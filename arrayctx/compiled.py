"""What :meth:`ArrayContext.compile` returns, as a function and as a method."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MethodType
from typing import (
    TYPE_CHECKING,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    overload,
)

from arrayctx.core.shapes import require_count
from arrayctx.targets.report import ProgramPlan
from arrayctx.util.caching import Handle
from arrayctx.util.records import record
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.context import ArrayContext

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")


@record
class CompileOptions:
    """The options of ``compile``, except those that name parameters of the function."""

    memory_limit: int | None = None
    check_traces: int | None = None
    offload: bool = False

    def __post_init__(self) -> None:
        for name in ("memory_limit", "check_traces"):
            if (value := getattr(self, name)) is not None:
                require_count(name, value)
        if not isinstance(self.offload, bool):
            raise TypeError(f"offload must be True or False, not {self.offload!r}")
        if self.offload and self.memory_limit is None:
            raise ValueError(
                "offload=True moves only what does not fit on the device, so it needs a "
                "memory_limit, in bytes"
            )


class CompiledFunction(Generic[P, R]):
    """What :meth:`ArrayContext.compile` returns. Call it as you would the original function.

    On an eager context it just calls that function.
    """

    def __init__(
        self, actx: ArrayContext, f: Callable[P, R], signature: Signature | None = None
    ) -> None:
        self._signature = signature or Signature(f)
        functools.update_wrapper(self, f, updated=())
        self.actx, self.f = actx, f

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.f(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: CompiledFunction[Concatenate[S, Q], R], instance: S, owner: type | None = None
    ) -> CompiledFunction[Q, R]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> object:
        if instance is None or self._signature.receiver is None:
            return self
        return CompiledMethod(self, instance)

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> ProgramPlan:
        """Describe the program that a call with these arguments would run, without running it.

        An eager context has no program, so its plan has no kernels.
        """
        return ProgramPlan(
            f"{self.actx.device_name}, which runs {self._signature.name}() one operation at a time"
        )

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Say whether a call with these arguments would compile a new program, and why."""
        return "an eager context compiles nothing"


Handle.register(CompiledFunction)


@dataclass(frozen=True, eq=False)
class CompiledMethod(Generic[P, R]):
    """A compiled function that is bound to an instance. All instances share one cache."""

    function: CompiledFunction[P, R]
    instance: object

    def __call__(self, /, *args: object, **kwargs: object) -> R:
        function: Callable[..., R] = self.function
        return function(*self._completed(args, kwargs), **kwargs)

    def __getattr__(self, name: str) -> object:
        if name == "__wrapped__":  # inspect.signature() follows this attribute.
            return MethodType(self.function.f, self.instance)
        attribute = getattr(object.__getattribute__(self, "function"), name)
        if name not in ("plan", "explain", "graph"):
            return attribute
        return lambda *args, **kwargs: attribute(*self._completed(args, kwargs), **kwargs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CompiledMethod) and self._ids == other._ids

    def __hash__(self) -> int:
        return hash(self._ids)

    @property
    def _ids(self) -> tuple[int, int]:
        return id(self.function), id(self.instance)

    def _completed(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[object, ...]:
        """The positional arguments, with the instance in front unless the call has passed one."""
        wanted = self.function._signature.wants_receiver(args, kwargs)
        return (self.instance, *args) if wanted else args


class Decorator(Protocol):
    """The decorator that ``compile`` returns when it is given options but no function."""

    def __call__(self, f: Callable[P, R], /) -> CompiledFunction[P, R]: ...
