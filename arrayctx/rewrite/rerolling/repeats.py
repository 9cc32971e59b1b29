"""Finds loop nests in a sequence of steps, from the inside out.

Where the keys of the sequence repeat with some period, and each iteration gets its inputs in the
same way, those items are replaced by one :class:`Repeat`. The search then goes on in the shorter
sequence, where it finds the loops around those.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrayctx.rewrite.rerolling.steps import Keys, Step

MIN_ITERATIONS = 3
#: An iteration may read what was made this many iterations before it, as a multistep method does.
MAX_DELAY = 3
#: A period is found if some key occurs at most this often in it.
_MAX_OCCURRENCES = 4
#: The most values that a loop stacks per iteration, and the most bytes that they may take in all.
MAX_COLLECTED, MAX_COLLECTED_BYTES = 8, 1 << 28


class Place(NamedTuple):
    """Output number *output* of item number *item* in the body, *delay* iterations ago."""

    item: int
    output: int
    delay: int


#: Where an input of an item comes from: a place in the loop, a value from before the loop, or a
#: scalar that may differ in each iteration.
Wire: TypeAlias = Place | Literal["captured", "number"]


@dataclass(eq=False)
class Repeat:
    """One run of a loop. Repeats with the same key have the same wires, carries and results."""

    iterations: list[Sequence[Item]]
    #: The source of each input of each item in the body.
    wires: tuple[tuple[Wire, ...], ...]
    carries: tuple[Place, ...]
    #: The first value of each carry, and then the value on each wire that is captured.
    inputs: list[Step]
    #: The carries that are read after the loop.
    results: tuple[Place, ...]
    #: The values that are kept from every iteration, as when Python appends them to a list.
    collected: tuple[Place, ...]
    #: The last value of each result, and then all the values of each place that is collected.
    outputs: list[Step]
    key: int = -1

    @property
    def end(self) -> int:
        return self.iterations[-1][-1].end


Item: TypeAlias = Step | Repeat


def with_repeats(items: list[Item], keys: Keys) -> list[Item]:
    """*items*, with each periodic run replaced by a :class:`Repeat`, at any depth."""
    tried: set[tuple[Item, int, int]] = set()
    while found := _shortest_repeats(items, tried):
        old, items, done = items, [], 0
        for start, repeat in found:
            body = tuple(item.key for item in repeat.iterations[0])
            repeat.key = keys[
                body, repeat.wires, repeat.results, repeat.collected, len(repeat.outputs)
            ]
            items += [*old[done:start], repeat]
            done = start + len(repeat.iterations) * len(body)
        items += old[done:]
    return items


def _shortest_repeats(
    items: Sequence[Item], tried: set[tuple[Item, int, int]]
) -> list[tuple[int, Repeat]]:
    """The repeats of the shortest period that has any, each with its position in *items*."""
    keys = np.array([item.key for item in items])
    for period in _periods(keys):
        found, done = [], 0
        for first, stop in _runs(keys, period):
            start = max(first, done)
            length = stop - start
            if length < MIN_ITERATIONS * period or (items[start], period, length) in tried:
                continue
            tried.add((items[start], period, length))
            start += _narrowest_cut(items[start : start + 3 * period], period)
            while stop - start >= MIN_ITERATIONS * period:
                if (repeat := _repeat(items, range(start, stop - period + 1, period))) is None:
                    start += period
                else:
                    found.append((start, repeat))
                    start = done = start + len(repeat.iterations) * period
        if found:
            return found
    return []


def _periods(keys: NDArray[np.int64]) -> list[int]:
    """The candidate periods in ascending order: the distances that recur between equal keys."""
    order = np.argsort(keys, kind="stable")
    distances = [
        (order[k:] - order[:-k])[keys[order[k:]] == keys[order[:-k]]]
        for k in range(1, _MAX_OCCURRENCES + 1)
    ]
    counts = np.bincount(np.concatenate(distances))[: len(keys) // MIN_ITERATIONS + 1]
    return list(map(int, np.flatnonzero(counts >= MIN_ITERATIONS - 1)))


def _runs(keys: NDArray[np.int64], period: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each run in which *keys* have that period for enough iterations."""
    sample = keys[::period]
    if not ((sample[2:] == sample[1:-1]) & (sample[2:] == sample[:-2])).any():
        return
    changes = np.diff(keys[period:] == keys[:-period], prepend=False, append=False)
    edges = np.add(np.flatnonzero(changes).reshape(-1, 2), (0, period))
    yield from edges[edges[:, 1] - edges[:, 0] >= MIN_ITERATIONS * period].tolist()


