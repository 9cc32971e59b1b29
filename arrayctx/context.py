"""The interface that a solver is written against."""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Generic, NoReturn, ParamSpec, Self, TypeVar, cast, overload

import numpy
from numpy.typing import NDArray

from arrayctx.containers.protocol import is_array_container, with_array_context
from arrayctx.containers.trees import flatten_tree, map_all_leaves
from arrayctx.dtypes import HostArray, is_scalar, supported_dtype
from arrayctx.errors import ForeignArrayError
from arrayctx.namespace.call import Call
from arrayctx.namespace.names import Namespace
from arrayctx.spec import ArraySpec
from arrayctx.tags import TagsLike
from arrayctx.targets.report import ProgramPlan
from arrayctx.typing import Array

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class ArrayContext(ABC):
    """Owns arrays and computes on them.

    The conversions, :meth:`wait` and the tagging methods take an array, an array container, or
    tuples, lists and dicts of those. Numbers and None pass through them unchanged.
    """

    #: The types of this context's arrays, for ``isinstance``.
    array_types: tuple[type, ...] = ()

    @cached_property
    def np(self) -> Namespace:
        """NumPy's functions, for this context's arrays."""
        return Namespace(self._apply)

    @property
    def permits_inplace_modification(self) -> bool:
        """Whether ``x[index] = value`` works."""
        return False

    @property
    def supports_nonscalar_broadcasting(self) -> bool:
        """Whether arrays of different shapes broadcast."""
        return True

    @property
    def permits_advanced_indexing(self) -> bool:
        """Whether an array can be indexed by integer arrays."""
        return True

    def is_array_type(self, obj: object) -> bool:
        """Whether *obj* is one of the :attr:`array_types`."""
        return isinstance(obj, self.array_types)

    @overload
    def from_numpy(self, array: NDArray[numpy.number | numpy.bool_]) -> Array: ...
    @overload
    def from_numpy(self, array: T) -> T: ...
    def from_numpy(self, array: object) -> object:
        """Copy NumPy arrays into this context."""
        if isinstance(array, list) and array and all(map(is_scalar, flatten_tree(array)[0])):
            raise TypeError(
                "from_numpy() takes NumPy arrays. For a list of numbers, use actx.np.asarray()."
            )
        return self._convert(array, lambda leaves: map(self._put, leaves), attach=self)

    @overload
    def to_numpy(self, array: Array) -> NDArray[numpy.number]: ...
    @overload
    def to_numpy(self, array: T) -> T: ...
    def to_numpy(self, array: object) -> object:
        """Copy arrays, frozen or not, to the host."""
        return self._convert(array, self._to_numpy, attach=None)

    def freeze(self, array: T) -> T:
        """Evaluate arrays and detach them, so that they can be kept, and thawed in a clone."""
        return self._convert(array, self._freeze, attach=None)

    def thaw(self, array: T) -> T:
        """Make frozen arrays usable in this context."""
        return self._convert(array, lambda leaves: map(self._thaw, leaves), attach=self)

    def freeze_thaw(self, array: T) -> T:
        """Evaluate arrays and keep them in this context."""
        return self.thaw(self.freeze(array))

    def wait(self, array: T) -> T:
        """Evaluate arrays, block until they are computed, and return them."""
        self._wait([leaf for leaf in flatten_tree(array)[0] if not _passes(leaf)])
        return array

    def tag(self, tags: TagsLike, array: T) -> T:
        """The same values with *tags* added. A context whose arrays have no tags ignores them."""
        tags = tuple(tags) if isinstance(tags, Iterable) else tags
        return self._retag_all(array, lambda spec: spec.tagged(tags))

    def tag_axis(self, iaxis: int, tags: TagsLike, array: T) -> T:
        """The same values with *tags* added to one axis."""
        tags = tuple(tags) if isinstance(tags, Iterable) else tags
        return self._retag_all(array, lambda spec: spec.axis_tagged(iaxis, tags))

    def einsum(
        self,
        spec: str,
        *args: Array,
        arg_names: Sequence[str | None] | None = None,
        tagged: TagsLike = (),
    ) -> Array:
        """``actx.np.einsum(spec, *args)`` with the tags *tagged*. *arg_names* are only hints."""
        if arg_names is not None and len(arg_names) != len(args):
            raise ValueError(f"einsum got {len(args)} arrays but {len(arg_names)} names")
        result = self.np.einsum(spec, *args)
        return self.tag(tagged, result) if tagged else result

    def compile(
        self, f: Callable[P, R], *, static_argnames: str | Iterable[str] = ()
    ) -> CompiledFunction[P, R]:
        """*f* as a program, which a lazy context builds once for each kind of arguments.

        Numbers are inputs of that program, except for the parameters in *static_argnames*: each
        value of those gets its own. An eager context runs *f* as it is.
        """
        return CompiledFunction(self, f, static_argnames)

    def clone(self) -> Self:
        """Another context of the same class on the same device, with nothing memoized on it."""
        cls = type(self)
        twin = object.__new__(cls)
        for name, value in vars(self).items():
            if "memoize" not in name and not isinstance(getattr(cls, name, None), cached_property):
                vars(twin)[name] = value
        return twin

    def __hash__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is not hashable, so that no cache keeps it alive")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.device_name}>"

    # What a backend provides

    @property
    @abstractmethod
    def device_name(self) -> str:
        """What this context computes on."""

    @abstractmethod
    def _apply(self, call: Call) -> object:
        """Run a function of the namespace on operands that are not containers."""

    @abstractmethod
    def _from_numpy(self, array: HostArray) -> object: ...

    @abstractmethod
    def _to_numpy(self, arrays: list[object]) -> Iterable[HostArray]: ...

    @abstractmethod
    def _freeze(self, arrays: list[object]) -> Iterable[object]: ...

    @abstractmethod
    def _thaw(self, array: object) -> object: ...

    @abstractmethod
    def _wait(self, arrays: list[object]) -> None: ...

    def _retag(self, array: object, change: Callable[[ArraySpec], ArraySpec]) -> object:
        """*array* with the tags that *change* gives it. By default they are checked and dropped."""
        own = cast(Array, self._thaw(array))
        change(ArraySpec(own.shape, own.dtype))
        return array

    def _foreign(self, array: object) -> TypeError:
        """The error for something that is not an array of this context."""
        kind, name = type(array), type(self).__name__
        if isinstance(array, numpy.ndarray):
            return ForeignArrayError(
                f"a NumPy array ({array.dtype}, shape {array.shape}) is not an array of this "
                f"{name}. "
                "Move it there with actx.from_numpy(x)."
            )
        if hasattr(kind, "__array_priority__") or hasattr(kind, "__array_ufunc__"):
            return ForeignArrayError(
                f"this {kind.__name__} belongs to another array context, not to this {name}. Move "
                "it with actx.from_numpy(other.to_numpy(x)), or between contexts of one kind "
                "with actx.thaw(other.freeze(x))."
            )
        return TypeError(
            f"expected an array of this {name}, a container or a number, not a {kind.__name__}"
        )

    # Shared steps

    def _put(self, array: object) -> object:
        if not isinstance(array, numpy.ndarray):
            raise TypeError(f"from_numpy() takes NumPy arrays, not a {type(array).__name__}")
        if isinstance(array, numpy.ma.MaskedArray):
            raise TypeError(
                "from_numpy() would lose the mask of a masked array: pass x.filled() instead"
            )
        return self._from_numpy(numpy.asarray(array, supported_dtype(array.dtype)))

    def _convert(
        self,
        tree: T,
        convert: Callable[[list[object]], Iterable[object]],
        attach: ArrayContext | None,
    ) -> T:
        # A container may insist that its arrays belong to its context, so detach it first.
        converted = _map_arrays(convert, _attached(tree, None))
        return converted if attach is None else _attached(converted, attach)

    def _retag_all(self, tree: T, change: Callable[[ArraySpec], ArraySpec]) -> T:
        return _map_arrays(lambda leaves: (self._retag(leaf, change) for leaf in leaves), tree)


