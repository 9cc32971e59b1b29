"""Takes the trees of arrays in a message apart into named leaves, and puts them together again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, TypeVar, cast

from arrayctx.containers.trees import flatten_tree, leaf_paths, unflatten_tree
from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import is_scalar, scalar_dtype, supported_dtype
from arrayctx.core.spec import ArraySpec
from arrayctx.distributed import patterns
from arrayctx.distributed.mpi import MPI
from arrayctx.distributed.patterns import NotifyPeersOnError
from arrayctx.typing import Array

T = TypeVar("T")


def require_context(actx: object) -> None:
    if not isinstance(actx, ArrayContext):
        raise TypeError(f"expected an array context first, not a {type(actx).__name__}")


class FlatTree(Generic[T]):
    """A tree's leaves by their paths. A number counts as a 0-d array, and None stays None.

    The methods give and take the leaves in the order of their sorted paths.
    """

    def __init__(self, actx: ArrayContext, tree: T) -> None:
        require_context(actx)
        self._actx = actx
        self._leaves, self._structure = flatten_tree(tree)
        named: dict[str, object] = {}
        for path, leaf in zip(leaf_paths(self._structure, "x"), self._leaves, strict=True):
            if leaf is not None:
                named[f"{path} #{len(named)}" if path in named else path] = leaf
        # Sorted, since ranks may have filled a dict in different orders.
        self._paths, self._named = list(named), dict(sorted(named.items()))

    def arrays(self) -> dict[str, Array]:
        """The leaves as arrays of the context. An array of another context is an error."""
        actx = self._actx
        return {
            path: actx.np.asarray(leaf)
            if is_scalar(leaf)
            else cast(Array, actx._active._thaw(leaf))
            for path, leaf in self._named.items()
        }

    def specs(self) -> dict[str, ArraySpec]:
        """The shapes and dtypes of the leaves, which may be arrays of any kind."""
        return specs_of(self._named)

    def unflatten(self, arrays: Iterable[object]) -> T:
        """A tree like this one with *arrays* as its leaves, whose containers know the context."""
        return self._actx.thaw(self.with_leaves(arrays))

    def with_leaves(self, arrays: Iterable[object]) -> T:
        """A tree like this one with *arrays* as its leaves, which may be NumPy's."""
        new = map(dict(zip(self._named, arrays, strict=True)).get, self._paths)
        leaves = [None if leaf is None else next(new) for leaf in self._leaves]
        return cast(T, unflatten_tree(self._structure, leaves))


def specs_of(leaves: Mapping[str, object]) -> dict[str, ArraySpec]:
    return {path: _spec_of(path, leaf) for path, leaf in leaves.items()}


def _spec_of(path: str, leaf: object) -> ArraySpec:
    if isinstance(spec := getattr(leaf, "spec", None), ArraySpec):
        return spec._replace(weak=False)
    if is_scalar(leaf):
        return ArraySpec((), scalar_dtype(leaf))
    if hasattr(leaf, "shape") and hasattr(leaf, "dtype"):
        return ArraySpec(tuple(map(int, leaf.shape)), supported_dtype(leaf.dtype))
    raise TypeError(f"{path} is a {type(leaf).__name__}: a message holds only arrays and numbers")


def notify_exchange_on_error(
    comm: MPI.Comm, kind: str, label: str, dests: Iterable[int], sources: Iterable[int]
) -> NotifyPeersOnError:
    """The context in which to prepare the arguments of :func:`exchange_leaves` with these ranks."""
    return NotifyPeersOnError(
        lambda: patterns.exchange(
            comm, kind, label, {peer: {} for peer in dests}, {peer: {} for peer in sources}
        )
    )


def exchange_leaves(
    actx: ArrayContext,
    comm: MPI.Comm,
    kind: str,
    label: str,
    sends: Mapping[int, Mapping[str, Array]],
    receives: Mapping[int, patterns.Specs],
    is_collective: bool = False,
) -> dict[int, Iterator[Array]]:
    """Send named arrays to some ranks, and return the arrays that others send, by rank.

    *kind*, *label* and *is_collective* are those of :func:`patterns.exchange`.
    """
    if not (sends or receives):
        return {}
    sent = {peer: specs_of(arrays) for peer, arrays in sends.items()}
    operands = [array for arrays in sends.values() for array in arrays.values()]
    pattern = patterns.exchange(comm, kind, label, sent, receives, is_collective)
    results = iter(actx._transfer(pattern, operands))
    return {peer: iter([next(results) for _ in contents]) for peer, contents in receives.items()}
