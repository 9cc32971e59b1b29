"""Contraction ordering: chooses in which order the operands of einsums are multiplied.

Nested einsums are merged if another order is far cheaper. Then each einsum of three or more
operands is split into pairs, in the order with the fewest multiplications::

    (a @ b) @ vector
    # becomes
    a @ (b @ vector)
"""

from __future__ import annotations

import itertools
import math

from arrayctx.graph import Einsum, Node, build
from arrayctx.graph.inference import label_lengths
from arrayctx.rewrite.driver import RuleSet
from arrayctx.rewrite.views import may_bypass

MERGING, SPLITTING = RuleSet(), RuleSet()

#: For up to this many operands, every order of contraction is tried.
EXHAUSTIVE = 5
#: Axes that only one operand has are summed separately if that sum has at least this many terms.
MIN_OWN_TERMS = 16

Labels = tuple[int, ...]


@MERGING.rule(Einsum)
def merge_einsums(node: Node) -> Node | None:
    """Merge an operand that is itself an einsum, if the best order for the whole is far cheaper.

    Only a quarter of the inner einsum's cost counts as saved, since other nodes may need it too.
    """
    if not isinstance(node.op, Einsum):
        return None
    for position, inner in enumerate(node.inputs):
        count = len(node.inputs) + len(inner.inputs) - 1
        if not (isinstance(inner.op, Einsum) and may_bypass(inner) and count <= EXHAUSTIVE):
            continue
        outer = list(zip(node.inputs, node.op.operands, strict=True))
        renamed = dict(zip(inner.op.output, outer.pop(position)[1], strict=True))
        labels = [[renamed.get(k, ~k) for k in term] for term in inner.op.operands]
        merged = build.einsum(
            [*(x for x, _ in outer), *inner.inputs],
            [*(t for _, t in outer), *labels],
            node.op.output,
        )
        if _least_cost(merged) < _least_cost(node) + _least_cost(inner) // 4:
            return merged
    return None


def _least_cost(node: Node) -> int:
    """The number of multiplications that an einsum takes in its best order."""
    assert isinstance(node.op, Einsum)
    terms, lengths = node.op.operands, label_lengths(node.op, node.inputs)
    if len(terms) == 1:
        return math.prod(lengths.values())
    return min(_cost(pair, terms, node.op.output, lengths, EXHAUSTIVE) for pair in _pairs(terms))


@SPLITTING.rule(Einsum)
def sum_own_axes(node: Node) -> Node | None:
    """Sum over the long axes that only one operand has, before any product is taken."""
    if not isinstance(node.op, Einsum) or len(node.inputs) < 2:
        return None
    operands, terms = list(node.inputs), list(node.op.operands)
    for k, (x, labels) in enumerate(zip(operands, terms, strict=True)):
        needed = set(node.op.output).union(*terms[:k], *terms[k + 1 :])
        kept = tuple(label for label in labels if label in needed)
        summed = build.einsum([x], [labels], kept)
        if x.size >= MIN_OWN_TERMS * summed.size:
            operands[k], terms[k] = summed, kept
            return build.einsum(operands, terms, node.op.output)
    return None


@SPLITTING.rule(Einsum)
def split_einsum(node: Node) -> Node | None:
    """Contract the cheapest pair of three or more operands first."""
    if not isinstance(node.op, Einsum) or len(node.inputs) < 3:
        return None
    terms, output = node.op.operands, node.op.output
    lengths = label_lengths(node.op, node.inputs)
    steps = EXHAUSTIVE if len(terms) <= EXHAUSTIVE else 1
    pair = min(_pairs(terms), key=lambda pair: _cost(pair, terms, output, lengths, steps))
    *rest, merged = _remaining_operands(pair, terms, output)
    first = build.einsum([node.inputs[k] for k in pair], [terms[k] for k in pair], merged)
    others = [x for k, x in enumerate(node.inputs) if k not in pair]
    return build.einsum([*others, first], [*rest, merged], output)


def _remaining_operands(
    pair: tuple[int, int], terms: tuple[Labels, ...], output: Labels
) -> tuple[Labels, ...]:
    """The labels of the operands that remain once *pair* is contracted, with its result last."""
    rest = [labels for k, labels in enumerate(terms) if k not in pair]
    needed = set(output).union(*rest)
    own = dict.fromkeys(label for k in pair for label in terms[k] if label in needed)
    # Keep the output's last axis last, since loops over it are the ones that vectorise.
    return (
        *rest,
        tuple(sorted(own, key=lambda label: output.index(label) if label in output else -1)),
    )


def _cost(
    pair: tuple[int, int],
    terms: tuple[Labels, ...],
    output: Labels,
    lengths: dict[int, int],
    steps: int,
) -> int:
    """The multiplications in the cheapest *steps* contractions that start with *pair*."""
    own = math.prod(lengths[label] for label in {*terms[pair[0]], *terms[pair[1]]})
    after = _remaining_operands(pair, terms, output)
    if len(after) == 1 or steps == 1:
        return own
    return own + min(_cost(each, after, output, lengths, steps - 1) for each in _pairs(after))


def _pairs(terms: tuple[Labels, ...]) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(len(terms)), 2))
