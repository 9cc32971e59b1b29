"""Derivatives of functions on trees, with JAX's arguments and conventions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, SupportsIndex, TypeAlias, cast

from arrayctx.control.tree_types import TreeType, describe
from arrayctx.core.dtypes import FLOAT32
from arrayctx.core.errors import DerivativeError
from arrayctx.functional.tracing import DIFFERENTIATING, Traced, Tree, trace
from arrayctx.graph import Node, build, scopes
from arrayctx.graph.crossing import first_baton, transfers_in
from arrayctx.graph.inference import make_node
from arrayctx.graph.primitives import StopGradient
from arrayctx.lazy import tracing
from arrayctx.lazy.mutable.transformed import Writes
from arrayctx.transforms.basics import is_inexact, or_zeros, placeholder, strong, zeros
from arrayctx.transforms.forward import Dual, push_forward, scattered
from arrayctx.transforms.jacobians import matrices
from arrayctx.transforms.reverse import linearize
from arrayctx.transforms.sharing import sharing_groups
from arrayctx.transforms.tangents import Tangents
from arrayctx.typing import Array
from arrayctx.util.signatures import Signature, name_of

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

Function: TypeAlias = Callable[..., object]


@dataclass(frozen=True)
class Request:
    """One call of a differentiated function, with the options of the transformation."""

    #: The transformation, for messages.
    name: str
    f: Function
    args: Sequence[object]
    kwargs: Mapping[str, object]
    argnums: int | Sequence[int]
    has_aux: bool = False
    holomorphic: bool = False
    allow_int: bool = False

    def fail(self, problem: str) -> DerivativeError:
        return DerivativeError(f"{self.name} of {name_of(self.f)}(): {problem}")


class _Differentiable:
    """A call that has been traced for a derivative.

    Its body's outputs are the value's arrays, the auxiliary ones, and the new values of those
    written to.
    """

    def __init__(self, actx: LazyArrayContext, request: Request) -> None:
        self.actx, self.request = actx, request
        self._positions, name_at = _positions(request), Signature(request.f).name_at
        self.arguments = [
            Tree(actx, request.args[k], name_at(k), _TANGENT) for k in self._positions
        ]
        for each in self.arguments:
            for path, leaf in each.type.others.items():
                raise request.fail(
                    f"cannot differentiate with respect to {path}, which is {leaf!r}. That is "
                    "neither an array, a number nor an array container. A dataclass needs "
                    "@arrayctx.dataclass_array_container."
                )
        self.inputs = [node for each in self.arguments for node in each.nodes]
        paths = [path for each in self.arguments for path in each.type.paths]
        for path, node in zip(paths, self.inputs, strict=True):
            self._require_input(path, node)
        self.active = [k for k, node in enumerate(self.inputs) if is_inexact(node)]

        originals = [x for each in self.arguments for x in each.type.first]
        self._writes = Writes(actx, originals, (request.args, request.kwargs), adopts=True)

        given = [(path, x, x.spec) for path, x in zip(paths, self.inputs, strict=True)]
        self.traced: Traced = trace(
            actx,
            name_of(request.f),
            DIFFERENTIATING,
            self._call,
            given,
            derivatives=1,
            may_communicate=True,
        )
        self.outputs = range(len(self.value.specs))

    def _call(self, placeholders: list[Node]) -> object:
        """Call the function. Return its value, its auxiliary tree and the arrays it wrote to."""
        request, arrays = self.request, list(map(self.actx._deferred, placeholders))
        args, remaining = list(request.args), iter(arrays)
        for k, each in zip(self._positions, self.arguments, strict=True):
            args[k] = each.type.build([next(remaining) for _ in each.nodes])
        result, written = self._writes.run(arrays, lambda: request.f(*args, **request.kwargs))
        if not request.has_aux:
            value, aux = result, None
        elif isinstance(result, tuple | list) and len(result) == 2:
            value, aux = result
        else:
            raise request.fail(f"has_aux=True needs a pair (value, aux), not {describe(result)}")
        self.value, self._aux = TreeType(value, "result"), TreeType(aux, "aux")
        self.returned = describe(value)
        return value, aux, written

    def like_arguments(self, nodes: Sequence[Node]) -> object:
        """The differentiated argument with other arrays, or a tuple if *argnums* is a sequence."""
        remaining = iter(nodes)
        trees = [each.build([next(remaining) for _ in each.nodes]) for each in self.arguments]
        return tuple(trees) if isinstance(self.request.argnums, Sequence) else trees[0]

    def results(self, outputs: Sequence[Node]) -> tuple[list[Node], object]:
        """The nodes of the value, and the auxiliary tree. Writes and effects are passed on now."""
        nodes, count = self.traced.finish(self.actx, outputs), len(self.outputs)
        end = count + len(self._aux.specs)
        self._writes.store(nodes[end:])
        aux = self._aux.build(map(self.actx._deferred, nodes[count:end]))
        return list(map(strong, nodes[:count])), aux

    def like_value(self, nodes: Sequence[Node]) -> object:
        return self.value.build(map(self.actx._deferred, nodes))

    def forward(self, tangents: Tangents) -> tuple[Sequence[Node], list[Node]]:
        """The body's outputs, and the value's tangents for the inputs' *tangents*."""
        arguments = self.traced.arguments
        given, wanted = [*tangents, *[None] * (len(arguments) - len(tangents))], [*self.outputs]
        if (baton := self.traced.baton) is not None:
            given[baton[0]] = first_baton()
            wanted.append(baton[1])
        outputs, derived = push_forward(self.traced.body, Dual(arguments, given), wanted)
        return outputs, [or_zeros(derived[k], outputs[k]) for k in self.outputs]

    def reverse(self) -> tuple[list[Node], object, Callable[[Tangents], list[Node]]]:
        """The value, the auxiliary tree, and the pullback from the value's cotangents."""
        body, baton = self.traced.body, self.traced.baton
        active, wanted = [*self.active, *(baton or ())[:1]], [*self.outputs, *(baton or ())[1:]]
        outputs, transposed = linearize(body, self.traced.arguments, active, wanted)
        values, aux = self.results(outputs)
        counted = self._elected(values) if baton else []

        def pullback(cotangents: Tangents) -> list[Node]:
            if (scope := scopes.current.scope) is not None:
                for node in transposed.residuals:  # A loop must not compute them again.
                    scope.note_used(node)
            given = list(cotangents)
            for k, flag in counted:
                given[k] = (c := given[k]) and build.where(flag, c, zeros(c))
            if baton:
                given.append(tracing.baton(f"the derivative of {name_of(self.request.f)}()"))
            found = transposed(scattered(given, wanted, len(body)))
            gradient = list(map(or_zeros, found, self.inputs))
            if not baton:
                return self.traced.after_effects(gradient)
            last = or_zeros(found[baton[0]], first_baton())
            *gradient, last = self.traced.after_effects([*gradient, last])
            return gradient if tracing.pass_baton(last) else self.actx._communicated(gradient, last)

        return values, aux, pullback

    def require_no_messages(self) -> None:
        if self.traced.baton is not None:
            raise self.request.fail(
                "it communicates, so no process has its whole Jacobian. Use jvp, vjp or grad."
            )

    def _elected(self, values: Sequence[Node]) -> list[tuple[int, Node]]:
        """For each floating-point value, its position and whether this rank counts its cotangent.

        A value that all ranks of a group share must count only once, so they elect one rank.
        """
        actx, body = self.actx, self.traced.body
        places = [k for k, x in enumerate(values) if is_inexact(x)]
        by_group = {x.group: x for x in transfers_in(body) if x.group is not None}
        if not (places and by_group):
            return []
        groups, counted = sharing_groups(body), list[tuple[int, Node]]()
        for group, transfer in by_group.items():
            is_shared = [group in groups[k] for k in places]
            sums = [
                _checksum(values[k] if yes else first_baton())
                for k, yes in zip(places, is_shared, strict=True)
            ]
            checksums = cast(Array, actx._deferred(build.concatenate(sums, 0)))
            (flags,) = actx._transfer(transfer.election(is_shared), [checksums])
            node = actx._thaw(flags).node
            counted += [(k, build.view(node, (), [at], [()])) for at, k in enumerate(places)]
        return counted

    def require_outputs(self, kinds: str) -> None:
        for path, spec in zip(self.value.paths, self.value.specs, strict=True):
            if spec.dtype.kind not in kinds:
                raise self.request.fail(f"{path} is {spec.dtype}, but must be {_KINDS[kinds]}")

    def _require_input(self, path: str, node: Node) -> None:
        request = self.request
        if request.holomorphic and node.dtype.kind != "c":
            raise request.fail(
                f"holomorphic=True needs complex arguments, but {path} is {node.dtype}"
            )
        if not (is_inexact(node) or request.allow_int):
            raise request.fail(
                f"cannot differentiate with respect to {path}, which is {node.dtype}. Convert it "
                "to a float, or leave it out of the differentiated arguments."
            )


