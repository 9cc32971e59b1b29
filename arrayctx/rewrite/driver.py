"""The rewrite driver: applies a set of rules to a graph until none of them fires.

A rule only looks at one node. The driver owns the traversal, checks that shapes and dtypes
survive, passes tags on, and names the rules if they never reach a fixed point::

    roll(roll(roll(x, 1), 2), 3)
    # becomes, after one rule has fired twice,
    roll(x, 6)
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from arrayctx.core.errors import RewriteError
from arrayctx.core.tagsets import inherit_tags
from arrayctx.graph import Graph, Node, Pointwise, Primitive
from arrayctx.graph.graph import require_same_type
from arrayctx.graph.provenance import attributed_to
from arrayctx.ops import FUNCTIONS
from arrayctx.util.records import record

if TYPE_CHECKING:
    from pytools.tag import Tag

Rewrite: TypeAlias = Callable[[Node], Node | None]
#: A kind of primitive, or the name of a pointwise function.
Pattern: TypeAlias = type[Primitive] | str

#: How often rules may fire in all: a fixed number of times, plus some for each node of the graph.
BUDGET, BUDGET_PER_NODE = 1000, 20


@record
class Rule:
    """A function that returns an equivalent replacement for a node, or None to keep the node."""

    name: str
    rewrite: Rewrite
    #: It sees the nodes that match one of these, or all nodes if there are none.
    patterns: tuple[Pattern, ...] = ()
    #: It sees only nodes with a tag of this type.
    tag: type[Tag] | None = None

    def applies_to(self, kind: type[Primitive], function: str | None) -> bool:
        return not self.patterns or kind in self.patterns or function in self.patterns


class RuleSet:
    """Named rules, tried in the order in which they were added."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self._rules: dict[str, Rule] = {}
        #: A cache of the rules that apply to each kind of primitive and pointwise function.
        self._chosen: dict[tuple[type[Primitive], str | None], list[Rule]] = {}
        #: Whether a context applies these rules.
        self.enabled = True
        for rule in rules:
            self._add(rule)

    def rule(
        self, *patterns: Pattern, tag: type[Tag] | None = None
    ) -> Callable[[Rewrite], Rewrite]:
        """A decorator that adds a function as a rule, under the function's name."""
        for pattern in patterns:
            if not (
                pattern in FUNCTIONS
                or (isinstance(pattern, type) and issubclass(pattern, Primitive))
            ):
                raise ValueError(
                    f"{pattern!r} is neither a kind of primitive nor the name of a pointwise "
                    "function"
                )

        def add(rewrite: Rewrite) -> Rewrite:
            self._add(Rule(getattr(rewrite, "__name__", repr(rewrite)), rewrite, patterns, tag))
            return rewrite

        return add

    def _add(self, rule: Rule) -> None:
        """Append *rule*. If its name is taken, as a lambda's may be, a number is added to that."""
        name, number = rule.name, len(self._rules)
        while name in self._rules:
            name, number = f"{rule.name} {number}", number + 1
        self._rules[name] = rule if name == rule.name else replace(rule, name=name)
        self._chosen = {}

    def remove(self, name: str) -> None:
        """Drop one rule."""
        if self._rules.pop(name, None) is None:
            raise KeyError(f"there is no rule {name!r} among {list(self._rules)}")
        self._chosen = {}

    def __copy__(self) -> RuleSet:
        twin = RuleSet(self)
        twin.enabled = self.enabled
        return twin

    def __repr__(self) -> str:
        return f"<RuleSet {', '.join(self._rules)}{'' if self.enabled else ' (disabled)'}>"

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules.values())

    def apply(self, graph: Graph) -> Graph:
        """*graph* rewritten from its inputs onward, until no rule applies anywhere."""
        final: dict[Node, Node] = {}
        for node in graph.nodes:  # A fast path: in most small graphs no rule fires.
            if first := _fire(self._rules_for(node.op), node):
                break
            final[node] = node
        else:
            return graph
        already_fired = {node: first}
        budget = BUDGET + BUDGET_PER_NODE * len(graph.nodes)
        recent: deque[str] = deque(maxlen=BUDGET // 10)
        # A stack in place of recursion. (node, None) is still to be rewritten, after its inputs.
        # (node, replacement) takes over the final form of the replacement, which lies above it.
        waiting: list[tuple[Node, Node | None]] = [(node, None) for node in reversed(graph.nodes)]
        while waiting:
            node, replacement = waiting.pop()
            if replacement is not None:
                final[node] = final[replacement]
            elif node in final:
                continue
            elif unfinished := [x for x in node.inputs if x not in final]:
                waiting += [(node, None), *((x, None) for x in unfinished)]
            elif (rebuilt := node.with_inputs([final[x] for x in node.inputs])) is not node:
                waiting += [(node, rebuilt), (rebuilt, None)]
            elif fired := already_fired.pop(node, None) or _fire(self._rules_for(node.op), node):
                recent.append(fired[0])
                if (budget := budget - 1) < 0:
                    names = ", ".join(name for name, _ in Counter(recent).most_common())
                    raise RewriteError(f"rewriting does not end: these rules keep firing: {names}")
                waiting += [(node, fired[1]), (fired[1], None)]
            else:
                final[node] = node
        return Graph({name: final[node] for name, node in graph.items()})

    def _rules_for(self, op: Primitive) -> list[Rule]:
        key = type(op), op.function.name if isinstance(op, Pointwise) else None
        if (rules := self._chosen.get(key)) is None:
            rules = self._chosen[key] = [rule for rule in self if rule.applies_to(*key)]
        return rules


def _fire(rules: Iterable[Rule], node: Node) -> tuple[str, Node] | None:
    """The name of the first of *rules* that replaces *node*, and its replacement."""
    for rule in rules:
        if rule.tag is not None and not node.tags_of_type(rule.tag):
            continue
        with attributed_to(node.origin):
            result = rule.rewrite(node)
        if result is not None and result is not node:
            require_same_type(node, result, f"the rule {rule.name}")
            # The replacement inherits the node's tags, except the one that the rule acted on.
            passed = node.tags - node.tags_of_type(rule.tag) if rule.tag else node.tags
            tags = inherit_tags([result.tags, passed])
            return rule.name, result.with_spec(result.spec._replace(tags=tags))
    return None
