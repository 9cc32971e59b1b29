"""Keeps XLA from changing results, by hiding from it where values come from.

XLA's algebraic rules regroup constants, divide by multiplying with a reciprocal, cancel
``log(exp(x))`` and take a signed square for positive. LLVM then contracts a product and a sum into
one FMA. All of these match the operation that made an operand, so that operation is hidden behind
the subtraction of a zero that is known only at run time::

    x * 3 * 0.1 + y    becomes    ((x * (3 - zero) - zero) * (0.1 - zero) - zero) + y

That changes no number, not even -0.0, and uses up the contraction. A subtraction fuses on every
device, which an optimization barrier does not on GPUs, nor on the CPU in JAX 0.12. Adding -0.0
would not do, since XLA takes ``0.0 + zero`` for ``zero``.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.graph import Constant, Einsum, Graph, Input, Node, Pointwise, Reduce, Roll
from arrayctx.ops import FUNCTIONS

#: No rule of XLA changes a result because it has seen one of these, as long as constants are
#: hidden.
_HARMLESS = {
    *("add", "subtract", "negative", "positive", "absolute", "fabs", "maximum", "minimum"),
    *("where", "copy", "real", "imag", "conjugate"),
}
_ORDERINGS = {"less", "less_equal", "greater", "greater_equal"}
#: XLA takes the results of these never to be negative, although they wrap around.
_WRAPPING = {"multiply", "square", "absolute"}


def nodes_to_hide(graph: Graph, fast_math: bool) -> set[Node]:
    """The nodes of *graph* that XLA must not recognise.

    The terms of a sum may use FMA, and XLA has faster kernels for those that it can see.
    """
    read = {x for node in graph.all_nodes for x in node.inputs if not _may_see(node, x)}
    read.update(x for node in graph.all_nodes for body in node.op.bodies for x in body.outputs)
    return {node for node in read.union(graph.outputs) if _may_be_rewritten(node, fast_math)}


def divisions_by_broadcasts(graph: Graph) -> set[Node]:
    """The divisions whose divisor may be a broadcast. XLA would multiply by its reciprocal."""
    varied: set[Node] = set()  # The nodes that XLA cannot take for broadcasts.
    found = set()
    for node in graph.all_nodes:
        alike = [x for x in node.inputs if x in varied and x.shape == node.shape]
        if isinstance(node.op, Input) or (isinstance(node.op, Roll) and alike):
            varied.add(node)
        elif isinstance(node.op, Pointwise):
            name = node.op.function.name
            if node.inputs[0] in alike or (alike and name != "where"):
                varied.add(node)
            # Inside a user's own jax.jit, an input may be anything.
            is_plain = node.inputs[-1] in alike and node.inputs[-1].inputs
            if name.endswith("divide") and node.dtype.kind in "fc" and not is_plain:
                found.add(node)
    return found


def hide(value: jax.Array, zero: jax.Array) -> jax.Array:
    """*value*, as the result of an operation about which XLA knows nothing."""
    if value.dtype.kind == "c":
        return jax.lax.complex(hide(value.real, zero), hide(value.imag, zero))
    return jax.lax.sub(value, jax.lax.convert_element_type(zero, value.dtype))


def hide_broadcast(value: jax.Array, shape: tuple[int, ...], zero: jax.Array) -> jax.Array:
    """*value*, broadcast to *shape* so that XLA cannot tell that its entries repeat."""
    if not shape:
        return value
    position = jax.lax.broadcasted_iota(np.uint32, shape, int(np.argmax(shape)))
    return jnp.where(position < zero.astype(np.uint32), 1, value)


def _may_see(reader: Node, operand: Node) -> bool:
    """Whether XLA's knowing how *operand* came about cannot change the value of *reader*."""
    if not (isinstance(reader.op, Pointwise) and isinstance(operand.op, Pointwise)):
        return _is_sum(reader)
    use, source = reader.op.function.name, operand.op.function.name
    is_added = use in ("add", "subtract") and source in ("divide", "sqrt")
    return operand.dtype.kind == "f" and (use in _ORDERINGS or is_added)


def _is_halving(node: Node) -> bool:
    """Whether it multiplies by a small power of two. That is exact, also within an FMA."""
    factors = [x.op.value for x in node.inputs if isinstance(x.op, Constant)]
    is_product = node.op == Pointwise(FUNCTIONS["multiply"]) and node.dtype.kind == "f"
    return is_product and any(each in (0.5, 0.25, 0.125, -0.5, -0.25, -0.125) for each in factors)


def _is_sum(node: Node) -> bool:
    op = node.op
    return isinstance(op, Einsum) or (isinstance(op, Reduce) and op.function.name == "add")


def _is_subnormal(value: HostArray) -> bool:
    size = np.abs(value)
    return bool(0 < size < np.finfo(size.dtype).tiny)


def _may_be_rewritten(node: Node, fast_math: bool) -> bool:
    """Whether XLA could change a result if it saw which operation made *node*."""
    rounds_exactly = node.dtype.kind in "fc" and not fast_math
    match node.op:
        case Constant(value):
            # The subtraction would flush a subnormal number.
            return rounds_exactly and not _is_subnormal(np.array(value, node.dtype))
        case Pointwise(function) if node.dtype.kind == "i":
            return function.name in _WRAPPING
        case Pointwise(function):
            return rounds_exactly and function.name not in _HARMLESS and not _is_halving(node)
    return False
