"""A structured grid that is split among the ranks, with one block on each."""

from __future__ import annotations

import math
import operator
import pickle
from collections.abc import Mapping, Sequence
from typing import (
    Literal,
    NamedTuple,
    SupportsIndex,
    TypeAlias,
    TypeGuard,
    TypeVar,
    cast,
    get_args,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from arrayctx.backends.numpy import NumpyArrayContext
from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import HostArray, Scalar
from arrayctx.core.errors import MessageMismatchError, TracedValueError
from arrayctx.core.shapes import Shape, is_several
from arrayctx.core.spec import ArraySpec
from arrayctx.distributed import patterns
from arrayctx.distributed.blocks import AxisSplit, Box, Coords, Width, boxes_of, boxes_to_send
from arrayctx.distributed.flattening import (
    FlatTree,
    exchange_leaves,
    notify_exchange_on_error,
    require_context,
)
from arrayctx.distributed.mpi import MPI, checked_rank, is_integer, require_communicator
from arrayctx.distributed.patterns import NotifyPeersOnError
from arrayctx.lazy import tracing
from arrayctx.typing import Array
from arrayctx.util.caching import Handle

T = TypeVar("T")
EdgeMode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric"]


class _HaloPlan(NamedTuple):
    """What this rank sends, receives and assembles for a halo of given widths."""

    #: The boxes that tile the block and its halo, each with its owner's rank.
    boxes: list[tuple[Box, int]]
    #: How many of them lie along each axis, and the padding around them.
    counts: list[int]
    padding: list[Width]
    #: By rank, the boxes that this rank sends to it, and those that it receives from it.
    to_send: dict[int, list[Box]]
    to_receive: dict[int, list[Box]]
    #: The part of the assembled array that was asked for, or None if there is no halo.
    crop: tuple[slice, ...] | None
    #: Whether a chain of neighbours leads from each rank to every other.
    is_collective: bool


class CartesianGrid(Handle):
    """Splits the first ``len(shape)`` axes of arrays among the ranks of *comm*.

    Blocks are numbered in C order, as in MPI. If the cells do not divide evenly, the first blocks
    get one more each. Making a grid communicates nothing.

    :param shape: the number of cells along each axis of the whole grid.
    :param comm: the communicator. A Cartesian one supplies *periodic* and *dims* itself.
    :param periodic: whether the grid wraps around, for all axes or for each. By default it doesn't.
    :param dims: the number of blocks along each axis. The grid chooses where it is 0 or not given.
    """

    def __init__(
        self,
        shape: Sequence[int],
        *,
        comm: MPI.Comm,
        periodic: bool | Sequence[bool] | None = None,
        dims: Sequence[int] | None = None,
    ) -> None:
        require_communicator(comm)
        self.comm = comm
        #: The cells along each axis of the whole grid.
        self.shape: Shape = _counts("shape", shape)
        if comm.Get_topology() == MPI.CART:
            if periodic is not None or dims is not None:
                raise TypeError("a Cartesian communicator has its own dims and periodic: omit them")
            dims, periods, _ = MPI.Cartcomm(comm).Get_topo()
            periodic = [bool(each) for each in periods]
        #: The blocks along each axis.
        self.dims = _complete_dims(dims, self.shape, comm.size)
        if isinstance(periodic, str):
            raise TypeError(f"periodic must be a bool, or one for each axis, not {periodic!r}")
        self.periodic = tuple(map(bool, self._per_axis("periodic", periodic)))
        self._splits = list(map(AxisSplit, self.shape, self.dims, self.periodic))
        #: The position of this rank's block among the blocks.
        self.coords = self._coords_of(comm.rank)
        #: This rank's block is ``whole[slices]``.
        self.slices = self._block(self.coords)
        self.local_shape: Shape = _shape_of(self.slices)
        self._halos: dict[tuple[tuple[Width, ...], bool], _HaloPlan] = {}

    @overload
    def split(
        self, actx: ArrayContext, x: NDArray[np.number | np.bool_] | None, root: int | None = None
    ) -> Array: ...
    @overload
    def split(self, actx: ArrayContext, x: T | None, root: int | None = None) -> T: ...
    def split(self, actx: ArrayContext, x: object, root: int | None = None) -> object:
        """Return this rank's block of a whole field, as arrays of *actx*.

        :param x: a NumPy array whose shape begins with that of the grid, or a tree of such arrays.
        :param root: the only rank that has *x*, which sends the others their blocks. By default
            every rank has the whole of *x*, perhaps mapped from a file, and nothing is sent.
        """
        require_context(actx)
        if root is None:
            return actx.from_numpy(self._blocks_of(x, [self.coords])[0])
        root = checked_rank(root, self.comm, "root")
        _require_no_trace("split(root=...)")
        block = self._send_blocks(x) if root == self.comm.rank else self._receive_block(root)
        return actx.from_numpy(block)

    def with_halos(
        self,
        actx: ArrayContext,
        x: T,
        width: int | Sequence[int | tuple[int, int]],
        mode: EdgeMode = "constant",
        constant_values: Scalar = 0,
    ) -> T:
        """Return this rank's block *x*, grown by the cells around it, corners included.

        :param x: an array whose shape begins with :attr:`local_shape`, or a tree of such arrays.
        :param width: how many cells to add: one number for all axes, or for each axis a number or a
            pair for its two sides. It may exceed the size of a block.
        :param mode: how ``numpy.pad`` makes the cells beyond an edge that is not periodic.
        :param constant_values: the value of those cells if the mode is ``"constant"``.
        """
        if mode not in get_args(EdgeMode):
            raise ValueError(
                f"mode must be one of {get_args(EdgeMode)}, not {mode!r}. To wrap around, make "
                "the grid periodic."
            )
        key = tuple(self._widths(width)), mode in ("reflect", "symmetric")
        if key not in self._halos:
            self._halos[key] = self._plan_halos(*key)
        halos, rank = self._halos[key], self.comm.rank
        to_send, to_receive = halos.to_send, halos.to_receive

        with notify_exchange_on_error(self.comm, "with_halos", "halos", to_send, to_receive):
            flat = FlatTree(actx, x)
            specs = self._checked_specs(flat.specs(), self.local_shape, "this rank's block")
            arrays = flat.arrays()
            sends = {
                peer: {
                    f"halo {k} of {path}": array[box.slices]
                    for path, array in arrays.items()
                    for k, box in enumerate(wanted)
                }
                for peer, wanted in to_send.items()
            }
        receives = {
            owner: {
                f"halo {k} of {path}": _resized(spec, box.shape)
                for path, spec in specs.items()
                for k, box in enumerate(wanted)
            }
            for owner, wanted in to_receive.items()
        }
        received = exchange_leaves(
            actx, self.comm, "with_halos", "halos", sends, receives, halos.is_collective
        )

        def grown(array: Array) -> Array:
            parts = [
                array[box.slices] if owner == rank else next(received[owner])
                for box, owner in halos.boxes
            ]
            whole = _concatenate_boxes(actx, parts, halos.counts)
            for axis, padding in enumerate(halos.padding):
                if any(padding):
                    sides = [padding if k == axis else (0, 0) for k in range(array.ndim)]
                    how = "wrap" if self.periodic[axis] else mode
                    value = {"constant_values": constant_values} if how == "constant" else {}
                    whole = actx.np.pad(whole, sides, how, **value)
            return actx.np.copy(whole) if halos.crop is None else whole[halos.crop]

        return flat.unflatten(map(grown, arrays.values()))

    @overload
    def gather(self, actx: ArrayContext, x: Array, root: int = 0) -> NDArray[np.number] | None: ...
    @overload
    def gather(self, actx: ArrayContext, x: T, root: int = 0) -> T | None: ...
    def gather(self, actx: ArrayContext, x: object, root: int = 0) -> object:
        """Join the blocks *x* of all ranks into the whole field, on the rank *root*.

        :param x: an array whose shape begins with :attr:`local_shape`, or a tree of such arrays.
        :returns: a tree like *x* of NumPy arrays on *root*, and None on the other ranks.
        """
        require_context(actx)
        _require_no_trace("gather()")
        root, comm = checked_rank(root, self.comm, "root"), self.comm
        with NotifyPeersOnError(lambda: patterns.gather(comm, {}, root)):
            flat = FlatTree(NumpyArrayContext(), actx.to_numpy(x))
            specs = self._checked_specs(flat.specs(), self.local_shape, "this rank's block")
            own = cast(list[HostArray], list(flat.arrays().values()))
        if comm.rank != root:
            patterns.gather(comm, {comm.rank: specs}, root).run(own)
            return None
        blocks = {rank: self._block(self._coords_of(rank)) for rank in range(self.comm.size)}
        contents = {
            rank: {path: _resized(spec, _shape_of(block)) for path, spec in specs.items()}
            for rank, block in blocks.items()
        }
        received = iter(patterns.gather(comm, contents, root).run(()))
        wholes = [np.empty(_resized(s, self.shape).shape, s.dtype) for s in specs.values()]
        for rank, block in blocks.items():
            for whole, mine in zip(wholes, own, strict=True):
                whole[block] = mine if rank == root else next(received)
        return flat.with_leaves(wholes)

    def __repr__(self) -> str:
        return f"<CartesianGrid of {self._layout}, at {self.coords}>"

    @property
    def _layout(self) -> str:
        return f"{self.shape} cells in {self.dims} blocks"

    def _plan_halos(self, wanted: Sequence[Width], is_mirrored: bool) -> _HaloPlan:
        # A halo on one side may mirror cells that lie as far out on the block's other side. So
        # fetch the greater width on both sides, and crop the result.
        widths = [
            (max(each), max(each)) if is_mirrored and not wraps else each
            for each, wraps in zip(wanted, self.periodic, strict=True)
        ]
        crop = tuple(
            slice(taken[0] - before, taken[0] + length + after)
            for taken, (before, after), length in zip(widths, wanted, self.local_shape, strict=True)
        )
        axes = list(zip(self._splits, self.coords, widths, strict=True))
        windows = [split.window(at, own) for split, at, own in axes]
        boxes = [(each, self._rank_at(each.owner)) for each in boxes_of(windows)]
        to_receive: dict[int, list[Box]] = {}
        for box, owner in boxes:
            if owner != self.comm.rank:
                to_receive.setdefault(owner, []).append(box)
        return _HaloPlan(
            boxes,
            list(map(len, windows)),
            [split.padding(at, own) for split, at, own in axes],
            {
                self._rank_at(k): each
                for k, each in boxes_to_send(self._splits, self.coords, widths)
            },
            to_receive,
            crop if any(map(any, widths)) else None,
            all(any(own) or split.count == 1 for split, _, own in axes),
        )

    def _send_blocks(self, x: object) -> object:
        """Send the other ranks their blocks of *x*, and return this rank's.

        The blocks are pickled, since the other ranks do not know their structure and dtypes.
        """
        comm = self.comm
        with NotifyPeersOnError(lambda: patterns.scatter(comm, {}, comm.rank)):
            blocks = self._blocks_of(x, [self._coords_of(rank) for rank in range(comm.size)])
            pickles = {
                rank: np.frombuffer(pickle.dumps((self._layout, block)), np.uint8)
                for rank, block in enumerate(blocks)
                if rank != comm.rank
            }
        sizes = {rank: each.size for rank, each in pickles.items()}
        patterns.scatter(comm, sizes, comm.rank).run(list(pickles.values()))
        return blocks[comm.rank]

    def _receive_block(self, root: int) -> object:
        (pickled,) = patterns.scatter(self.comm, {}, root).run(())
        layout, block = pickle.loads(pickled.data)
        if layout != self._layout:
            raise MessageMismatchError(
                f"rank {root} has {layout}, but rank {self.comm.rank} {self._layout}"
            )
        return block

    def _coords_of(self, rank: int) -> Coords:
        return tuple(map(int, np.unravel_index(rank, self.dims)))

    def _rank_at(self, coords: Coords) -> int:
        return int(np.ravel_multi_index(coords, self.dims))

    def _block(self, coords: Coords) -> tuple[slice[int, int, None], ...]:
        return tuple(map(AxisSplit.block, self._splits, coords))

    def _blocks_of(self, x: object, places: Sequence[Coords]) -> list[object]:
        """For each of *places*, a tree like *x* with views of that block."""
        flat = FlatTree(NumpyArrayContext(), x)
        if not self._checked_specs(flat.specs(), self.shape, "the grid"):
            raise TypeError("split() got no array. If only one rank has it, pass root.")
        arrays = cast(list[HostArray], list(flat.arrays().values()))
        return [flat.with_leaves(each[self._block(coords)] for each in arrays) for coords in places]

    def _checked_specs(
        self, specs: Mapping[str, ArraySpec], shape: Shape, what: str
    ) -> Mapping[str, ArraySpec]:
        """*specs*, if all their shapes begin with *shape*, which is that of *what*."""
        for path, spec in specs.items():
            if spec.shape[: len(shape)] != shape:
                raise ValueError(
                    f"{path} has the shape {spec.shape} on rank {self.comm.rank}, which does not "
                    f"begin with that of {what}, {shape}"
                )
        return specs

    def _per_axis(self, name: str, values: object) -> list[object]:
        """An entry for each axis, from an argument that gives one for all axes or one for each."""
        if not is_several(values):
            return [values] * len(self.shape)
        if not isinstance(values, Sequence | np.ndarray) or len(values) != len(self.shape):
            raise ValueError(
                f"{name} needs an entry for each of {len(self.shape)} axes: {values!r}"
            )
        return list(values)

    def _widths(self, width: object) -> list[Width]:
        given = self._per_axis("width", width)
        pairs = [each if is_several(each) else (each, each) for each in given]
        if not all(map(_are_integers, pairs)):
            raise TypeError(f"width must consist of integers, but is {width!r}")
        sides = [_counts("width", each) for each in pairs]
        if any(len(each) != 2 for each in sides):
            raise ValueError(f"width must have a number or a pair for each axis, but is {width!r}")
        return [(before, after) for before, after in sides]


def _concatenate_boxes(actx: ArrayContext, boxes: list[Array], counts: Sequence[int]) -> Array:
    """Join *boxes*, which are in C order with ``counts[axis]`` of them along each axis."""
    for axis, count in reversed(list(enumerate(counts))):
        rows = [boxes[k : k + count] for k in range(0, len(boxes), count)]
        boxes = [actx.np.concatenate(row, axis) if count > 1 else row[0] for row in rows]
    (whole,) = boxes
    return whole


def _require_no_trace(what: str) -> None:
    if (trace := tracing.current.trace) is not None:
        raise TracedValueError(
            f"{what} moves NumPy arrays, and cannot be compiled. Call it outside {trace.name}()."
        )


def _are_integers(values: object) -> TypeGuard[Sequence[SupportsIndex]]:
    is_sequence = isinstance(values, Sequence | np.ndarray) and is_several(values)
    return is_sequence and all(map(is_integer, cast(Sequence[object], values)))


def _counts(name: str, values: object) -> tuple[int, ...]:
    """The argument *values* as a tuple, if it has one or more integers and none is negative."""
    if not _are_integers(values):
        raise TypeError(f"{name} must be a sequence of integers, not {values!r}")
    counts = tuple(map(operator.index, values))
    if not counts or min(counts) < 0:
        raise ValueError(f"{name} cannot be empty or negative, but is {counts}")
    return counts


def _complete_dims(dims: Sequence[int] | None, shape: Shape, ranks: int) -> tuple[int, ...]:
    """The number of blocks along each axis, where *dims* leaves some or all of them open.

    Each remaining prime factor of *ranks* splits the open axis whose blocks are the longest.
    """
    counts = [0] * len(shape) if dims is None else list(_counts("dims", dims))
    if len(counts) != len(shape):
        raise ValueError(f"a grid of the shape {shape} cannot have the dims {tuple(counts)}")
    free = [k for k, count in enumerate(counts) if not count]
    rest, spare = divmod(ranks, math.prod(filter(None, counts)))
    if spare or (rest != 1 and not free):
        raise ValueError(f"the dims {tuple(counts)} do not give one block to each of {ranks} ranks")
    counts = [count or 1 for count in counts]
    for prime in MPI.Compute_dims(rest, rest.bit_length()) if free else ():
        counts[max(free, key=lambda k: shape[k] / counts[k])] *= prime
    if any(map(operator.gt, counts, shape)):
        raise ValueError(
            f"{shape} cells are too few for {tuple(counts)} blocks. Pass other dims, or use fewer "
            "ranks."
        )
    return tuple(counts)


def _shape_of(block: Sequence[slice[int, int, None]]) -> Shape:
    return tuple(each.stop - each.start for each in block)


def _resized(spec: ArraySpec, leading: Shape) -> ArraySpec:
    """*spec* with other lengths for its first axes."""
    return spec._replace(shape=(*leading, *spec.shape[len(leading) :]))