def _passes(leaf: object) -> bool:
    return leaf is None or is_scalar(leaf)


def _map_arrays(convert: Callable[[list[object]], Iterable[object]], tree: T) -> T:
    def replace(leaves: list[object]) -> list[object]:
        converted = iter(convert([leaf for leaf in leaves if not _passes(leaf)]))
        return [leaf if _passes(leaf) else next(converted) for leaf in leaves]

    return map_all_leaves(replace, tree)


def _attached(tree: T, actx: ArrayContext | None) -> T:
    return map_all_leaves(
        lambda leaves: [with_array_context(leaf, actx) for leaf in leaves], tree, is_array_container
    )


class CompiledFunction(Generic[P, R]):
    """What :meth:`ArrayContext.compile` returns. This base class just calls the function."""

    def __init__(
        self, actx: ArrayContext, f: Callable[P, R], static_argnames: str | Iterable[str] = ()
    ) -> None:
        if not callable(f):
            raise TypeError(f"compile() takes a function, not a {type(f).__name__}")
        functools.update_wrapper(self, f, updated=())
        self.actx, self.f = actx, f
        self.static_argnames = frozenset(
            [static_argnames] if isinstance(static_argnames, str) else static_argnames
        )
        try:
            self._parameters = list(inspect.signature(f).parameters.values())
        except ValueError:  # Some builtins have no signature.
            self._parameters = [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)]
        names = [p.name for p in self._parameters]
        unknown = self.static_argnames.difference(names)
        if unknown and not any(p.kind is p.VAR_KEYWORD for p in self._parameters):
            raise ValueError(
                f"static_argnames has {sorted(unknown)}, but the parameters of {self.name}() are "
                f"{names}"
            )

    @property
    def name(self) -> str:
        """What messages call the function."""
        function = self.f.func if isinstance(self.f, functools.partial) else self.f
        return str(getattr(function, "__name__", type(function).__name__))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.f(*args, **kwargs)

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> ProgramPlan:
        """What a call with these arguments would run. An eager context has no program to show."""
        return ProgramPlan(
            f"{self.actx.device_name}, which runs {self.name}() one operation at a time"
        )
