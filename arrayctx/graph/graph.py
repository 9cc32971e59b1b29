"""A graph: named outputs and all that they depend on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from arrayctx.graph.node import Node
from arrayctx.graph.printing import format_graph
from arrayctx.graph.walk import postorder


class Graph(Mapping[str, Node]):
    """An immutable mapping from names to output nodes."""

    def __init__(self, outputs: Mapping[str, Node]) -> None:
        self._outputs = dict(outputs)

    @classmethod
    def of(cls, *outputs: Node) -> Graph:
        """The graph with these outputs, named by position."""
        return cls({f"out{position}": node for position, node in enumerate(outputs)})

    def __getitem__(self, name: str) -> Node:
        return self._outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    @property
    def outputs(self) -> tuple[Node, ...]:
        """The output nodes, in the order of their names."""
        return tuple(self._outputs.values())

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every node once, each after its inputs."""
        return tuple(postorder(self.outputs, lambda node: node.inputs))

    def map_nodes(self, replace: Callable[[Node], Node | None]) -> Graph:
        """A graph in which ``replace(node)`` stands for each node; None keeps a node.

        *replace* meets each node after its inputs, and with its inputs already replaced. It
        must keep shapes and dtypes.
        """
        new: dict[Node, Node] = {}
        for old in self.nodes:
            node = old.with_inputs([new[each] for each in old.inputs])
            result = replace(node)
            if result is not None:
                require_same_type(node, result, getattr(replace, "__name__", "the replacement"))
            new[old] = node if result is None else result
        return Graph({name: new[node] for name, node in self.items()})

    def __str__(self) -> str:
        return format_graph(self.nodes, self._outputs)

    def __repr__(self) -> str:
        return f"<Graph of {len(self.nodes)} nodes and {len(self)} outputs>"


def require_same_type(old: Node, new: object, culprit: str) -> None:
    """Refuse a replacement for *old* that has another shape or dtype."""
    if not isinstance(new, Node):
        raise TypeError(f"{culprit} gave a {type(new).__name__} where a Node belongs")
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        raise ValueError(f"{culprit} replaced an array of type {old.spec} by one of {new.spec}")
