"""The array of the lazy contexts."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn, Self

from arrayctx.core.dtypes import INT64, HostArray, is_scalar, is_weak
from arrayctx.core.errors import DonatedArrayError, TracedValueError
from arrayctx.core.spec import ArraySpec, HasSpec
from arrayctx.core.tags import Tags
from arrayctx.graph import Graph, Input, Node, build
from arrayctx.graph.node import require_active
from arrayctx.namespace.call import AnyRoutine
from arrayctx.namespace.methods import ArrayMethods
from arrayctx.namespace.names import Namespace
from arrayctx.namespace.pointwise import as_weak

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

#: In place of the buffer of an array that has not been evaluated.
DEFERRED = object()

_COMPARES_OR_MASKS = ("equal", "not_equal", "less", "greater", "bitwise")


_probe = [object()]
_REFERENCES_WHEN_ALONE = sys.getrefcount(_probe[0])


class _Donated(NamedTuple):
    """In place of the buffer of an array that was given to a function."""

    function: str


class LazyArray(HasSpec, ArrayMethods):
    """An immutable array: a node of a graph until it is evaluated, and a buffer after."""

    __slots__ = ("__weakref__", "_buffer", "_context", "_node", "spec")
    __array_priority__ = 100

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
            node = self._node = self._context._pipeline.data_node(self._value(), self.spec)
        require_active(node.trace)
        return node

    def _value(self) -> object:
        """The buffer of an array that has been evaluated."""
        if isinstance(self._buffer, _Donated):
            raise DonatedArrayError(
                f"this {self.spec} array was donated to {self._buffer.function}(), and its memory "
                "is gone. Use that call's result, or leave the parameter out of donate_argnames."
            )
        return self._buffer

    def _donate(self, function: str) -> object:
        """Give up the buffer. If anything else refers to it, give a copy."""
        holder = [self._value()]
        self._buffer, self._node = _Donated(function), None
        alone = sys.getrefcount(holder[0]) == _REFERENCES_WHEN_ALONE
        return (
            holder[0] if alone else self._context._pipeline.target.duplicate(holder[0], self.spec)
        )

    def _evaluated(self, buffer: object) -> None:
        """Keep the value, and let go of how it came about."""
        self._buffer = buffer
        self._node = None

    def _with_spec(self, spec: ArraySpec) -> LazyArray:
        if self._buffer is DEFERRED:
            return LazyArray(self._context, spec, self.node.with_spec(spec))
        return LazyArray(self._context, spec, None, self._value())

    def _with_new_tags(self, tags: Tags) -> LazyArray:
        return self._with_spec(self.spec._replace(tags=tags))

    def _namespace(self) -> Namespace:
        return self._context.np

    def _to_host(self, purpose: str) -> HostArray:
        self._require_value(purpose)
        return self._context._to_numpy([self])[0]

    def _require_value(self, purpose: str) -> None:
        """Refuse to do *purpose* to an array that depends on a compiled function's arguments."""
        node = self.node
        if node.trace is None:
            return
        inputs = list(
            dict.fromkeys(each.op for each in Graph.of(node).nodes if isinstance(each.op, Input))
        )
        names = ", ".join(each.name for each in inputs[:6]) + ", ..." * (len(inputs) > 6)
        remedy = (
            "Use actx.np.where(condition, a, b), or decide" if purpose == "branch on" else "Do that"
        )
        static = ""
        if inputs and all(each.by_value for each in inputs):
            static = (
                f" Or pass static_argnames=[{inputs[0].name!r}] to compile()."
                if inputs[0].name.isidentifier()
                else f" Or make {inputs[0].name} static: as a parameter of its own that is in "
                'static_argnames, or as a dataclass field with metadata={"static": True}.'
            )
        raise TracedValueError(
            f"cannot {purpose} this {self.dtype} array of shape {self.shape} while compiling "
            f"{node.trace.name}(): it has no value yet, since it depends on {names}. "
            f"{remedy} outside the compiled function.{static}"
        )

    def _operate(self, routine: AnyRoutine, *operands: object) -> Self:
        """Among stand-ins for Python numbers, operators work as Python's do."""
        if not (self.spec.weak and all(map(_is_python_number, operands))):
            return self._call(routine, *operands)
        if not routine.name.startswith(_COMPARES_OR_MASKS):
            operands = tuple(_as_python_int(each) for each in operands)
        if routine.name == "power_operator" and type(operands[1]) is int and operands[1] < 0:
            operands = (operands[0], float(operands[1]))
        node = as_weak(self._call(routine, *operands).node)
        return type(self)(self._context, node.spec, node)

    def _replace_by(self, result: ArrayMethods) -> Self:
        if self.spec.weak and isinstance(result, type(self)):
            return result
        return super()._replace_by(result)

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise TypeError(
            f"the arrays of a {type(self._context).__name__} are immutable. Instead of "
            "x[index] = value, write x = actx.np.at(x)[index].set(value)."
        )

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a lazy array cannot be pickled. Pickle actx.freeze(x) or actx.to_numpy(x)."
        )

    def __str__(self) -> str:
        """The entries, if there can be any. Unlike ``repr``, this evaluates the array."""
        return repr(self) if self._state() in ("traced", "donated") else str(self._to_host("print"))

    def __repr__(self) -> str:
        return f"<LazyArray {self.spec}, {self._state()}>"

    def _state(self) -> Literal["donated", "traced", "deferred", "evaluated"]:
        if isinstance(self._buffer, _Donated):
            return "donated"
        if self._node is not None and self._node.trace is not None:
            return "traced"
        return "deferred" if self._buffer is DEFERRED else "evaluated"


def _is_python_number(value: object) -> bool:
    return value.spec.weak if isinstance(value, LazyArray) else is_scalar(value) and is_weak(value)


def _as_python_int(value: object) -> object:
    """In Python's arithmetic, a bool is an int."""
    if isinstance(value, LazyArray) and value.dtype.kind == "b":
        node = as_weak(build.cast(value.node, INT64))
        return LazyArray(value._context, node.spec, node)
    return int(value) if isinstance(value, bool) else value
