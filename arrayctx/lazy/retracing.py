"""``check_traces``: compares a new trace with the one that a cached program came from."""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Iterator

import numpy as np

from arrayctx.containers.trees import structure_key
from arrayctx.core.errors import StaleTraceError
from arrayctx.graph import Constant, Data, Input, Node
from arrayctx.graph.crossing import Communication
from arrayctx.graph.primitives import IN_TRANSIT, Call, ControlFlow
from arrayctx.graph.printing import operation_name, parameters
from arrayctx.graph.provenance import Origin
from arrayctx.lazy.numbers import Entry, Step
from arrayctx.lazy.recording import Recording
from arrayctx.util.caching import exact_key, is_constant

#: How many differences a message lists.
MAX_DIFFERENCES = 5


def require_same_trace(name: str, old: Recording, new: Recording) -> None:
    """Raise :class:`StaleTraceError` with the first differences, if *new* is not like *old*."""
    differences = itertools.chain(
        _steps_differences(old, new), _result_differences(old, new), _graph_differences(old, new)
    )
    if found := dict.fromkeys(itertools.islice(differences, MAX_DIFFERENCES)):
        raise StaleTraceError(
            f"{name}() now does something other than when it was compiled, though its arguments "
            "are of the same kind:\n"
            + "".join(f"  {difference}\n" for difference in found)
            + "A program keeps the values that its function captured or drew when it was traced. "
            "Pass whatever changes as an argument."
        )


def _steps_differences(old: Recording, new: Recording) -> Iterator[str]:
    before, after = old.prologue.arithmetic.steps, new.prologue.arithmetic.steps
    for a, b in itertools.zip_longest(before, after):
        if a is None or b is None or a.operation != b.operation:
            yield f"the arithmetic on its numbers has changed{_at((b or a).origin)}"
            return
        yield from _operand_differences(a, b)


def _operand_differences(old: Step, new: Step) -> Iterator[str]:
    for a, b in zip(old.operands, new.operands, strict=False):
        if type(a) is Entry or type(b) is Entry:
            if exact_key(a) != exact_key(b):
                yield f"an operand is another number{_at(new.origin)}"
        elif _summary(a) != _summary(b):
            yield f"the number {a!r} is now {b!r}{_at(new.origin)}"


def _result_differences(old: Recording, new: Recording) -> Iterator[str]:
    before, after = (
        (structure_key(x.structure, _summary), x.numbers, x.plain.keys())
        for x in (old.form, new.form)
    )
    if before != after:
        yield "the result has another structure, or other static fields"
        return
    for a, b in zip(old.form.plain.values(), new.form.plain.values(), strict=True):
        if _summary(a) != _summary(b):
            yield f"{reprlib.repr(a)} in the result is now {reprlib.repr(b)}"


def _summary(value: object) -> object:
    """Each trace may make its own objects, so those compare by type alone."""
    return exact_key(value) if is_constant(value) else type(value)


def _graph_differences(old: Recording, new: Recording) -> Iterator[str]:
    if list(old.graph) != list(new.graph):
        yield f"the outputs {list(old.graph)} are now {list(new.graph)}"
        return
    pending = [(a, b, b.origin) for a, b in zip(_roots(old), _roots(new), strict=False)]
    seen: set[tuple[Node, Node]] = set()
    while pending:
        a, b, user = pending.pop()
        if a is b or (a, b) in seen:
            continue
        seen.add((a, b))
        # A leaf may be shared by many lines, so the line that uses it says more.
        origin = (b.origin or user) if b.inputs else user
        if difference := _node_difference(a, b):
            yield difference + _at(origin)
        else:
            pending += [(x, y, origin) for x, y in zip(_below(a), _below(b), strict=True)]


def _roots(recording: Recording) -> list[Node]:
    actions = [each.action for each in recording.crossings]
    bodies = [body for op in actions if isinstance(op, ControlFlow) for body in op.bodies]
    return [x for graph in (recording.graph, *bodies) for x in graph.outputs]


def _below(node: Node) -> list[Node]:
    return [*node.inputs, *(x for body in node.op.bodies for x in body.outputs)]


def _node_difference(a: Node, b: Node) -> str | None:
    match a.op, b.op:
        case Constant(), Constant() if a.op != b.op:
            return f"the number {a.op.value} is now {b.op.value}"
        case Input(), Input():
            same = a.op.name == b.op.name
        case Data(), Data() if a.spec == b.spec:
            return None if _same_elements(a.op, b.op) else f"a {a.spec} array has other elements"
        case ControlFlow(), ControlFlow():
            same = type(a.op) is type(b.op) and parameters(a) == parameters(b)
        case Call(old), Call(new) if old.has_effects:  # Each trace may make its own function.
            same = (old.name, old.results) == (new.name, new.results)
        case Communication(before), Communication(after):
            same = before.name == after.name
        case _:
            same = a.op == b.op
    if same and a.spec == b.spec and len(_below(a)) == len(_below(b)):
        return None
    return f"{_describe(a)} is now {_describe(b)}"


def _same_elements(a: Data, b: Data) -> bool:
    if a.buffer is IN_TRANSIT or b.buffer is IN_TRANSIT:
        return a.key == b.key
    return np.asarray(a.read()).tobytes() == np.asarray(b.read()).tobytes()


def _describe(node: Node) -> str:
    if isinstance(node.op, Input):
        return node.op.name
    return f"{operation_name(node)}({', '.join(parameters(node))}) of type {node.spec}"


def _at(origin: Origin | None) -> str:
    return "" if origin is None else f", at {origin}{f': {origin.text}' * bool(origin.text)}"
