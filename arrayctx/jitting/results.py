"""Writes the part of a script that builds a call's result from the program's outputs.

The same goes for any value that the function stores outside. An object that came from outside is
the script's variable for it, and any other is made anew in each call.
"""

from __future__ import annotations

import collections

import numpy as np

from arrayctx.core.errors import TracedValueError
from arrayctx.graph import Node, build
from arrayctx.jitting.instances import Instance, assignments, state_of
from arrayctx.jitting.launcher import memory_order, view_of
from arrayctx.jitting.session import Session
from arrayctx.jitting.tape import GuardedNumber
from arrayctx.jitting.type_proxies import Unusable, type_of
from arrayctx.lazy.array import LazyArray, Unsized
from arrayctx.lazy.mutable.handles import base_of, is_scalar_array, path_of
from arrayctx.lazy.numbers import GraphNumber, KnownNumber
from arrayctx.util.caching import is_constant
from arrayctx.util.libraries import is_plain_class


class ResultWriter:
    """Gives the script's expressions for values of the trace, and collects the outputs for them."""

    def __init__(self, session: Session) -> None:
        self._session, self._script = session, session.script
        self._known = {key: variable for key, (variable, _) in session.originals.items()}
        self._arrays: list[LazyArray] = []
        #: Keeps the ids in ``_known`` from being used again.
        self._alive: list[object] = []
        self.outputs: list[Node] = []
        #: The lines that make arrays of the outputs.
        self.unpacking: list[str] = []

    def express(self, value: object) -> str:
        """The script's expression for *value*. This adds any lines that it needs."""
        if id(value) not in self._known:
            self._alive.append(value)
            self._known[id(value)] = self._make(value)
        return self._known[id(value)]

    def unpack_arrays(self) -> None:
        """Write the lines that make the arrays, once all values have been expressed.

        A view stays a view if its base is from outside, or if another result has the same base.
        """
        users = collections.Counter(id(base_of(each)) for each in self._arrays)
        bases = {id(x.proxy): x.source.variable for x in self._session.arrays}
        for array in self._arrays:
            base, path = base_of(array), path_of(array)
            if id(base) not in bases and users[id(base)] > 1:
                bases[id(base)] = self._script.let(self._laid_out(base), self.unpacking)
            if id(base) not in bases:
                made = self._laid_out(array)
                if is_scalar_array(array):
                    made += ".item()" if isinstance(array, GraphNumber) else "[()]"
            elif array is base:
                made = bases[id(base)]
            else:
                shifts = map(self._output, path.shifts)
                operands = [bases[id(base)], self._script.constant(path), *shifts]
                made = f"{self._script.constant(view_of)}({', '.join(operands)})"
            self.unpacking.append(f"{self._known[id(array)]} = {made}")

    def _output(self, node: Node) -> str:
        self.outputs.append(node)
        return f"outputs[{len(self.outputs) - 1}]"

    def _laid_out(self, array: LazyArray) -> str:
        """An expression for *array* as an output, with its axes in memory in NumPy's order."""
        order = memory_order(path_of(array).strides, array.shape)
        back = tuple(order.index(k) for k in range(array.ndim))
        if back == tuple(range(array.ndim)):
            return self._output(array.node)
        return f"{self._output(build.transpose(array.node, order))}.transpose{back}"

    def _make(self, value: object) -> str:
        script, kind = self._script, type(value)
        if isinstance(value, GuardedNumber):
            return self._session.tape.variable(value._position)
        if isinstance(value, KnownNumber):
            return script.constant(value._number)
        if isinstance(value, LazyArray):
            self._arrays.append(value)
            return script.variable()
        if isinstance(value, Unsized | Unusable):
            value._refuse()
        if isinstance(value, tuple):
            elements = "".join(f"{self.express(each)}, " for each in value)
            made = f"({elements})"
            if kind is not tuple:
                made = f"tuple.__new__({script.constant(kind)}, {made})"
            return script.let(made, script.results)
        if isinstance(value, slice):
            bounds = ", ".join(map(self.express, (value.start, value.stop, value.step)))
            return script.let(f"slice({bounds})", script.results)
        if is_constant(value):
            return script.constant(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return script.let(f"{script.constant(value)}.copy()", script.results)
        return self._make_holder(value)

    def _make_holder(self, value: object) -> str:
        """Make a collection or an object. It comes before its elements, which may refer to it."""
        script, kind = self._script, type_of(value)
        is_object = isinstance(value, Instance) or is_plain_class(kind)
        if not (is_object or kind in (list, set, dict, collections.OrderedDict)):
            raise TracedValueError(
                f"a jit function cannot return or store the {kind.__name__} that it has made. Use "
                "arrays, numbers, tuples, lists, dicts, or instances of your own classes."
            )
        new = script.constant(kind)
        name = self._known[id(value)] = script.let(f"{new}.__new__({new})", script.results)
        if isinstance(value, dict):
            lines = [f"{name}[{self.express(k)}] = {self.express(x)}" for k, x in value.items()]
        elif isinstance(value, list | set):
            add = "append" if kind is list else "add"
            lines = [f"{name}.{add}({self.express(each)})" for each in value]
        else:
            lines = assignments(self._session, name, kind, state_of(value), self.express)
        script.results += lines
        return name