def _narrowest_cut(items: Sequence[Item], period: int) -> int:
    """The offset within a period at which to begin the body, so that it has the fewest carries.

    *items* spans three periods. Among equally many carries, the fewest bytes win.
    """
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
    """The longest loop whose iterations begin at ``starts[0]``, ``starts[1]`` and so on."""
    iterations = [items[at : at + starts.step] for at in starts[: MAX_DELAY + 1]]
    if (wires := _wires(iterations)) is None:
        return None
    model, first = iterations[-1], dict[Place, Step]()
    collected = _collected(items, starts)
    iterations = []
    for number, at in enumerate(starts):
        iterations.append(items[at : at + starts.step])
        is_alike = all(
            _at(iterations[-1], x).node.shape == _at(model, x).node.shape for x in collected
        )
        if not (is_alike and _follows(iterations, wires, model, first)):
            iterations.pop()
            break
        if not _escaping(items, starts, number) <= {*collected}:
            break

    delayed = {w for each in wires for w in each if isinstance(w, Place) and w.delay}
    carries = sorted({w._replace(delay=d + 1) for w in delayed for d in range(w.delay)})
    # Only carries can be read after the loop. Peel off last iterations until nothing else is.
    while len(iterations) >= MIN_ITERATIONS:
        if (results := _read_later(iterations, collected)).keys() <= {*carries}:
            break
        iterations.pop()
    if len(iterations) < MIN_ITERATIONS:
        return None
    captured = [
        x
        for item, own in zip(model, wires, strict=True)
        for x, wire in zip(item.inputs, own, strict=True)
        if wire == "captured"
    ]
    inputs = [*(first[each] for each in carries), *captured]
    outputs = [*results.values(), *(_at(each, place) for place in collected for each in iterations)]
    return Repeat(iterations, wires, tuple(carries), inputs, tuple(results), collected, outputs)


def _at(iteration: Sequence[Item], place: Place) -> Step:
    return iteration[place.item].outputs[place.output]


def _escaping(items: Sequence[Item], starts: range, number: int) -> set[Place]:
    """The outputs of iteration *number* that are read more than ``MAX_DELAY`` iterations later."""
    if number + MAX_DELAY >= len(starts):
        return set()
    horizon = items[starts[number + MAX_DELAY] + starts.step - 1].end
    iteration = items[starts[number] : starts[number] + starts.step]
    return {
        Place(position, k, 0)
        for position, item in enumerate(iteration)
        for k, output in enumerate(item.outputs)
        if output.last_use > horizon
    }


def _collected(items: Sequence[Item], starts: range) -> tuple[Place, ...]:
    """The places that escape from each of the first iterations, if they can all be stacked."""
    places = sorted(set.intersection(*(_escaping(items, starts, k) for k in range(MIN_ITERATIONS))))
    nodes = [_at(items[starts[0] : starts[1]], each).node for each in places]
    fits = len(starts) * sum(x.nbytes for x in nodes) <= MAX_COLLECTED_BYTES
    are_arrays = not any(x.op.has_several_results for x in nodes)
    return tuple(places) if fits and are_arrays and len(places) <= MAX_COLLECTED else ()


def _wires(iterations: Sequence[Sequence[Item]]) -> tuple[tuple[Wire, ...], ...] | None:
    """The sources of the inputs of the last of *iterations*.

    None if a call, loop or branch and one of its results would lie in different iterations.
    """
    places: dict[Step, Wire] = dict(_outputs(iterations, 0))
    wires = []
    for item in iterations[-1]:
        own = [places.get(x, "number" if x.is_number else "captured") for x in item.inputs]
        for x, wire in zip(item.inputs, own, strict=True):
            if x.node.op.has_several_results and not (isinstance(wire, Place) and not wire.delay):
                return None
        wires.append(tuple(own))
    return tuple(wires)


def _follows(
    iterations: Sequence[Sequence[Item]],
    wires: Sequence[Sequence[Wire]],
    model: Sequence[Item],
    first: dict[Place, Step],
) -> bool:
    """Whether the last of *iterations* is wired like the *model*.

    It records in *first* the initial value of each carry that this iteration is the first to read.
    """
    for item, like, own in zip(iterations[-1], model, wires, strict=True):
        for x, other, wire in zip(item.inputs, like.inputs, own, strict=True):
            if wire == "number":
                is_alike = x.is_number
            elif wire == "captured":
                is_alike = x is other
            elif wire.delay and x.node.shape != other.node.shape:
                is_alike = False
            elif wire.delay < len(iterations):
                is_alike = x is _at(iterations[-1 - wire.delay], wire)
            else:
                place = wire._replace(delay=wire.delay - len(iterations) + 1)
                is_alike = x is first.setdefault(place, x) and x.end < iterations[0][0].end
            if not is_alike:
                return False
    return True


def _outputs(iterations: Sequence[Sequence[Item]], delay: int) -> Iterator[tuple[Step, Place]]:
    """The outputs of the last few *iterations*, with their places. The last has this *delay*."""
    for back, iteration in enumerate(iterations[: -MAX_DELAY - 2 : -1], delay):
        for position, item in enumerate(iteration):
            for k, output in enumerate(item.outputs):
                yield output, Place(position, k, back)


def _read_later(
    iterations: Sequence[Sequence[Item]], collected: Sequence[Place]
) -> dict[Place, Step]:
    """The values that are read after the loop and are not *collected*, by their places."""
    end = iterations[-1][-1].end
    later = ((x, place) for x, place in _outputs(iterations, 1) if x.last_use > end)
    return {place: x for x, place in later if place._replace(delay=0) not in collected}
