"""The error for Python code that needs the value of a traced array, which has none yet.

The message names the arguments that the array depends on, and says what to write instead. Some C
code discards that error and raises its own: ``"%d" % k`` and ``np.zeros(k)`` only complain of the
type of ``k``. So the latest error is remembered, and :func:`restoring_errors` raises it again.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from arrayctx.core.errors import ArrayContextError, TracedValueError
from arrayctx.graph import Graph, Input, Node
from arrayctx.graph.primitives import Trace
from arrayctx.graph.provenance import Origin, caller, raised_at

#: The purposes for which taking a value loses no derivative.
WITHOUT_DERIVATIVE = {"branch on", "take int() of", "format"}

#: A message names at most this many inputs.
_MAX_NAMES = 6
_REMEDIES = {
    "branch on": (
        "Use actx.cond in place of `if`, actx.while_loop in place of `while`, or "
        "actx.np.where(condition, a, b). Use & | ~ in place of `and`, `or` and `not`, and "
        "actx.np.minimum and actx.np.maximum in place of min() and max(). Or decide"
    ),
    "take a list index, a length, an axis or a slice from": (
        "To index a list, write actx.np.asarray(items)[i]. Use actx.fori_loop in place of range(), "
        "and actx.np.dynamic_slice in place of a slice. Or do that"
    ),
    "take float() of": (
        "Leave out float(), and use actx.np.sin in place of math.sin, and so on. Or do that"
    ),
    "make a NumPy array of": (
        "Use actx.np.array in place of np.array. For table[i] or matrix @ x, first convert the "
        "NumPy table or the SciPy matrix with actx.from_numpy. Or do that"
    ),
    "format": 'To print it, write actx.debug_print("x = {:.3f}", x). Or do that',
}


class _Current(threading.local):
    #: The user's line and the message of this thread's latest error.
    latest: tuple[Origin, str] | None = None


_current = _Current()


def missing_value_error(node: Node, purpose: str) -> TracedValueError:
    """The error for an attempt to do *purpose*, such as ``"branch on"``, to a traced *node*."""
    trace = node.trace
    assert trace is not None
    if trace.actual and purpose not in WITHOUT_DERIVATIVE and node.dtype.kind in "fc":
        return TracedValueError(
            f"{_attempt(node, purpose, trace)}: its derivative by {_listed(input_names(node))} "
            "would be lost. Use the functions in actx.np, or actx.stop_gradient(x) for a value "
            "without a derivative."
        )
    place = "the compiled function." if trace.activity == "compiling" else "the function."
    if trace.is_body:
        place = "the body. Within it, use the functions of actx.np, or actx.host_call."
    return TracedValueError(
        f"{explain_missing_value(node, purpose, trace)} {_REMEDIES.get(purpose, 'Do that')} "
        f"outside {place}{_advice_on_static(node)}"
    )


def explain_missing_value(node: Node, purpose: str, trace: Trace) -> str:
    """The first sentence of such an error: what was attempted, and why that is impossible."""
    return (
        f"{_attempt(node, purpose, trace)}: it has no value yet, since it depends on "
        f"{_listed(input_names(node))}."
    )


def input_names(node: Node) -> list[str]:
    """The user's names for the arguments that *node* depends on."""
    return list(dict.fromkeys(name for op in _inputs(node) for name in op.sources or [op.name]))


def remembered(error: TracedValueError) -> TracedValueError:
    """Note that *error* is about to be raised at the user's current line, and return it."""
    _current.latest = caller(), str(error)
    return error


@contextmanager
def restoring_errors() -> Iterator[None]:
    """Raise the remembered error in place of another that comes from the same line."""
    try:
        yield
    except Exception as error:
        if _current.latest is None or isinstance(error, ArrayContextError):
            raise
        origin, message = _current.latest
        if raised_at(error) != origin:
            raise
        raise TracedValueError(message).with_traceback(error.__traceback__) from error
    finally:
        _current.latest = None


def _inputs(node: Node) -> list[Input]:
    return [each.op for each in Graph.of(node).nodes if isinstance(each.op, Input)]


def _attempt(node: Node, purpose: str, trace: Trace) -> str:
    return (
        f"cannot {purpose} this {node.dtype} array of shape {node.shape} while {trace.activity} "
        f"{trace.name}()"
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_NAMES]) + ", ..." * (len(names) > _MAX_NAMES)


def _advice_on_static(node: Node) -> str:
    """How to make the first input static, if *node* depends on numbers alone."""
    names = input_names(node)
    if not (names and all(op.by_value for op in _inputs(node))):
        return ""
    if names[0].isidentifier():
        return f" Or pass static_argnames=[{names[0]!r}] to compile()."
    return (
        f" Or make {names[0]} static: as a parameter of its own that is in static_argnames, or as "
        'a dataclass field with metadata={"static": True}.'
    )
