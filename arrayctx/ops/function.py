"""One row of the table of scalar operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from arrayctx.core.dtypes import FLOAT32, Casting, DType, HostArray, supported_dtype

#: An operand as promotion sees it: a dtype, or the type of a weak Python number.
OperandType: TypeAlias = DType | type


@dataclass(frozen=True, eq=False)
class Function:
    """A scalar operation that applies to each entry of its broadcast operands."""

    name: str
    #: Computes the operation on NumPy arrays, and so defines it.
    numpy: Callable[..., HostArray] = field(repr=False)
    #: A ufunc with the same operands and promotion rules.
    promotes_like: np.ufunc | None = field(repr=False)
    #: C expressions, keyed by the dtype kinds of the operands; see :mod:`arrayctx.ops.table`.
    c: Mapping[str, str] = field(repr=False)
    #: The time that it takes, in additions.
    cost: int = field(default=1, repr=False)

    def resolve(
        self,
        operands: Sequence[OperandType],
        dtype: DType | None = None,
        casting: Casting = "same_kind",
    ) -> tuple[list[DType], DType]:
        """The dtypes to which NumPy casts *operands*, and the dtype of its result."""
        casts, result = _resolve(self, dtype, casting, *operands)
        return list(casts), result

    def c_for(self, dtype: DType) -> str | None:
        """The C expression for operands of *dtype*, unless the kernel library defines it."""
        return next((code for kinds, code in self.c.items() if dtype.kind in kinds), None)


@functools.lru_cache(maxsize=4096, typed=True)  # float64 equals float, which promotes otherwise.
def _resolve(
    function: Function, dtype: DType | None, casting: Casting, *operands: OperandType
) -> tuple[Sequence[DType], DType]:
    assert function.promotes_like is not None
    what = f"{function.name}({', '.join(getattr(t, '__name__', str(t)) for t in operands)})"
    try:
        signature = (*[None] * len(operands), dtype)
        *inputs, output = function.promotes_like.resolve_dtypes(
            (*operands, None), signature=signature, casting=casting
        )
    except TypeError as error:
        reason = str(error).replace(repr(function.promotes_like.__name__), repr(function.name))
        raise TypeError(f"{what} is not defined: {reason}") from None
    result = supported_dtype(output, what)
    # For functions such as signbit, NumPy casts small integers to float16, which is not
    # supported. float32 holds them just as exactly.
    casts = (FLOAT32 if t == np.float16 else supported_dtype(t, what) for t in inputs)
    return tuple(casts), result
