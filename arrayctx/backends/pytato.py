"""The base of the pytato contexts: what they add to ``lazy-opencl`` and ``lazy-jax``."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import pytato as pt

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.driver.evaluations import Hook
from arrayctx.graph import Graph
from arrayctx.interop.pytato.reading import read, translate_hints
from arrayctx.interop.pytato.writing import placeholders, to_pytato
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.namespace.call import RoutineCall

#: Outside ``compile``, once ``transform_dag`` has left this many graphs of one structure unchanged,
#: it gets no more of them. Converting to pytato and back takes far longer than evaluating a small
#: graph.
TRIALS = 3
#: The most entries of a NumPy array that is taken for a vector of parameters. A larger one is more
#: likely a field that the user has not moved to the context.
MAX_SPREAD_ENTRIES = 256


class PytatoArrayContext(LazyArrayContext):
    """A lazy context that takes pytato's arrays as its own, and shows its graphs as pytato's."""

    def transform_dag(self, dag: pt.DictOfNamedArrays) -> pt.DictOfNamedArrays:
        """Override this to change each graph, as a pytato DAG, before it is built.

        The result must have the same names, shapes and dtypes.
        """
        return dag

    @property
    def _hook(self) -> Hook:
        hook = super()._hook
        if hook.function is PytatoArrayContext.transform_dag:
            return hook._replace(trials=0)
        return hook._replace(trials=TRIALS) if self._compiler.options["host_work"] else hook

    def _transform(self, graph: Graph) -> Graph:
        if getattr(self.transform_dag, "__func__", None) is not PytatoArrayContext.transform_dag:
            dag = to_pytato(graph, self)
            result = self.transform_dag(dag)
            if not isinstance(result, Mapping):
                raise TypeError(
                    "transform_dag must return a pytato.DictOfNamedArrays, not "
                    f"{type(result).__name__}"
                )
            if not _has_same_arrays(result, dag):
                graph = read(result, self, placeholders(graph))
        return translate_hints(graph)

    def _apply(self, call: RoutineCall) -> object:
        """As in pytato, ``t * velocity`` of a 0-d array and a NumPy vector is an object array."""
        if len(call.operands) == 2 and (vector := _parameters_among(call)) is not None:
            result = np.empty(vector.shape, object)
            for index, entry in np.ndenumerate(vector):
                operands = [entry if each is vector else each for each in call.operands]
                result[index] = super()._apply(call.on(operands))
            return result
        return super()._apply(call)

    def _thaw(self, array: object) -> LazyArray:
        return super()._thaw(self._converted([array])[0] if isinstance(array, pt.Array) else array)

    def _retag(self, array: object, change: Callable[[ArraySpec], ArraySpec]) -> object:
        return super()._retag(self._converted([array])[0], change)

    def _converted(self, leaves: list[object]) -> list[object]:
        """*leaves* with pytato's arrays converted, all at once so that they keep sharing work."""
        foreign = {str(k): each for k, each in enumerate(leaves) if isinstance(each, pt.Array)}
        if not foreign:
            return leaves
        own = {name: LazyArray(self, x.spec, x) for name, x in read(foreign, self, {}).items()}
        return [own.get(str(k), each) for k, each in enumerate(leaves)]


def _parameters_among(call: RoutineCall) -> HostArray | None:
    """The small NumPy array that meets a 0-d lazy array in an elementwise *call*, if any."""
    for own, other in (call.operands, call.operands[::-1]):
        if type(other) is np.ndarray and isinstance(own, LazyArray) and not own.ndim:
            fits = other.ndim > 0 and other.size <= MAX_SPREAD_ENTRIES
            is_pointwise = call.routine.is_elementwise or call.routine.name == "power_operator"
            return other if fits and is_pointwise else None
    return None


def _has_same_arrays(result: Mapping[str, pt.Array], dag: pt.DictOfNamedArrays) -> bool:
    return result is dag or (
        isinstance(result, pt.DictOfNamedArrays)
        and set(result) == set(dag)
        and all(result[name].expr is dag[name].expr for name in dag)
    )
