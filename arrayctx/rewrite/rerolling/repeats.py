"""Finds loop nests in a sequence of steps, from the inside out.

Where the keys of the sequence repeat with some period, and each trip gets its inputs in the same
way, the stretch becomes one item. The search then goes on in the shorter sequence.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrayctx.rewrite.rerolling.steps import Keys, Step

MIN_TRIPS = 3
#: A trip may read what was made this many trips before it, as a multistep method does.
MAX_DELAY = 3
#: A period is found if some key occurs at most this often in it.
_MAX_OCCURRENCES = 4
#: A loop stacks at most so many values of each trip, with so many bytes in all.
MAX_COLLECTED, MAX_COLLECTED_BYTES = 8, 1 << 28


class Place(NamedTuple):
    """An output of an item of a trip, so many trips ago."""

    item: int
    output: int
    delay: int


#: Where an item gets an input: from the loop, from before it, or as a number of each trip's own.
Wire: TypeAlias = Place | Literal["captured", "number"]


@dataclass(eq=False)
class Repeat:
    """One run of a loop. Those with the same key have the same wires, carries and results."""

    trips: list[Sequence[Item]]
    #: For each input of each item.
    wires: tuple[tuple[Wire, ...], ...]
    carries: tuple[Place, ...]
    #: The first value of each carry, and then the value on each wire that is captured.
    inputs: list[Step]
    #: The carries that are read after the loop.
    results: tuple[Place, ...]
    #: What is kept of every trip, as by a list.
    collected: tuple[Place, ...]
    #: The last value of each result, and then all the values of each place that is collected.
    outputs: list[Step]
    key: int = -1

    @property
    def end(self) -> int:
        return self.trips[-1][-1].end


Item: TypeAlias = Step | Repeat


def with_repeats(items: list[Item], keys: Keys) -> list[Item]:
    """*items*, with a :class:`Repeat` for each stretch that is one."""
    tried: set[tuple[Item, int, int]] = set()
    while found := _shortest_repeats(items, tried):
        old, items, done = items, [], 0
        for start, repeat in found:
            body = tuple(item.key for item in repeat.trips[0])
            repeat.key = keys[
                body, repeat.wires, repeat.results, repeat.collected, len(repeat.outputs)
            ]
            items += [*old[done:start], repeat]
            done = start + len(repeat.trips) * len(body)
        items += old[done:]
    return items


def _shortest_repeats(
    items: Sequence[Item], tried: set[tuple[Item, int, int]]
) -> list[tuple[int, Repeat]]:
    """Those with the shortest period for which there are any, each with its start."""
    keys = np.array([item.key for item in items])
    for period in _periods(keys):
        found, done = [], 0
        for first, stop in _runs(keys, period):
            start = max(first, done)
            if stop - start < MIN_TRIPS * period or (items[start], period, stop - start) in tried:
                continue
            tried.add((items[start], period, stop - start))
            start += _narrowest_cut(items[start : start + 3 * period], period)
            while stop - start >= MIN_TRIPS * period:
                if (repeat := _repeat(items, range(start, stop - period + 1, period))) is None:
                    start += period
                else:
                    found.append((start, repeat))
                    start = done = start + len(repeat.trips) * period
        if found:
            return found
    return []


def _periods(keys: NDArray[np.int64]) -> list[int]:
    """The distances between equal keys, from the least on."""
    order = np.argsort(keys, kind="stable")
    distances = [
        (order[k:] - order[:-k])[keys[order[k:]] == keys[order[:-k]]]
        for k in range(1, _MAX_OCCURRENCES + 1)
    ]
    counts = np.bincount(np.concatenate(distances))[: len(keys) // MIN_TRIPS + 1]
    return list(map(int, np.flatnonzero(counts >= MIN_TRIPS - 1)))


def _runs(keys: NDArray[np.int64], period: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each long stretch in which *keys* have that period."""
    sample = keys[::period]
    if not ((sample[2:] == sample[1:-1]) & (sample[2:] == sample[:-2])).any():
        return
    changes = np.diff(keys[period:] == keys[:-period], prepend=False, append=False)
    edges = np.add(np.flatnonzero(changes).reshape(-1, 2), (0, period))
    yield from edges[edges[:, 1] - edges[:, 0] >= MIN_TRIPS * period].tolist()


def _narrowest_cut(items: Sequence[Item], period: int) -> int:
    """Where in three periods a trip should begin, so that it carries the fewest arrays."""
    ends = [item.end for item in items]
    changes = np.zeros((3 * period + 1, 2), np.int64)
    for position, item in enumerate(items[: 2 * period]):
        for output in item.outputs:
            last = min(bisect_left(ends, output.last_use), position + period)
            changes[position + 1] += 1, output.node.nbytes
            changes[last + 1] -= 1, output.node.nbytes
    alive = changes.cumsum(axis=0)[period : 2 * period].tolist()
    return min(range(period), key=alive.__getitem__)


