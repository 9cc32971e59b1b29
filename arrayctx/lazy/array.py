"""The array of the lazy contexts.

It is *deferred* while it has only a node, and *evaluated* once it has a buffer. It is *traced* if
its node depends on the arguments of a function that is being traced, and then it has no value.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn, Self, cast
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import HostArray
from arrayctx.core.errors import DonatedArrayError
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec, HasSpec
from arrayctx.core.tagsets import Tags
from arrayctx.driver.faults import Verdict, split, subject_to
from arrayctx.driver.host_evaluation import OnHost
from arrayctx.graph import Node, Reshape, View, scopes
from arrayctx.graph.node import require_active
from arrayctx.graph.provenance import attributed_to, caller
from arrayctx.lazy.lost_updates import note_update
from arrayctx.lazy.missing_values import WITHOUT_DERIVATIVE, missing_value_error, remembered
from arrayctx.lazy.subscripts import plain_view
from arrayctx.namespace.call import AnyRoutine
from arrayctx.namespace.methods import ArrayMethods, immutable_error
from arrayctx.namespace.names import Namespace

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext
    from arrayctx.lazy.mutable.handles import Cell, Flags
    from arrayctx.lazy.mutable.semantics import Semantics

#: In place of the buffer of an array that has not been evaluated.
DEFERRED = object()

#: The commonest operators try the context's shortcut before anything else.
_ADD, _MULTIPLY = Namespace.add.routine, Namespace.multiply.routine

_probe = [object()]
_REFERENCES_WHEN_ALONE = sys.getrefcount(_probe[0])


def _references_in_update() -> int:
    """The reference count, during ``x += 1``, of an array that only ``x`` holds.

    It depends on the version of Python, so it is measured.
    """
    counts = []

    class Probe(ArrayMethods):
        def _call(self, routine: AnyRoutine, /, *args: object, **kwargs: object) -> Self:
            return type(self)()

        def _replace_by(self, result: ArrayMethods) -> Self:
            counts.append(sys.getrefcount(self))
            return self

    x = Probe()
    x += 1
    return counts[0]


_REFERENCES_IN_UPDATE = _references_in_update()


class _Donated(NamedTuple):
    """In place of the buffer of an array that was given to a function."""

    function: str


class Unsized(ArrayMethods):
    """An array whose shape a trace cannot know: see :mod:`arrayctx.lazy.selections`."""

    __slots__ = ()

    def _refuse(self) -> NoReturn:
        """Raise the error for a use that needs the shape."""
        raise NotImplementedError


class LazyArray(HasSpec, ArrayMethods):
    """A node of a graph until it is evaluated, and a buffer after. By default it is immutable."""

    __slots__ = ("__weakref__", "_base", "_buffer", "_cell", "_context", "_node", "spec")
    __array_priority__ = 100

    #: Set only on what would be a view in NumPy: the array whose memory it would share.
    _base: ref[LazyArray]
    #: Set only on a mutable context.
    _cell: Cell

    def __init__(
        self,
        context: LazyArrayContext,
        spec: ArraySpec,
        node: Node | None,
        buffer: object = DEFERRED,
    ) -> None:
        self._context, self.spec, self._node, self._buffer = context, spec, node, buffer

    @property
    def node(self) -> Node:
        """The graph node that stands for this array."""
        node = self._node
        if node is None:
            node = self._node = self._context._pipeline.data_node(self._held(), self.spec)
            self._context._history.add(self, node)
        require_active(node.trace)
        if (scope := scopes.current.scope) is not None:
            scope.note_used(node)
        return node

    def _value(self) -> object:
        """The buffer of an evaluated array, on the device."""
        if isinstance(self._buffer, _Donated):
            raise DonatedArrayError(
                f"this {self.spec} array was donated to {self._buffer.function}(), and its memory "
                "is gone. Use that call's result, or leave the parameter out of donate_argnames."
            )
        if isinstance(held := self._buffer, OnHost):
            self._buffer = held.buffer(self._context._pipeline.target)
        return self._buffer

    def _held(self) -> object:
        """Like :meth:`_value`, but elements on the host stay there if the context allows that."""
        stays = isinstance(self._buffer, OnHost) and self._context._compiler.keeps_on_host
        return self._buffer if stays else self._value()

    def _donate(self, function: str) -> object:
        """Give the buffer up to *function*. If anything else refers to it, return a copy."""
        holder = list(split(self._value()))
        self._buffer, self._node = _Donated(function), None
        alone = sys.getrefcount(holder[0]) == _REFERENCES_WHEN_ALONE
        alone = alone and self._context._pipeline.target.can_overwrite(holder[0])
        buffer = subject_to(holder[0], cast(Verdict | None, holder[1]))
        return buffer if alone else self._context._pipeline.duplicate(buffer, self.spec)

    def _evaluated(self, buffer: object) -> None:
        """Keep the value, and drop the graph that computed it."""
        self._buffer = buffer
        self._node = None

    def _with_spec(self, spec: ArraySpec) -> LazyArray:
        if self._buffer is DEFERRED:
            return self._context._deferred(self.node.with_spec(spec))
        return LazyArray(self._context, spec, None, self._held())

    def _note_view(self, result: LazyArray) -> None:
        """Remember this array as the base of *result*, if NumPy would make that a view."""
        node = result._node
        if node is self._node or (
            node is not None and node.ndim and isinstance(node.op, View | Reshape)
        ):
            result._base = getattr(self, "_base", None) or ref(self)

    def _replace_by(self, result: ArrayMethods) -> Self:
        """Finish an augmented assignment whose new value is *result*."""
        if (semantics := self._context._semantics) is not None:
            return cast(Self, semantics.update(self, cast(LazyArray, result)))
        has_aliases = sys.getrefcount(self) > _REFERENCES_IN_UPDATE
        base = getattr(self, "_base", lambda: None)()
        old, new = self._node, super()._replace_by(result)
        if type(self) is LazyArray:  # Numbers are immutable in NumPy too.
            # Frame 1 is the operator's, and frame 2 has the statement.
            note_update(old, new.node, has_aliases or base is not None, sys._getframe(2))
        return new

    def _with_new_tags(self, tags: Tags) -> LazyArray:
        return cast(LazyArray, self._context._retag(self, lambda spec: spec._replace(tags=tags)))

    def _namespace(self) -> Namespace:
        return self._context.np

    def _call(self, routine: AnyRoutine, /, *args: object, **kwargs: object) -> Self:
        if not kwargs and (result := self._context._shortcut(routine, args)) is not None:
            return cast(Self, result)
        return super()._call(routine, *args, **kwargs)

    def _to_host(self, purpose: str) -> HostArray:
        return self._context._elements_of(self._untraced(purpose))

    def _untraced(self, purpose: str) -> LazyArray:
        """This array, or an equal one outside any trace. Python needs the value for *purpose*."""
        if self._node is None or self.node.trace is None:
            return self
        from arrayctx.lazy.concrete import concrete  # Few programs get here.

        if (known := concrete(self.node, purpose not in WITHOUT_DERIVATIVE)) is None:
            self._require_value(purpose)
        assert known is not None
        return LazyArray(self._context, self.spec, known)

    def _require_value(self, purpose: str) -> None:
        """Raise if this array is traced. *purpose* completes "cannot ... this array"."""
        node = self.node
        if node.trace is None:
            return
        self._context._missing_value(self, purpose)
        raise remembered(missing_value_error(node, purpose))

    @property
    def _is_on_host(self) -> bool:
        return self._context._is_on_host

    def _exported(self, purpose: str, writeable: bool = False) -> HostArray:
        if self._state() == "traced":
            return self._to_host(purpose)
        return self._context._lent(self, writeable)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if self._context._lends_to_numpy:
            return np.asarray(self._to_host("make a NumPy array of"), dtype)
        if not self._is_on_host:  # The base class would advise to_numpy, which fails in a trace.
            self._untraced("make a NumPy array of")
        return super().__array__(dtype, copy)

    def __getitem__(self, index: object) -> Self:
        semantics = self._context._semantics
        found = self._part(index) if semantics is None else semantics.read_quickly(self, index)
        return super().__getitem__(index) if found is None else cast(Self, found)

    def _part(self, index: object) -> LazyArray | None:
        """``self[index]`` by the fast path for integers and slices. None if that does not apply."""
        found = plain_view(self.spec.shape, index) if type(self) is LazyArray else None
        if found is None or found[0] == self.spec.shape or (found[0] and self.spec.axis_tags):
            return None
        with attributed_to(caller()):
            node = Node(found[1], [self.node], ArraySpec(found[0], self.spec.dtype))
        self._note_view(part := self._context._deferred(node))
        return part

    def __setitem__(self, index: object, value: object) -> None:
        if (semantics := self._context._semantics) is None:
            raise immutable_error("x[index] = value", "write x = actx.np.at(x)[index].set(value)")
        semantics.assign(self, index, value)

    def __add__(self, other: object) -> Self:
        result = self._context._shortcut(_ADD, (self, other))
        return super().__add__(other) if result is None else cast(Self, result)

    def __mul__(self, other: object) -> Self:
        if (result := self._context._shortcut(_MULTIPLY, (self, other))) is not None:
            return cast(Self, result)
        return NotImplemented if self._repeats(other) else super().__mul__(other)

    def __rmul__(self, other: object) -> Self:
        if (result := self._context._shortcut(_MULTIPLY, (other, self))) is not None:
            return cast(Self, result)
        return NotImplemented if self._repeats(other) else super().__rmul__(other)

    def _repeats(self, other: object) -> bool:
        """Whether this is an integer by which Python repeats *other*, as in ``[0] * n``."""
        return isinstance(other, list | tuple) and self.dtype.kind in "iu" and self._is_scalar()

    def _is_scalar(self) -> bool:
        """Whether this stands for a number, and not for a 0-d array."""
        return (semantics := self._context._semantics) is not None and semantics.is_scalar(self)

    @property
    def _is_mutable(self) -> bool:
        return self._context._semantics is not None

    def _memory(self) -> tuple[object, HostArray]:
        return self._semantics_for("memory").place(self)

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @shape.setter
    def shape(self, shape: object) -> None:
        raise AttributeError("a lazy array keeps its shape. Write x = x.reshape(shape).")

    @property
    def base(self) -> LazyArray | None:
        """The mutable array of which this is a view, if any."""
        return self._semantics_for("base").base(self)

    @property
    def flags(self) -> Flags:
        """Whether a mutable array is ``writeable``, ``c_contiguous`` and so on."""
        return self._semantics_for("flags").flags(self)

    def _semantics_for(self, attribute: str) -> Semantics:
        if (semantics := self._context._semantics) is None:
            raise AttributeError(f"a lazy array has {attribute} only with mutable=True")
        return semantics

    def __copy__(self) -> Self:
        return (
            self if self._context._semantics is None else cast(Self, self._namespace().copy(self))
        )

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a lazy array cannot be pickled. Pickle actx.freeze(x) or actx.to_numpy(x)."
        )

    def __str__(self) -> str:
        """The elements, unless it is traced or donated. Unlike ``repr``, this evaluates it."""
        if self._state() == "traced":
            self._context._missing_value(self, "format")
        return repr(self) if self._state() in ("traced", "donated") else str(self._to_host("print"))

    def __repr__(self) -> str:
        head = f"<LazyArray {self.spec}, {self._state()}"
        if (elements := self._peek()) is None:
            return f"{head}>"
        text = np.array2string(elements)
        return f"{head}:\n{text}>" if "\n" in text else f"{head}: {text}>"

    def _peek(self) -> HostArray | None:
        """The elements, if reading them takes no evaluation, no check and no transfer."""
        buffer, verdict = split(self._buffer)
        if self._state() != "evaluated" or verdict is not None:
            return None
        return self._context._peek(buffer, self.spec)

    def _state(self) -> Literal["donated", "traced", "deferred", "evaluated"]:
        if isinstance(self._buffer, _Donated):
            return "donated"
        if self._node is not None and self._node.trace is not None:
            return "traced"
        return "deferred" if self._buffer is DEFERRED else "evaluated"
