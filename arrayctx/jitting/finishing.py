"""Compiles a finished trace, and completes its script with the launch and the results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from arrayctx.core.errors import TracedValueError
from arrayctx.driver.pipeline import Program
from arrayctx.graph import Graph, Input, Node, build
from arrayctx.jitting.launcher import Launcher, any_overlap, overlaps_itself
from arrayctx.jitting.results import ResultWriter
from arrayctx.jitting.script import Runner
from arrayctx.jitting.session import GivenArray, Session
from arrayctx.jitting.sources import Restart
from arrayctx.lazy.mutable.handles import cell_of
from arrayctx.lazy.recording import EFFECTS
from arrayctx.targets.base import BuildOptions
from arrayctx.targets.native.memory import Memory


def finish(session: Session, f: object, result: object, token: Node | None) -> Runner:
    """Compile the trace of *f*, and return its script.

    *result* is what *f* has returned, and *token* is the token after its last host call, if any.
    """
    script, hints, results = session.script, session.hints, ResultWriter(session)
    returned = results.express(result)
    stores = session.stores(results.express)
    # A static number that the function assigns to, such as a counter, would recompile each call.
    if counters := session.unchanged & session.overwritten:
        hints.varying |= counters
        raise Restart
    script.results += [*stores, f"return {returned}"]
    results.unpack_arrays()

    written = [each for each in session.arrays if cell_of(each.proxy).version]
    for each in written:
        if each.node is None:
            hints.static.discard(name := each.source.name)
            raise hints.write_errors.pop(
                name, TracedValueError(f"{name} is static, but is written to")
            )
    nodes = [*(build.transpose(x.proxy.node, x.order) for x in written), *results.outputs]
    outputs = {f"result #{k}": node for k, node in enumerate(nodes)}
    graph, number_inputs, arithmetic = session.tape.finish(
        Graph(outputs | ({} if token is None else {EFFECTS: token}))
    )
    session.tape.write_checks()
    used = {node.op for node in graph.nodes if isinstance(node.op, Input)}
    others = [x for x in session.arrays if not cell_of(x.proxy).version]
    read = [x for x in others if x.node is not None and x.node.op in used]
    for variables in session.distinct.values():
        script.require_distinct(variables)
    if written:
        _require_separate(session, written, [*read, *(x for x in others if x.node is None)])

    if graph.outputs:
        given = [*written, *read]
        inputs = [*(cast(Input, cast(Node, x.node).op) for x in given), *number_inputs]
        program = _compiled(session, f, graph, inputs, len(written))
        launcher = Launcher(program, len(written), [node.spec for node in nodes])
        numbers = list(map(session.tape.variable, arithmetic.program_inputs))
        _write_launch(session, launcher, given, len(written), numbers)
    script.launch += results.unpacking
    return script.finished()


def _require_separate(
    session: Session, written: Sequence[GivenArray], read: Sequence[GivenArray]
) -> None:
    """Have the plain function run if a write would fail, or would show in another array."""
    script, names = session.script, [x.source.variable for x in (*written, *read)]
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
    """Add the call of the program. The first *written* of the *given* arrays are written to.

    Kernels take contiguous and aligned memory, so any other array is copied, and copied back.
    """
    script, operands, copies_back = session.script, [], []
    for position, (source, real, proxy, _, order) in enumerate(given):
        name = source.variable
        if order != tuple(range(real.ndim)):
            name = script.let(f"{name}.transpose{order}", script.launch)
        flags = real.transpose(order).flags
        if flags.c_contiguous and flags.aligned and real.dtype.isnative:
            operands.append(name)
            continue
        operands.append(
            script.let(f"{name}.astype({script.constant(proxy.dtype)}, 'C')", script.launch)
        )
        if position < written:
            copies_back.append(f"{name}[...] = {operands[-1]}")
    call = f"{script.constant(launcher.__call__)}({', '.join([*operands, *numbers])})"
    script.launch += [f"outputs = {call}", *copies_back]
