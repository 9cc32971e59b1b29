"""Batching: turns a body for one member into nodes for a whole batch. It implements ``vmap``.

Where members disagree about a branch, each branch runs and the results are selected. Where they
disagree about a loop's end, it runs until the last is done::

    while p(u): u = f(u)
    # becomes
    while any(p(us)): us = where(p(us), f(us), us)

Members that would not have run some code raise no error in it, and have no effects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arrayctx.core.dtypes import INT64
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Call, Concatenate, Loop, Node, Result, Switch, build, scopes
from arrayctx.graph.bodies import Body, loop_parameters, parameter, parameters_for
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import compound, results_of
from arrayctx.graph.inference import make_node
from arrayctx.graph.primitives import CustomDerivative, StopGradient
from arrayctx.graph.provenance import attributed_to
from arrayctx.graph.tables import RuleTable
from arrayctx.library.function import LibraryFunction
from arrayctx.rewrite.folding import is_speculable
from arrayctx.transforms.basics import move_axis, strong, zeros
from arrayctx.transforms.batch_rules import BATCH, Batch, Value
from arrayctx.transforms.dependence import bits, result_sources

#: If a member has rows at least this long, loops vectorise along those, and the batch axis is
#: first.
LONG_ROW = 32

#: The results of a node for a batch, given which of them must be batched.
BATCH_COMPOUND: RuleTable[[Node, Sequence[Value], Sequence[bool], Batch], Sequence[Node]]
BATCH_COMPOUND = RuleTable("its batching")


def map_over(body: Body, arguments: Sequence[Value], size: int) -> list[Value]:
    """The outputs of *body* for a batch of *size*.

    In the batched arguments and results, the batch axis is first. In between it may be last.
    """
    rows = [node.shape[-1] for node in body.all_nodes if _computes_rows(node)]
    batch = Batch(size, max(rows, default=0) < min(size, LONG_ROW))
    given = [Value(batch.from_first(x.node), True) if x.is_batched else x for x in arguments]
    return [Value(batch.first(x), True) if x.is_batched else x for x in _run(body, given, batch)]


def _computes_rows(node: Node) -> bool:
    """Whether a loop could vectorise along the last axis of *node*.

    It could not if the node only stacks scalars, as for a small Jacobian.
    """
    is_assembled = isinstance(node.op, Concatenate) and len(node.inputs) == node.size
    return bool(node.ndim and node.inputs) and not is_assembled


def _run(body: Body, arguments: Sequence[Value], batch: Batch) -> list[Value]:
    """The outputs of *body* for these *arguments*, with the batch axis where *batch* has it."""
    values = {
        old: Value(strong(new.node), True)
        if new.is_batched
        else Value(new.node.with_spec(old.spec))
        for old, new in body.bind(arguments).items()
    }
    results: dict[Node, list[Value]] = {}
    for node in (each for each in body.nodes if each not in values):
        if isinstance(node.op, Result):
            values[node] = _tagged(results[node.inputs[0]][node.op.position], node, batch)
            continue
        inputs = [values[x] for x in node.inputs]
        batched = bits(k for k, x in enumerate(inputs) if x.is_batched)
        with attributed_to(node.origin):
            if not batched:
                same = node.with_inputs([x.node for x in inputs])
                values[node] = Value(same)
                if node.op.has_several_results:
                    results[node] = list(map(Value, results_of(same)))
            elif node.op.has_several_results:
                flags = [bool(mask & batched) for mask in result_sources(node, False)]
                made = BATCH_COMPOUND[node.op](node.op, node, inputs, flags, batch)
                results[node] = list(map(Value, made, flags))
            elif 0 in batch.shape(node.shape):
                values[node] = Value(build.full(batch.shape(node.shape), 0, node.dtype), True)
            else:
                values[node] = _tagged(
                    Value(BATCH[node.op](node.op, node, inputs, batch), True), node, batch
                )
    return [values[node] for node in body.outputs]


def _tagged(value: Value, old: Node, batch: Batch) -> Value:
    """*value* with the tags of the node for which it stands."""
    if not value.is_batched:
        return Value(value.node.with_spec(old.spec))
    spec = ArraySpec(value.node.shape, old.dtype, old.tags)
    axis_tags = batch.along(list(map(old.spec.tags_of_axis, range(old.ndim))), frozenset())
    return Value(value.node.with_spec(spec.with_axis_tags(axis_tags)), True)


def _as(value: Value, is_batched: bool, batch: Batch) -> Node:
    """The node of *value*, with a batch axis if *is_batched*."""
    return batch.full(value) if is_batched else value.node


def _any(mask: Node) -> Node:
    return build.reduce("maximum", mask, [0])


def _mask_inside(batch: Batch, operands: list[Node]) -> Batch:
    """The batch as a body sees it. A mask of active members is appended to *operands*."""
    if batch.active is None:
        return batch
    operands.append(batch.active)
    return replace(batch, active=parameter(len(operands) - 1, batch.active.spec))


def _kept_finite(values: Sequence[Value], batch: Batch) -> Sequence[Value]:
    """Under a derivative, give the inactive members the *values* of an active one.

    Their cotangents are zero, but their own values might make those NaN, as in ``0 / sqrt(-1)``.
    """
    if not (scopes.current.derivatives and batch.size):
        return values
    assert batch.active is not None
    last = build.reduce("maximum", build.where(batch.active, build.iota(batch.size), 0), [0])

    def replaced(x: Value, active: Node) -> Value:
        other = make_node(StopGradient(), [build.gather(batch.first(x), [last], in_bounds=True)])
        return Value(batch.select(active, x, Value(other)), True)

    return [replaced(x, batch.active) if x.is_batched else x for x in values]


@BATCH_COMPOUND.rule(Loop)
def _loop(
    op: Loop, node: Node, inputs: Sequence[Value], flags: Sequence[bool], batch: Batch
) -> Sequence[Node]:
    """If the members' counts or flags differ, those that have finished keep their carries."""
    count, at = inputs[0], op.carries
    is_batched = [False, *flags[:at], *(x.is_batched for x in inputs[1 + at :])]
    operands = [
        count.node,
        *(_as(x, flag, batch) for x, flag in zip(inputs[1:], is_batched[1:], strict=True)),
    ]
    for k in range(1 + at, op.first_captured):
        if is_batched[k] and not batch.is_last:
            operands[k] = move_axis(operands[k], 0, 1)
    diverges = op.flag is not None and flags[op.flag]
    counts = len(operands)  # The position of the members' own counts, if they are appended.
    if count.is_batched:
        own = count.node if batch.active is None else build.where(batch.active, count.node, 0)
        operands = [build.reduce("maximum", own, [0]), *operands[1:], own]
    inside = _mask_inside(batch, operands)
    parameters = loop_parameters(op, operands)

    masks = [pointwise("less", parameters[0], parameters[counts])] if count.is_batched else []
    masks += [parameters[1 + op.flag]] if op.flag is not None and diverges else []
    running = inside
    for mask in masks:
        running = replace(running, active=running.restricted(mask))
    given = list(map(Value, parameters, is_batched))
    values = _run(op.body, _kept_finite(given, running) if masks else given, running)
    outputs = [_as(x, flag, batch) for x, flag in zip(values, flags, strict=True)]
    for k in (k for k in range(at) if masks and flags[k]):
        assert running.active is not None
        outputs[k] = batch.select(running.active, Value(outputs[k], True), given[1 + k])

    if op.flag is not None and diverges:  # One more carry says whether any member goes on.
        going = inside.restricted(outputs[op.flag])
        first = batch.restricted(operands[1 + op.flag])
        if count.is_batched:
            going = pointwise(
                "logical_and",
                going,
                pointwise("less", pointwise("add", parameters[0], 1), parameters[counts]),
            )
            first = pointwise("logical_and", first, pointwise("less", 0, operands[counts]))
        outputs.insert(at, _any(going))
        operands.insert(1 + at, _any(first))
        op = replace(op, carries=at + 1, flag=at)
        moved = loop_parameters(op, operands)
        outputs = list(Body.returning(outputs)([*moved[: 1 + at], *moved[2 + at :]]))
    results = compound(replace(op, body=Body.returning(outputs)), operands)
    stacked = zip(results[op.carries :], flags[at:], strict=True)
    return [
        *results[:at],
        *(move_axis(x, 1, 0) if flag and not batch.is_last else x for x, flag in stacked),
    ]


