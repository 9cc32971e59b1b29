"""Rules that choose how a contraction is computed."""

from __future__ import annotations

import itertools
import math

from arrayctx.graph import Einsum, Node, build
from arrayctx.rewrite.driver import RuleSet

RULES = RuleSet()

Labels = tuple[int, ...]


@RULES.rule(Einsum)
def split_einsum(node: Node) -> Node | None:
    """Contract the cheapest pair of three or more operands first."""
    if not isinstance(node.op, Einsum) or len(node.inputs) < 3:
        return None
    terms, output = node.op.operands, node.op.output
    lengths = {
        label: length
        for x, labels in zip(node.inputs, terms, strict=True)
        for label, length in zip(labels, x.shape, strict=True)
    }
    pair = _cheapest_pair(terms, output, lengths)
    *rest, merged = _after(pair, terms, output)
    first = build.einsum([node.inputs[k] for k in pair], [terms[k] for k in pair], merged)
    others = [x for k, x in enumerate(node.inputs) if k not in pair]
    return build.einsum([*others, first], [*rest, merged], output)


def _after(pair: tuple[int, int], terms: tuple[Labels, ...], output: Labels) -> tuple[Labels, ...]:
    """The operands that remain once *pair* is contracted, with its result last."""
    rest = [labels for k, labels in enumerate(terms) if k not in pair]
    needed = set(output).union(*rest)
    own = dict.fromkeys(label for k in pair for label in terms[k] if label in needed)
    # Keep the output's last axis last, since loops over it are the ones that vectorise.
    return (
        *rest,
        tuple(sorted(own, key=lambda label: output.index(label) if label in output else -1)),
    )


def _cheapest_pair(
    terms: tuple[Labels, ...], output: Labels, lengths: dict[int, int]
) -> tuple[int, int]:
    """The first step of the cheapest order, or just the cheapest step among many operands."""

    def cost(pair: tuple[int, int], terms: tuple[Labels, ...], steps: int) -> int:
        own = math.prod(lengths[label] for label in {*terms[pair[0]], *terms[pair[1]]})
        after = _after(pair, terms, output)
        if len(after) == 1 or steps == 1:
            return own
        return own + min(cost(each, after, steps - 1) for each in _pairs(after))

    return min(_pairs(terms), key=lambda pair: cost(pair, terms, 4 if len(terms) <= 5 else 1))


def _pairs(terms: tuple[Labels, ...]) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(len(terms)), 2))
