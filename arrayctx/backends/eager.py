"""The base of the eager OpenCL and JAX contexts, which compile each call as a small program."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import numpy as np

from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import is_scalar
from arrayctx.driver.faults import MaybeUnverified
from arrayctx.driver.pipeline import Pipeline
from arrayctx.graph import Graph, Input, Node
from arrayctx.graph.provenance import caller
from arrayctx.namespace.call import HostValue, RoutineCall
from arrayctx.namespace.dispatch import Collector, collector, list_results
from arrayctx.rewrite.markers import without_markers
from arrayctx.rewrite.passes import default_passes, run_passes
from arrayctx.targets.base import B, Target
from arrayctx.util.caching import LRUCache, exact_key

#: A context's description of an array: all that a program for that array depends on.
D = TypeVar("D", bound=Hashable)

#: Makes the results of a call from the buffers of its array operands.
Runner = Callable[[Sequence[object]], list[object]]

#: A NumPy operand is part of a call's cache key. A call with a larger one than this is not cached.
MAX_KEY_BYTES = 1 << 16


class EagerArrayContext(ArrayContext, Generic[D, B]):
    """Runs each function of the namespace at once, through a cache of compiled calls.

    A call that has been seen before builds no graph. A call with a new number builds no kernel, and
    on OpenCL neither does one with a new shape.
    """

    def __init__(self, target: Target[B]) -> None:
        super().__init__()
        self._pipeline = Pipeline(target)
        self._calls: LRUCache[Hashable, tuple[Runner, Collector | None]] = LRUCache(4096)

    @abstractmethod
    def _take_apart(self, array: object) -> tuple[D, object]:
        """The description and the buffer of an operand. Raises an error for a foreign array."""

    @abstractmethod
    def _stand_in(self, op: Input, description: D) -> Node:
        """The node for an operand whose buffer is the input *op*."""

    @abstractmethod
    def _runner(self, results: list[Node], inputs: list[Input], views: bool) -> Runner:
        """How to compute *results*. With *views*, they may share memory with the operands."""

    def release_memory(self) -> None:
        self._pipeline.target.release_memory()

    def _apply(self, call: RoutineCall) -> object:
        descriptions: dict[int, D] = {}
        buffers, keys, small = [], [], True
        for position, operand in enumerate(call.operands):
            if is_scalar(operand) or (type(operand) is np.ndarray and operand.ndim == 0):
                keys.append(exact_key(operand))
            elif isinstance(operand, HostValue):
                small &= operand.array.nbytes <= MAX_KEY_BYTES
                keys.append(exact_key(operand.array) if small else None)
            else:
                descriptions[position], buffer = self._take_apart(operand)
                keys.append(descriptions[position])
                buffers.append(buffer)
        try:
            key = (call.key(), *keys) if small else None
        except TypeError:  # An argument such as a shape holds a device array.
            key = None
        known = self._calls.find(key)
        if known is None:
            known = self._prepare(call, descriptions)
            if key is not None:
                self._calls[key] = known
        run, collection = known
        return collection(run(buffers)) if collection else run(buffers)[0]

    def _prepare(
        self, call: RoutineCall, descriptions: dict[int, D]
    ) -> tuple[Runner, Collector | None]:
        inputs = {position: Input(f"operand{position}") for position in descriptions}
        result = call.build(
            lambda position: self._stand_in(inputs[position], descriptions[position])
        )
        runner = self._runner(list_results(result), list(inputs.values()), call.routine.views)
        return runner, collector(result) if isinstance(result, tuple | list) else None

    def _launcher(
        self, outputs: Sequence[Node], inputs: list[Input]
    ) -> Callable[[Sequence[MaybeUnverified[B]]], Sequence[MaybeUnverified[B]]]:
        """The program for *outputs*, with every constant passed at run time."""
        if not outputs:
            return lambda _: ()
        program = self._pipeline.program(
            run_passes(
                without_markers(Graph.of(*outputs)),
                default_passes() | self._pipeline.target.passes(),
            ),
            inputs,
            varies=lambda _: True,
        )
        # The program serves every line that makes this call.
        return (lambda buffers: program(buffers, caller())) if program.has_checks else program
