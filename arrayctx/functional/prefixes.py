"""Tree prefixes, such as ``in_axes=(0, None)``, in which one entry stands for a whole subtree."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass

from arrayctx.containers.trees import children_of, flatten_tree, path_step
from arrayctx.control.tree_types import describe, spec_of


def expand_prefix(
    prefix: object, tree: object, path: str, fail: Callable[[str], Exception]
) -> Iterator[object]:
    """The entry of *prefix* for each array and number in *tree*, whose name is *path*.

    If the two do not fit, it raises ``fail(problem)``.
    """
    entries = children_of(prefix)
    if entries is None:
        yield from (prefix for leaf in flatten_tree(tree)[0] if spec_of(leaf) is not None)
        return
    children, by_key = children_of(tree), dict(entries)
    are_sequences = isinstance(prefix, tuple | list) and isinstance(tree, tuple | list)
    if are_sequences and children is not None and len(children) == len(entries):
        by_key = {key: entry for (key, _), (_, entry) in zip(children, entries, strict=True)}
    elif is_dataclass(tree) and type(prefix) is type(tree):  # None is not among its children.
        by_key = dict.fromkeys(dict(children or ())) | by_key
    if children is None or by_key.keys() != dict(children).keys():
        raise fail(f"has {describe(prefix)} where {path} is {describe(tree)}")
    for key, child in children:
        yield from expand_prefix(by_key[key], child, path + path_step(tree, key), fail)
