"""The context on which ``jit`` traces, and error messages for users who have no ``actx``."""

from __future__ import annotations

import re
import threading
from typing import TYPE_CHECKING

import numpy as np

from arrayctx.backends.lazy_cpu import LazyCPUArrayContext
from arrayctx.core.dtypes import supported_dtype
from arrayctx.core.errors import ForeignArrayError, TracedValueError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.provenance import raised_at
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.missing_values import explain_missing_value, input_names, remembered
from arrayctx.util.libraries import is_library

if TYPE_CHECKING:
    from arrayctx.jitting.session import Session

ON_THE_HOST = "Do that outside the jit function, or through arrayctx.host_call."
NO_CONTEXTS = (
    "a jit function works on NumPy arrays, and cannot use the arrays or functions of an array "
    "context. Use NumPy's, or compile with actx.compile. For random numbers, draw outside and pass "
    "them in, or draw through arrayctx.host_call."
)
_REMEDIES = {
    "branch on": (
        "Use np.where(condition, a, b) or arrayctx.cond in place of `if`, and arrayctx.while_loop "
        "in place of `while`. Use & | ~ in place of `and`, `or` and `not`."
    ),
    "take a list index, a length, an axis or a slice from": (
        "To index a list, write np.asarray(items)[i]. Use arrayctx.fori_loop in place of range(), "
        "and an array of indices such as i + np.arange(n) in place of a slice."
    ),
    "format": "Give it to print() as an argument of its own, or return it.",
}


class _Current(threading.local):
    #: The trace of a jit function that this thread is making, if any.
    session: Session | None = None


current = _Current()


class JitContext(LazyCPUArrayContext):
    """A mutable lazy context that also takes NumPy arrays as operands, as constants.

    That is safe because arrays from outside have proxies: any other was made during the trace.
    """

    _lends_to_numpy = True

    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        if type(array) is not np.ndarray:
            return super()._unfrozen(array)
        own = np.asarray(array, supported_dtype(array.dtype))
        return self._target.upload(own), ArraySpec(own.shape, own.dtype)

    def _missing_value(
        self, array: LazyArray, purpose: str, error: TracedValueError | None = None
    ) -> None:
        """Restart with the inputs of *array* static if that is possible, or else raise."""
        if (session := current.session) is None:
            return
        error = error or TracedValueError(
            f"{explain_missing_value(array.node, purpose, session.trace)} "
            + _REMEDIES.get(purpose, ON_THE_HOST)
        )
        session.make_static(input_names(array.node), error)
        raise remembered(error)


def reword(error: Exception) -> None:
    """Add the user's line to one of arrayctx's errors, and spell its advice as jit does."""
    if len(error.args) == 1 and isinstance(message := error.args[0], str):
        if isinstance(error, TracedValueError) or "actx." in message:
            if isinstance(error, ForeignArrayError) and "another array context" in message:
                message = NO_CONTEXTS
            message = re.sub(r"actx\.np\.at\(x\)(\[\w+\])\.set\((\w+)\)", r"x\1 = \2", message)
            message = message.replace("call actx.to_numpy(x) first", "use actx.host_call")
            message = message.replace("actx.np.", "np.").replace("actx.np", "jit")
            message = re.sub(r"actx(?=\.(cond|\w+_loop|host_call|scan)\b)", "arrayctx", message)
            message = message.replace("the context's", "jit's")
            origin = raised_at(error, skip=is_library)
            error.args = (f"{message}\n  at {origin}{f': {origin.text}' * bool(origin.text)}",)
