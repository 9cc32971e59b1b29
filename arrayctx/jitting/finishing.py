"""Compiles a finished trace, and completes its script with the launch and the results."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import cast

import numpy as np

from arrayctx.core.errors import TracedValueError
from arrayctx.driver.pipeline import Program
from arrayctx.graph import Graph, Input, Node, build
from arrayctx.jitting.buffers import Launcher, any_overlap, memory_order, overlaps_itself, view_of
from arrayctx.jitting.instances import Instance, assignments, state_of
from arrayctx.jitting.libraries import is_plain_class
from arrayctx.jitting.places import Restart
from arrayctx.jitting.script import Runner
from arrayctx.jitting.session import GivenArray, Session
from arrayctx.jitting.stand_ins import Unusable, type_of
from arrayctx.jitting.tape import GuardedNumber
from arrayctx.lazy import tracing
from arrayctx.lazy.array import LazyArray, Unsized
from arrayctx.lazy.mutable.handles import base_of, cell_of, is_scalar_array, path_of
from arrayctx.lazy.numbers import GraphNumber, KnownNumber
from arrayctx.targets.base import BuildOptions
from arrayctx.targets.native.memory import Memory
from arrayctx.util.caching import is_constant


class _Results:
    """Writes the lines that make each value which outlives the call."""

    def __init__(self, session: Session) -> None:
        self._session, self._script = session, session.script
        self._known = {key: variable for key, (variable, _) in session.originals.items()}
        self._arrays: list[LazyArray] = []
        self._alive: list[object] = []
        self.outputs: list[Node] = []
        #: The lines that make arrays of the outputs.
        self.unpacking: list[str] = []

    def express(self, value: object) -> str:
        if id(value) not in self._known:
            self._alive.append(value)
            self._known[id(value)] = self._make(value)
        return self._known[id(value)]

    def unpack_arrays(self) -> None:
        """A view stays one if its base is from outside, or if another result has that too."""
        users = collections.Counter(id(base_of(each)) for each in self._arrays)
        bases = {id(x.twin): x.place.variable for x in self._session.arrays}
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
        """With its axes in memory as NumPy would have them."""
        order = memory_order(path_of(array).strides, array.shape)
        back = tuple(order.index(k) for k in range(array.ndim))
        if back == tuple(range(array.ndim)):
            return self._output(array.node)
        return f"{self._output(build.transpose(array.node, order))}.transpose{back}"

    def _make(self, value: object) -> str:
        script, kind = self._script, type(value)
        if isinstance(value, GuardedNumber):
            return self._session.tape.variable(value._place)
        if isinstance(value, KnownNumber):
            return script.constant(value._number)
        if isinstance(value, LazyArray):
            self._arrays.append(value)
            return script.variable()
        if isinstance(value, Unsized | Unusable):
            value._refuse()
        if isinstance(value, tuple):
            entries = "".join(f"{self.express(each)}, " for each in value)
            made = f"({entries})"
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
        """It is made before its entries, which may refer to it."""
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


def finish(session: Session, f: object, result: object, token: Node | None) -> Runner:
    """The script of a function *f* that has returned *result*, and has *token* as its effects."""
    script, lessons, results = session.script, session.lessons, _Results(session)
    returned = results.express(result)
    stores = session.stores(results.express)
    if counters := session.steady & session.overwritten:
        lessons.varying |= counters
        raise Restart
    script.results += [*stores, f"return {returned}"]
    results.unpack_arrays()

    written = [each for each in session.arrays if cell_of(each.twin).version]
    for each in written:
        if each.node is None:
            lessons.static.discard(name := each.place.name)
            raise lessons.needs.pop(name, TracedValueError(f"{name} is static, but is written to"))
    nodes = [*(build.transpose(x.twin.node, x.order) for x in written), *results.outputs]
    outputs = {f"result #{k}": node for k, node in enumerate(nodes)}
    graph, fed, arithmetic = session.tape.finish(
        Graph(outputs | ({} if token is None else {tracing.EFFECTS: token}))
    )
    session.tape.write_checks()
    used = {node.op for node in graph.nodes if isinstance(node.op, Input)}
    others = [x for x in session.arrays if not cell_of(x.twin).version]
    read = [x for x in others if x.node is not None and x.node.op in used]
    for variables in session.distinct.values():
        script.require_distinct(variables)
    if written:
        _require_separate(session, written, [*read, *(x for x in others if x.node is None)])

    if graph.outputs:
        given = [*written, *read]
        inputs = [*(cast(Input, cast(Node, x.node).op) for x in given), *fed]
        program = _compiled(session, f, graph, inputs, len(written))
        launcher = Launcher(program, len(written), [node.spec for node in nodes])
        numbers = list(map(session.tape.variable, arithmetic.fed))
        _write_launch(session, launcher, given, len(written), numbers)
    script.launch += results.unpacking
    return script.finished()


def _require_separate(
    session: Session, written: Sequence[GivenArray], read: Sequence[GivenArray]
) -> None:
    """Leave a call to NumPy if a write would fail, or would show in another array."""
    script, names = session.script, [x.place.variable for x in (*written, *read)]
    reasons = [f"not {name}.flags.writeable" for name in names[: len(written)]]
    if any(overlaps_itself(each.real) for each in written):
        reasons.append("True")
    if len(names) > 1:
        has_views = " or ".join(f"{name}.base is not None" for name in names)
        test = f"{script.constant(any_overlap)}({len(written)}, {', '.join(names)})"
        reasons.append(f"({has_views}) and {test}")
    script.launch.append(f"if {' or '.join(reasons)}: return PLAIN")


def _compiled(
    session: Session, f: object, graph: Graph, inputs: list[Input], donated: int
) -> Program[Memory]:
    actx, options = session.actx, BuildOptions(donated=tuple(range(donated)))
    program = actx._compiler.program(f, session.trace.name, graph, inputs, actx._transform, options)
    return cast("Program[Memory]", program)


def _write_launch(
    session: Session,
    launcher: Launcher,
    given: Sequence[GivenArray],
    written: int,
    numbers: Sequence[str],
) -> None:
    """Kernels take contiguous and aligned memory. Any other array is copied, and copied back."""
    script, operands, copies_back = session.script, [], []
    for position, (place, real, twin, _, order) in enumerate(given):
        name = place.variable
        if order != tuple(range(real.ndim)):
            name = script.let(f"{name}.transpose{order}", script.launch)
        flags = real.transpose(order).flags
        if flags.c_contiguous and flags.aligned and real.dtype.isnative:
            operands.append(name)
            continue
        operands.append(
            script.let(f"{name}.astype({script.constant(twin.dtype)}, 'C')", script.launch)
        )
        if position < written:
            copies_back.append(f"{name}[...] = {operands[-1]}")
    call = f"{script.constant(launcher.__call__)}({', '.join([*operands, *numbers])})"
    script.launch += [f"outputs = {call}", *copies_back]