_TANGENT = "{source}: {path} is {old}, so its tangent must be too, but that is {new}"
_COTANGENT = "vjp: {path} is {old}, so its cotangent must be too, but that is {new}"
_KINDS = {
    "f": "real. For a complex-differentiable function pass holomorphic=True, or else use vjp",
    "c": "complex, since holomorphic=True",
}


def _checksum(x: Node) -> Node:
    sizes = build.pointwise("absolute", make_node(StopGradient(), [x]))
    return build.reshape(build.cast(build.reduce("add", sizes, range(x.ndim)), FLOAT32), (1,))


def _positions(request: Request) -> list[int]:
    argnums, count = request.argnums, len(request.args)
    listed = argnums if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(each, SupportsIndex) for each in listed):
        raise request.fail(f"argnums must be an integer or a sequence of them, not {argnums!r}")
    if not all(-count <= operator.index(each) < count for each in listed):
        raise request.fail(f"argnums={argnums!r}, but the call has {count} positional arguments")
    places = [operator.index(each) % count for each in listed]
    if len(set(places)) < len(places):
        raise request.fail(f"argnums={argnums!r} names an argument twice")
    return places


def value_and_grad(actx: LazyArrayContext, request: Request) -> tuple[object, object, object]:
    """The value, the auxiliary tree and the gradient."""
    call = _Differentiable(actx, request)
    if call.value.paths != ["result"] or call.value.specs[0].shape:
        raise request.fail(
            f"the function must return one number, but returns {call.returned}. Sum it, pass "
            "has_aux=True to return more beside it, or use jacrev or vjp."
        )
    call.require_outputs("c" if request.holomorphic else "f")
    values, aux, pullback = call.reverse()
    gradient = pullback([build.full((), 1, values[0].dtype)])
    return call.like_value(values), aux, call.like_arguments(gradient)