@BATCH_COMPOUND.rule(Switch)
def _switch(
    op: Switch, node: Node, inputs: Sequence[Value], flags: Sequence[bool], batch: Batch
) -> Sequence[Node]:
    """If the members' indices differ, the branches run in turn and each member selects one."""
    if not inputs[0].is_batched:
        return _switch_together(op, inputs, flags, batch)
    arguments, results = list(inputs), list[Node]()
    for position, branch in enumerate(op.branches):
        chosen = pointwise("equal", inputs[0].node, position)
        own = replace(batch, active=batch.restricted(chosen))
        if all(map(is_speculable, branch.nodes)) and not scopes.current.derivatives:
            values = _run(branch, arguments, own)
        else:  # The branch runs only if some member takes it.
            skipped = [zeros(spec) for spec in op.results]
            skipped[: op.has_effects] = parameters_for(node.inputs[1 : 1 + op.has_effects], 1)
            assert own.active is not None
            index = Value(build.cast(_any(own.active), INT64))
            guarded = op.with_bodies([Body.returning(skipped), branch])
            given = [index, *_kept_finite(arguments[1:], own)]
            values = list(map(Value, _switch_together(guarded, given, flags, own), flags))
        arguments[1 : 1 + op.has_effects] = values[: op.has_effects]
        results = [
            batch.select(chosen, x, Value(results[k], True))
            if results and flags[k]
            else _as(x, flags[k], batch)
            for k, x in enumerate(values)
        ]
    return results