def _repeat(items: Sequence[Item], starts: range) -> Repeat | None:
    """The longest loop whose trips begin at the first of these *starts*."""
    trips = [items[at : at + starts.step] for at in starts[: MAX_DELAY + 1]]
    if (wires := _wires(trips)) is None:
        return None
    model, first = trips[-1], dict[Place, Step]()
    collected = _collected(items, starts)
    trips = []
    for number, at in enumerate(starts):
        trips.append(items[at : at + starts.step])
        is_alike = all(_at(trips[-1], x).node.shape == _at(model, x).node.shape for x in collected)
        if not (is_alike and _follows(trips, wires, model, first)):
            trips.pop()
            break
        if not _escaping(items, starts, number) <= {*collected}:
            break

    delayed = {w for each in wires for w in each if isinstance(w, Place) and w.delay}
    carries = sorted({w._replace(delay=d + 1) for w in delayed for d in range(w.delay)})
    # If more is needed afterwards than is carried, the last trips stay out of the loop.
    while len(trips) >= MIN_TRIPS:
        if (results := _read_later(trips, collected)).keys() <= {*carries}:
            break
        trips.pop()
    if len(trips) < MIN_TRIPS:
        return None
    captured = [
        x
        for item, own in zip(model, wires, strict=True)
        for x, wire in zip(item.inputs, own, strict=True)
        if wire == "captured"
    ]
    inputs = [*(first[each] for each in carries), *captured]
    outputs = [*results.values(), *(_at(trip, place) for place in collected for trip in trips)]
    return Repeat(trips, wires, tuple(carries), inputs, tuple(results), collected, outputs)


def _at(trip: Sequence[Item], place: Place) -> Step:
    return trip[place.item].outputs[place.output]


def _escaping(items: Sequence[Item], starts: range, number: int) -> set[Place]:
    """What one trip makes that is read too late to be carried."""
    if number + MAX_DELAY >= len(starts):
        return set()
    horizon = items[starts[number + MAX_DELAY] + starts.step - 1].end
    trip = items[starts[number] : starts[number] + starts.step]
    return {
        Place(position, k, 0)
        for position, item in enumerate(trip)
        for k, output in enumerate(item.outputs)
        if output.last_use > horizon
    }


def _collected(items: Sequence[Item], starts: range) -> tuple[Place, ...]:
    """What escapes from each of the first trips, if it can be stacked."""
    places = sorted(set.intersection(*(_escaping(items, starts, k) for k in range(MIN_TRIPS))))
    nodes = [_at(items[starts[0] : starts[1]], each).node for each in places]
    fits = len(starts) * sum(x.nbytes for x in nodes) <= MAX_COLLECTED_BYTES
    are_arrays = not any(x.op.has_several_results for x in nodes)
    return tuple(places) if fits and are_arrays and len(places) <= MAX_COLLECTED else ()


def _wires(trips: Sequence[Sequence[Item]]) -> tuple[tuple[Wire, ...], ...] | None:
    """Those of the last of *trips*. None if it would have to carry what is no array."""
    places: dict[Step, Wire] = dict(_outputs(trips, 0))
    wires = []
    for item in trips[-1]:
        own = [places.get(x, "number" if x.is_number else "captured") for x in item.inputs]
        for x, wire in zip(item.inputs, own, strict=True):
            if x.node.op.has_several_results and not (isinstance(wire, Place) and not wire.delay):
                return None
        wires.append(tuple(own))
    return tuple(wires)


def _follows(
    trips: Sequence[Sequence[Item]],
    wires: Sequence[Sequence[Wire]],
    model: Sequence[Item],
    first: dict[Place, Step],
) -> bool:
    """Whether the last of *trips* is wired like the *model*. It adds to the carries' *first*."""
    for item, like, own in zip(trips[-1], model, wires, strict=True):
        for x, other, wire in zip(item.inputs, like.inputs, own, strict=True):
            if wire == "number":
                is_alike = x.is_number
            elif wire == "captured":
                is_alike = x is other
            elif wire.delay and x.node.shape != other.node.shape:
                is_alike = False
            elif wire.delay < len(trips):
                is_alike = x is _at(trips[-1 - wire.delay], wire)
            else:
                place = wire._replace(delay=wire.delay - len(trips) + 1)
                is_alike = x is first.setdefault(place, x) and x.end < trips[0][0].end
            if not is_alike:
                return False
    return True


def _outputs(trips: Sequence[Sequence[Item]], delay: int) -> Iterator[tuple[Step, Place]]:
    """What the last few *trips* make. The very last has the given *delay*."""
    for back, trip in enumerate(trips[: -MAX_DELAY - 2 : -1], delay):
        for position, item in enumerate(trip):
            for k, output in enumerate(item.outputs):
                yield output, Place(position, k, back)


def _read_later(trips: Sequence[Sequence[Item]], collected: Sequence[Place]) -> dict[Place, Step]:
    end = trips[-1][-1].end
    later = ((x, place) for x, place in _outputs(trips, 1) if x.last_use > end)
    return {place: x for x, place in later if place._replace(delay=0) not in collected}
