"""A graph: named outputs and all that they depend on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from arrayctx.graph import drawing
from arrayctx.graph.node import Node
from arrayctx.graph.printing import format_graph, format_node_table
from arrayctx.graph.provenance import attributed_to
from arrayctx.graph.walk import postorder


class Graph(Mapping[str, Node]):
    """An immutable mapping from names to output nodes.

    Two graphs are equal if they have the same outputs under the same names, in the same order.
    """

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

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Graph):
            return list(self._outputs.items()) == list(other._outputs.items())
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash(tuple(self._outputs.items()))

    @property
    def outputs(self) -> tuple[Node, ...]:
        """The output nodes, in the order of their names."""
        return tuple(self._outputs.values())

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every node once, each after its inputs. The nodes in bodies are only in ``all_nodes``."""
        return tuple(postorder(self.outputs, lambda node: node.inputs))

    @cached_property
    def has_bodies(self) -> bool:
        """Whether it has a loop or a branch."""
        return any(node.op.bodies for node in self.nodes)

    @cached_property
    def all_nodes(self) -> tuple[Node, ...]:
        """:attr:`nodes`, and before each loop or branch those of its bodies, at any depth."""
        if not self.has_bodies:
            return self.nodes
        found: dict[Node, None] = {}
        for node in self.nodes:
            for body in node.op.bodies:
                found.update(dict.fromkeys(body.all_nodes))
            found[node] = None
        return tuple(found)

    def map_nodes(self, replace: Callable[[Node], Node | None]) -> Graph:
        """A graph with ``replace(node)`` in place of each node, unless that is None.

        *replace* is called on each node after its inputs, and sees it with those inputs already
        replaced. A replacement must have the same shape and dtype.
        """
        new: dict[Node, Node] = {}
        for old in self.nodes:
            node = old.with_inputs([new[each] for each in old.inputs])
            with attributed_to(old.origin):
                result = replace(node)
            if result is not None:
                require_same_type(node, result, getattr(replace, "__name__", "the replacement"))
            new[old] = node if result is None else result
        return Graph({name: new[node] for name, node in self.items()})

    def substitute(self, replacements: Mapping[Node, Node]) -> Graph:
        """A graph in which each node that is a key of *replacements* is replaced by its value."""
        new = dict(replacements)
        for node in postorder(
            self.outputs, lambda each: () if each in replacements else each.inputs
        ):
            if node not in replacements:
                new[node] = node.with_inputs([new[each] for each in node.inputs])
        return Graph({name: new[node] for name, node in self.items()})

    def table(self) -> str:
        """A plain-text table with a row for each node: its type, tags and source line."""
        return format_node_table(self.all_nodes, self._outputs)

    def to_dot(self) -> str:
        """The source of a picture, for Graphviz."""
        return drawing.to_dot(self.nodes, self._outputs)

    def _repr_svg_(self) -> str | None:
        """Jupyter shows the picture, if Graphviz is installed and the graph is small."""
        if len(self.all_nodes) > drawing.MAX_DRAWN_NODES:
            return None
        return drawing.render_svg(self.to_dot())

    def __str__(self) -> str:
        return format_graph(self.nodes, self._outputs)

    def __repr__(self) -> str:
        return f"<Graph of {len(self.nodes)} nodes and {len(self)} outputs>"


def require_same_type(old: Node, new: object, author: str) -> None:
    """Raise an error naming *author*, unless *new* is a node with the shape and dtype of *old*."""
    if not isinstance(new, Node):
        raise TypeError(f"{author} gave a {type(new).__name__} where a Node belongs")
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        raise ValueError(f"{author} replaced an array of type {old.spec} by one of {new.spec}")


def require_same_outputs(old: Graph, new: Mapping[str, Node], author: str) -> Graph:
    """*new* as a graph. It is *author*'s error if its names, shapes or dtypes differ from *old*."""
    if new is old:
        return old
    if not isinstance(new, Mapping):
        raise TypeError(f"{author} must return a Graph, not {type(new).__name__}")
    if new.keys() != old.keys():
        raise ValueError(f"{author} must keep the outputs {list(old)}, but returned {list(new)}")
    for name, node in old.items():
        require_same_type(node, new[name], author)
    same = all(new[name] is node for name, node in old.items())
    return old if same else Graph({name: new[name] for name in old})
