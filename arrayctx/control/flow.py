"""Checks the arguments of loops, branches and host calls, and runs them as plain Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, SupportsIndex, TypeAlias, TypeVar, cast

import numpy as np

from arrayctx.containers.trees import attached
from arrayctx.control.arguments import optional_count, require_callable
from arrayctx.control.host import HostFunction
from arrayctx.control.tree_types import TreeType, describe, spec_of
from arrayctx.core.dtypes import PYTHON_TYPES, is_scalar
from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import RunningLoop
from arrayctx.graph.build.calls import ENDLESS
from arrayctx.typing import Array
from arrayctx.util.records import record

if TYPE_CHECKING:
    from arrayctx.context import ArrayContext

R = TypeVar("R")

#: Takes the counter, the carry and a row, and gives the next carry and a row to stack.
Step: TypeAlias = Callable[[int, object, object], tuple[object, object]]

#: An eager context stacks this many rows at a time, so that one program serves any number.
_STACKED_AT_ONCE = 32


@record
class LoopCall:
    """A ``fori_loop``, ``while_loop`` or ``scan``, in one common form."""

    name: str
    step: Step
    carry: TreeType
    #: The maximum number of iterations, as a Python integer or a traced one. None means no limit.
    count: int | None = None
    #: Takes a carry, and says whether there is to be another iteration.
    test: Callable[[object], object] | None = None
    #: The arrays that a scan takes one row of in each iteration.
    sliced: TreeType | None = None
    reverse: bool = False
    checkpoints: int | None = None


class EagerControlFlow:
    """Runs loops, branches and host calls at once, for one context."""

    def __init__(self, actx: ArrayContext) -> None:
        self._actx = actx

    def fori_loop(
        self,
        lower: object,
        upper: object,
        body: Callable[[int, object], object],
        init: object,
        checkpoints: SupportsIndex | None,
    ) -> object:
        body = self._body("fori_loop", "body_fun", body)
        kept = optional_count("fori_loop", "checkpoints", checkpoints, 1)
        first, stop = (
            self._integer("fori_loop", "lower", lower),
            self._integer("fori_loop", "upper", upper),
        )
        from_zero = is_scalar(first) and first == 0

        def step(counter: int, carry: object, _: object) -> tuple[object, object]:
            return body(counter if from_zero else first + counter, carry), None

        count = stop if from_zero else stop - first
        if is_scalar(count) and count <= 0:
            return init
        return self._loop(
            LoopCall("fori_loop", step, self._carry("fori_loop", init), count, checkpoints=kept)
        )[0]

    def while_loop(
        self,
        test: Callable[[object], object],
        body: Callable[[object], object],
        init: object,
        max_steps: SupportsIndex | None,
        checkpoints: SupportsIndex | None,
    ) -> object:
        test = self._body("while_loop", "cond_fun", test)
        body = self._body("while_loop", "body_fun", body)
        call = LoopCall(
            "while_loop",
            lambda _, carry, __: (body(carry), None),
            self._carry("while_loop", init),
            test=lambda carry: self._truth("while_loop", "the result of cond_fun", test(carry)),
            count=optional_count("while_loop", "max_steps", max_steps, 0),
            checkpoints=optional_count("while_loop", "checkpoints", checkpoints, 1),
        )
        return self._loop(call)[0]

    def scan(
        self,
        f: Callable[[object, object], object],
        init: object,
        xs: object,
        length: SupportsIndex | None,
        reverse: bool,
        checkpoints: SupportsIndex | None,
    ) -> tuple[object, object]:
        f = self._body("scan", "f", f)
        sliced = self._own(xs, "xs")

        def step(_: int, carry: object, row: object) -> tuple[object, object]:
            result = f(carry, row)
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError(f"scan: f must return a pair (carry, y), not {describe(result)}")
            return result[0], result[1]

        count, kept = (
            _scan_length(sliced, length),
            optional_count("scan", "checkpoints", checkpoints, 1),
        )
        return self._loop(
            LoopCall(
                "scan", step, self._carry("scan", init), count, None, sliced, bool(reverse), kept
            )
        )

    def cond(
        self,
        pred: object,
        if_true: Callable[..., object],
        if_false: Callable[..., object],
        operands: Sequence[object],
    ) -> object:
        branches = {"false_fun": if_false, "true_fun": if_true}
        return self._choose("cond", self._truth("cond", "pred", pred), branches, operands)

    def switch(
        self, index: object, branches: Sequence[Callable[..., object]], operands: Sequence[object]
    ) -> object:
        if not isinstance(branches, Iterable):
            raise TypeError(
                f"switch: branches must be a list of functions, not {describe(branches)}"
            )
        named = {f"branches[{k}]": each for k, each in enumerate(branches)}
        if not named:
            raise ValueError("switch: there must be at least one branch")
        return self._choose("switch", self._integer("switch", "index", index), named, operands)

    def host_call(self, f: Callable[..., object], like: object, args: Sequence[object]) -> object:
        require_callable("host_call", "f", f)
        wanted = TreeType(like, "like")
        if like is not None and not wanted.specs:
            raise TypeError(
                "host_call: like must be None, or arrays with the results' shapes and dtypes, "
                f"not {describe(like)}"
            )
        given = TreeType(tuple(args), "args")
        results = self._call(HostFunction(f, like, tuple(args)), given.first)
        return self._actx.thaw(wanted.build(results)) if results else None

    # What the lazy contexts override

    def _body(self, name: str, parameter: str, f: Callable[..., R]) -> Callable[..., R]:
        """What to call for the argument *f* of a loop or branch."""
        require_callable(name, parameter, f)
        return f

    def _loop(self, call: LoopCall) -> tuple[object, object]:
        """The last carry, and the stacked rows."""
        carry, sliced = call.carry, call.sliced
        if sliced and call.count == 0:  # Only a trace can tell the types of the rows.
            return carry.build(carry.first), self._actx._traced(
                lambda lazy: lazy._control._loop(call)[1]
            )
        state, stacked = carry.build(map(self._unshared, carry.first)), _Rows(self._actx)
        counters = _counters(call)
        if counters and call.test and not call.test(state):  # As in a trace, this comes before it.
            counters = range(0)
        with RunningLoop(call.name) as loop:
            for counter in counters:
                if loop.trips and call.test and not call.test(state):
                    break
                row = sliced and sliced.build(
                    self._unshared(cast(Array, x)[counter]) for x in sliced.first
                )
                state, y = call.step(counter, state, row)
                state = carry.build(map(self._converted, self._admit(carry, state), carry.specs))
                if sliced:
                    stacked.append(y, self._unshared)
                loop.trips += 1
        return state, stacked.result(call.reverse) if sliced else None

    def _branch(
        self,
        name: str,
        index: object,
        branches: dict[str, Callable[..., object]],
        operands: Sequence[object],
    ) -> object:
        return _picked(branches, int(cast(Array, index)))(*operands)

    def _call(self, function: HostFunction, values: Sequence[object]) -> Sequence[object]:
        on_host = [x if isinstance(x, np.ndarray) else self._actx.to_numpy(x) for x in values]
        return list(map(self._actx.from_numpy, function.run(list(map(np.asarray, on_host)))))

    def _as_integer(self, value: object) -> int:
        """An integer array as a Python integer, or as what stands for one."""
        return int(cast(Array, value))

    # Shared steps

    def _choose(
        self,
        name: str,
        index: object,
        branches: dict[str, Callable[..., object]],
        operands: Sequence[object],
    ) -> object:
        bodies = {each: self._body(name, each, f) for each, f in branches.items()}
        if is_scalar(index):
            return _picked(branches, int(index.real))(*operands)
        return self._branch(name, index, bodies, operands)

    def _carry(self, name: str, init: object) -> TreeType:
        message = (
            f"{name}: the body must keep the carry's shapes, dtypes and structure, but it changes "
            "{path} from {old} to {new}"
        )
        return self._own(init, "carry", message)

    def _own(self, tree: object, root: str, message: str = "") -> TreeType:
        """The type of *tree*, with frozen arrays thawed. Those of another context are refused."""
        given = TreeType(attached(tree, None), root, message)
        thawed = given.build(map(self._leaf, given.first))
        return TreeType(attached(thawed, self._actx), root, message)

    def _admit(self, kind: TreeType, tree: object, source: str = "") -> list[object]:
        """The leaves of *tree*, thawed. It must have the type *kind*, which may widen for it."""
        return list(map(self._leaf, kind.admit(tree, source)))

    def _leaf(self, value: object) -> object:
        """*value* as a number or an array of the context."""
        if isinstance(value, np.ndarray) and not value.ndim and not self._actx.is_array_type(value):
            return value[()]
        return value if is_scalar(value) else self._actx._thaw(value)

    def _integer(self, name: str, what: str, value: object) -> int:
        spec = spec_of(value)
        if spec is None or spec.shape or spec.dtype.kind not in "iub":
            raise TypeError(f"{name}: {what} must be one integer, not {describe(value)}")
        value = self._leaf(value)
        return int(value.real) if is_scalar(value) else self._as_integer(value)

    def _truth(self, name: str, what: str, value: object) -> object:
        spec = spec_of(value)
        if spec is None or spec.shape:
            hint = ". Reduce it with actx.np.any or actx.np.all" if spec else ""
            raise TypeError(f"{name}: {what} must be one truth value, not {describe(value)}{hint}")
        value = self._leaf(value)
        if is_scalar(value):
            return bool(value)
        return value if spec.dtype.kind == "b" else value != 0

    def _unshared(self, value: object) -> object:
        """A copy of a mutable array, so that a body's writes stay private, as they do if traced."""
        is_mutable = self._actx.permits_inplace_modification and not is_scalar(value)
        return self._actx.np.copy(value) if is_mutable else value

    def _converted(self, value: object, spec: ArraySpec) -> object:
        own = spec_of(value)
        if own is not None and (own.dtype, own.weak) == (spec.dtype, spec.weak):
            return value
        if spec.weak:
            return PYTHON_TYPES[spec.dtype.kind](value)
        return self._actx.np.asarray(value, spec.dtype)