def jvp(
    actx: LazyArrayContext, request: Request, tangents: Sequence[object]
) -> tuple[object, object, object]:
    """The value, its tangent and the auxiliary tree."""
    call = _Differentiable(actx, request)
    given = [
        x for each, t in zip(call.arguments, tangents, strict=True) for x in each.like(t, "jvp")
    ]
    outputs, derived = call.forward(given)
    values, aux = call.results(outputs)
    return call.like_value(values), call.like_value(call.traced.after_effects(derived)), aux


def vjp(
    actx: LazyArrayContext, request: Request
) -> tuple[object, Callable[[object], object], object]:
    """The value, the function from its cotangent to the arguments', and the auxiliary tree."""
    call = _Differentiable(actx, request)
    values, aux, pullback = call.reverse()
    value = call.like_value(values)
    expected = Tree(actx, value, "result", _COTANGENT)
    return value, lambda cotangent: call.like_arguments(pullback(expected.like(cotangent))), aux


def jacfwd(actx: LazyArrayContext, request: Request) -> tuple[object, object]:
    """The Jacobian and the auxiliary tree."""
    call = _Differentiable(actx, request)
    call.require_no_messages()
    if request.holomorphic:
        call.require_outputs("c")
    elif any(node.dtype.kind == "c" for node in call.inputs):
        raise request.fail("a complex argument needs holomorphic=True. Or use jvp or jacrev.")
    unknown, parts = _joined(call.inputs)
    outputs, derived = call.forward(parts)
    found, outputs = matrices(derived, unknown, outputs)
    _, aux = call.results(outputs)
    blocks = [_blocks(matrix, call.inputs) for matrix in call.traced.after_effects(found)]
    rows = [
        [_swapped(block, x.ndim) for block, x in zip(row, call.inputs, strict=True)]
        for row in blocks
    ]
    return _nested(call, rows), aux


def jacrev(actx: LazyArrayContext, request: Request) -> tuple[object, object]:
    """The Jacobian and the auxiliary tree, by the reverse mode."""
    call = _Differentiable(actx, request)
    call.require_no_messages()
    call.require_outputs("c" if request.holomorphic else "f")
    values, aux, pullback = call.reverse()
    unknown, parts = _joined(values)
    columns = [_blocks(matrix, values) for matrix in matrices(pullback(parts), unknown)[0]]
    return _nested(call, [[column[k] for column in columns] for k in call.outputs]), aux


def _joined(nodes: Sequence[Node]) -> tuple[Node, list[Node]]:
    """A placeholder for a vector of all elements of *nodes*, and its part for each node."""
    dtype = build.common_dtype(list(map(strong, nodes)) or [build.constant(0.0)])
    unknown = placeholder(build.full((sum(x.size for x in nodes),), 0, dtype))
    return unknown, [
        build.cast(part, x.dtype) for part, x in zip(_blocks(unknown, nodes), nodes, strict=True)
    ]


def _blocks(matrix: Node, nodes: Sequence[Node]) -> list[Node]:
    """*matrix* cut along its first axis, which is replaced by the axes of each of *nodes*."""
    blocks, start = [], 0
    for x in nodes:
        rows = build.slice_axis(matrix, 0, slice(start, start := start + x.size))
        blocks.append(build.reshape(rows, (*x.shape, *matrix.shape[1:])))
    return blocks


def _swapped(block: Node, leading: int) -> Node:
    """*block* with its *leading* axes moved to the end."""
    return build.transpose(block, [*range(leading, block.ndim), *range(leading)])


def _nested(call: _Differentiable, rows: Sequence[Sequence[Node]]) -> object:
    """A tree like the value, with one like the arguments for each leaf."""
    return call.value.build(map(call.like_arguments, rows))