def _switch_together(
    op: Switch, inputs: Sequence[Value], flags: Sequence[bool], batch: Batch
) -> Sequence[Node]:
    """The results of a branch whose index is the same for all members."""
    operands = [x.node for x in inputs]
    inside = _mask_inside(batch, operands)
    given = list(map(Value, parameters_for(operands), [x.is_batched for x in inputs]))
    bodies = [
        Body.returning(
            _as(x, flag, batch) for x, flag in zip(_run(body, given, inside), flags, strict=True)
        )
        for body in op.branches
    ]
    return compound(op.with_bodies(bodies), operands)


@BATCH_COMPOUND.rule(Call)
def _call(
    op: Call, node: Node, inputs: Sequence[Value], flags: Sequence[bool], batch: Batch
) -> Sequence[Node]:
    """A library function batches itself. A user's code is called in a loop over the members."""
    if isinstance(op.callee, LibraryFunction):
        arrays = [batch.first(x) if x.is_batched else x.node for x in inputs]
        return list(
            map(batch.from_first, op.callee.batched(arrays, [x.is_batched for x in inputs]))
        )
    tokens = int(op.callee.has_effects)
    sliced = [k for k, x in enumerate(inputs) if x.is_batched]
    captured = [k for k in range(tokens, len(inputs)) if k not in sliced]
    active = (
        build.full((batch.size,), 1, INT64)
        if batch.active is None
        else build.cast(batch.active, INT64)
    )
    operands = [
        build.full((), batch.size, INT64),
        *(x.node for x in inputs[:tokens]),
        active,
        *(batch.first(inputs[k]) for k in sliced),
        *(inputs[k].node for k in captured),
    ]
    loop = Loop(Body({}), tokens, 1 + len(sliced), batch.size, has_effects=bool(tokens))
    parameters = loop_parameters(loop, operands)[1:]
    is_active = parameters.pop(tokens)
    found = dict(zip([*range(tokens), *sliced, *captured], parameters, strict=True))
    arguments = [found[k] for k in range(len(inputs))]
    if batch.active is None:
        outputs = compound(op, arguments)
    else:
        inner = parameters_for(arguments, 1)
        skipped = [*inner[:tokens], *map(zeros, op.results[tokens:])]
        branches = Body.returning(skipped), Body.returning(compound(op, inner))
        outputs = compound(Switch(branches, has_effects=bool(tokens)), [is_active, *arguments])
    results = compound(replace(loop, body=Body.returning(outputs)), operands)
    return [*results[:tokens], *map(batch.from_first, results[tokens:])]


@BATCH_COMPOUND.rule(CustomDerivative)
def _custom(
    op: CustomDerivative, node: Node, inputs: Sequence[Value], flags: Sequence[bool], batch: Batch
) -> Sequence[Node]:
    """Batch the user's rule too.

    All values and arguments get a batch axis, since their derivatives may differ among members.
    """
    own = op.argument_positions.stop
    given = [Value(batch.full(x), True) if k < own else x for k, x in enumerate(inputs)]
    operands = [x.node for x in given]
    inside = _mask_inside(batch, operands)
    arguments = list(map(Value, parameters_for(operands), [x.is_batched for x in given]))
    rule = Body.returning(map(batch.full, _run(op.rule, arguments, inside)))
    specs = tuple(x.spec for x in operands[: len(op.values)])
    return compound(replace(op, rule=rule, values=specs), operands)
