"""The derivatives of a communication.

Tangents are sent the same way as the values, and cotangents the opposite way. No process knows
which of the others' values have derivatives, so each sends a derivative for every operand.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from arrayctx.core.transfers import Transfer
from arrayctx.graph import Node, build
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import compound, results_of
from arrayctx.graph.crossing import Communication
from arrayctx.transforms.basics import is_inexact, or_zeros, zeros
from arrayctx.transforms.tangents import Tangents


class Linearized:
    """The linearisation of a communication. Every sequence here begins with a baton.

    Most transfers are linear already. The derivative of a maximum or minimum is the mean of the
    derivatives of the operands that attain it: they are masked, summed, and divided by their
    number.
    """

    def __init__(self, op: Communication, node: Node) -> None:
        self._operands, self.values = node.inputs, list(results_of(node))
        self._linear = op.transfer.as_sum() or op.transfer
        self._back = self._linear.transposed()
        self._masks: dict[int, Node] = {}
        self._ties: dict[int, Node] = {}
        if self._linear is not op.transfer:
            pairs = list(zip(node.inputs[1:], self.values[1:], strict=True))
            self._masks = {k: pointwise("equal", *pair) for k, pair in enumerate(pairs, 1)}
            counts = [build.cast(x, node.inputs[k].dtype) for k, x in self._masks.items()]
            self.values[0], *ties = _run(self._linear, [self.values[0], *counts])
            self._ties = dict(enumerate(ties, 1))

    @property
    def has_derivative(self) -> bool:
        return self._back is not None

    @property
    def residuals(self) -> list[Node]:
        """The values that :meth:`backward` reads."""
        return [self.values[0], *self._masks.values(), *self._ties.values()]

    def forward(self, tangents: Tangents) -> tuple[list[Node], Tangents]:
        """The results and their tangents. The baton's tangent passes through unchanged."""
        given = self._masked(list(map(or_zeros, tangents, self._operands)))
        baton, *derived = self._shared(_run(self._linear, [self.values[0], *given[1:]]))
        return [baton, *self.values[1:]], [tangents[0], *_inexact(derived)]

    def backward(self, cotangents: Tangents) -> Tangents:
        """The operands' cotangents.

        The transposed transfer also depends on the forward baton. So if one process must repeat the
        forward communication to get its residuals, all processes repeat it.
        """
        assert self._back is not None
        baton, *given = self._shared(list(map(or_zeros, cotangents, self.values)))
        found = _run(self._back, [pointwise("add", baton, self.values[0]), *given])
        return _inexact(self._masked(found))

    def _masked(self, nodes: Sequence[Node]) -> list[Node]:
        """*nodes*, with zeros where this process's operand does not attain the extreme."""
        masks = self._masks
        return [
            build.where(masks[k], x, zeros(x)) if k in masks else x for k, x in enumerate(nodes)
        ]

    def _shared(self, nodes: Sequence[Node]) -> list[Node]:
        """*nodes*, divided by the number of processes that attain the extreme."""
        ties: Collection[int] = [k for k in self._ties if is_inexact(nodes[k])]
        return [
            pointwise("divide", x, self._ties[k]) if k in ties else x for k, x in enumerate(nodes)
        ]


def _run(transfer: Transfer, inputs: Sequence[Node]) -> Sequence[Node]:
    return compound(Communication(transfer), inputs)


def _inexact(nodes: Sequence[Node]) -> list[Node | None]:
    return [x if is_inexact(x) else None for x in nodes]