class _Rows:
    """The rows ``y`` that the iterations of an eager scan have returned so far."""

    def __init__(self, actx: ArrayContext) -> None:
        self._xp = actx.np
        self._type: TreeType | None = None
        self._rows: list[list[object]] = []

    def append(self, y: object, keep: Callable[[object], object]) -> None:
        # The rows may widen as long as the carry does.
        message = "scan: y must be alike in all iterations, but {path} changes from {old} to {new}"
        self._type = self._type or TreeType(y, "y", message, widens=True)
        self._rows.append(list(map(keep, self._type.admit(y))))

    def result(self, reverse: bool) -> object:
        assert self._type is not None
        columns = zip(*self._rows[:: -1 if reverse else 1], strict=True)
        return self._type.build(map(self._stack, columns, self._type.specs))

    def _stack(self, rows: Sequence[object], spec: ArraySpec) -> object:
        xp = self._xp
        if all(map(is_scalar, rows)):
            return xp.asarray(np.array(rows, spec.dtype))
        rows = [xp.asarray(each, spec.dtype) for each in rows]
        join: Callable[[list[Array]], Array] = xp.stack
        while join is xp.stack or len(rows) > 1:
            starts = range(0, len(rows), _STACKED_AT_ONCE)
            rows, join = [join(rows[k : k + _STACKED_AT_ONCE]) for k in starts], xp.concatenate
        return rows[0]


def _counters(call: LoopCall) -> range:
    counters = range(ENDLESS if call.count is None else call.count)
    return counters[::-1] if call.reverse else counters


def _picked(branches: dict[str, Callable[..., object]], index: int) -> Callable[..., object]:
    return list(branches.values())[min(max(index, 0), len(branches) - 1)]


def _scan_length(sliced: TreeType, length: SupportsIndex | None) -> int:
    given = optional_count("scan", "length", length, 0)
    lengths = {} if given is None else {"length": given}
    for path, spec in zip(sliced.paths, sliced.specs, strict=True):
        if not spec.shape:
            raise ValueError(f"scan: {path} has no axis to scan over: it is {spec}")
        lengths[f"len({path})"] = spec.shape[0]
    if not lengths:
        raise ValueError("scan: there are no arrays in xs, so pass length")
    first, *others = set(lengths.values())
    if others:
        listed = ", ".join(f"{name} is {n}" for name, n in lengths.items())
        raise ValueError(f"scan: there must be one length, but {listed}")
    return first
