"""The source of each scalar function, from the operation table and the files in ``library``.

Both are in the part of OpenCL C that ``library/c.h`` also gives to plain C. They are written once
for all dtypes of a kind, in this notation:

======================  ==============================================================
``T``                   the operands' type
``R``                   the type of their real part
``I``, ``U``            integers as wide as ``R``: signed, and unsigned of 32 bits or more
``BITS``                the width of ``R``
``BYTES``               the size of ``T``
``name_T``, ``name_R``  another function, for operands of that type
``builtin_name``        a math function, as the compiler builtin where only that vectorises
======================  ==============================================================
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from arrayctx.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, SUPPORTED, DType, real_dtype
from arrayctx.graph.walk import postorder
from arrayctx.loopir.expr import vector_of
from arrayctx.loopir.intrinsics import FROM_PARTS, FROM_RANK, PREFETCH
from arrayctx.ops import CAST, FUNCTIONS, WHERE, Function

Dialect: TypeAlias = Literal["c", "opencl"]

#: Keeps an OpenCL compiler from fusing products and sums of its own accord.
EXACT = "#pragma OPENCL FP_CONTRACT OFF"

_C_NAMES = "char char short int long uchar ushort uint ulong float double float2 double2"
C_TYPES: dict[DType, str] = dict(zip(SUPPORTED, _C_NAMES.split(), strict=True))
C_TYPES |= {
    vector_of(t, n): f"LANES({C_TYPES[t]}, {n})" for t in (FLOAT32, FLOAT64) for n in (2, 4, 8, 16)
}

_LIBRARY_FILES = {
    "b": [],
    "i": ["signed", "integer"],
    "u": ["integer"],
    "f": ["real", "inline", "inverse", "erf", "quick"],
    "c": ["complex"],
}
_DEFINITION = re.compile(r"^(?://.*\n)*(\w+ (\w+)_T\((?s:.*?)^\}\n)", re.MULTILINE)
_REFERENCE = re.compile(r"\b(\w+)_([TR])\(")
#: OpenCL's math library has one name for all types, and C's another for ``float``.
_OVERLOADED = re.compile(
    r"\b(a?(?:sin|cos|tan)h?|atan2|exp(?:2|m1)?|log(?:2|10|1p)?|erfc?|cbrt|hypot|pow|fma"
    r"|lgamma)\("
)
_INFIX = re.compile(r"a (\S+) b")


class Helper(NamedTuple):
    """A C function that a program must define: *name* for operands of *dtype*."""

    name: str
    dtype: DType
    #: For a cast, the dtype of its result.
    to: DType | None = None

    @property
    def c_name(self) -> str:
        return f"{self.name if self.to is None else f'to_{self.to}'}_{_label(self.dtype)}"


class Snippet(NamedTuple):
    """A C expression with a ``{}`` for each argument."""

    name: str
    template: str
    dtype: DType
    helper: Helper | None = None


@cache
def function_snippet(function: Function, operands: tuple[DType, ...], result: DType) -> Snippet:
    """How to apply *function*."""
    if function is PREFETCH:
        return Snippet("prefetch", "(__builtin_prefetch(&{}), 0)", result)
    dtype = result if function in (FROM_RANK, FROM_PARTS) else operands[-1]
    if dtype.shape:
        return _call_snippet(Helper(f"vector_{function.name}", dtype), len(operands), result)
    helper = Helper(function.name, dtype, result if function is CAST else None)
    if infix := _INFIX.fullmatch(function.c_for(dtype) or ""):
        return Snippet(helper.c_name, f"({{}} {infix[1]} {{}})", result)
    return _call_snippet(helper, len(operands), result)


def vector_snippet(dtype: DType, space: str) -> Snippet:
    """How to name the vector that starts at an element of an array. PoCL does not inline vload."""
    return Snippet("vector", f"VECTOR(__{space}, {C_TYPES[dtype]}, {{}})", dtype)


def index_snippet(name: str, arity: int) -> Snippet:
    """How to call one of the library's functions on indices."""
    return _call_snippet(Helper(name, INT64), arity, INT64)


def literal_snippet(value: np.generic, dtype: DType) -> Snippet:
    """How to write *value* exactly, or a vector that has it in each lane."""
    if dtype.shape:
        return Snippet("literal", f"SPLAT({C_TYPES[dtype]}, {_literal(value)})", dtype)
    if isinstance(value, np.complexfloating):
        helper = Helper("complex", dtype)
        text = f"{helper.c_name}({_literal(value.real)}, {_literal(value.imag)})"
        return Snippet("literal", text, dtype, helper)
    return Snippet("literal", _literal(value), dtype)


def preamble(helpers: Iterable[Helper], dialect: Dialect) -> str:
    """What a program starts with: the dialect's header, and *helpers* with all that they call."""

    def callees(helper: Helper) -> list[Helper]:
        references = _REFERENCE.findall(_generic_source(helper, dialect))[1:]
        return [
            Helper(name, helper.dtype if t == "T" else real_dtype(helper.dtype.base))
            for name, t in references
            if name != "as"
        ]

    definitions = (_source(helper, dialect) for helper in postorder(helpers, callees))
    return "\n".join([_read(f"{dialect}.h"), *definitions])


def without_builtins(source: str) -> str:
    """*source* with the math library's function in place of each builtin of the compiler."""
    return re.sub(r"\b__builtin_([a-z]+?)f?\(", r"\1(", source)


def _label(dtype: DType) -> str:
    return "x".join(map(str, (dtype.base, *dtype.shape)))


def _call_snippet(helper: Helper, arity: int, result: DType) -> Snippet:
    return Snippet(helper.c_name, f"{helper.c_name}({', '.join(['{}'] * arity)})", result, helper)


def _literal(value: np.generic) -> str:
    c_type = C_TYPES[value.dtype]
    if isinstance(value, np.floating):
        if np.isfinite(value):
            return repr(float(value)) + ("f" if c_type == "float" else "")
        return f"as_{c_type}({_literal(value.view(f'u{value.itemsize}'))})"
    number = int(value.item())
    if number == -(2**63):
        return "LONG_MIN"
    return f"{number}{ {'uint': 'u', 'long': 'l', 'ulong': 'ul'}.get(c_type, '') }"


@cache
def _read(name: str) -> str:
    return Path(__file__).with_name("library").joinpath(name).read_text(encoding="utf-8")


@cache
def _library(name: str) -> dict[str, str]:
    return {match[2]: match[1] for match in _DEFINITION.finditer(_read(f"{name}.c"))}


@cache
def _generic_source(helper: Helper, dialect: Dialect) -> str:
    """The definition of *helper*, in the notation that is described above."""
    name, dtype, to = helper
    if to is not None:
        return f"{C_TYPES[to]} to_{to}_T(T a) {{ {_conversion(dtype, to)} }}\n"
    function = FUNCTIONS.get(name)
    if function is None or (code := function.c_for(dtype)) is None:
        files = map(_library, [*_LIBRARY_FILES[dtype.base.kind], dialect])
        return next(file[name] for file in files if name in file)
    operands, result = [dtype], dtype
    if function is WHERE:
        operands = [BOOL, dtype, dtype]
    elif function.promotes_like is not None:
        operands, result = function.resolve([dtype] * function.promotes_like.nin)
    parameters = ", ".join(
        f"{C_TYPES[t]} {letter}" for t, letter in zip(operands, "abc", strict=False)
    )
    return f"{C_TYPES[result]} {name}_T({parameters}) {{ return {code}; }}\n"


def _conversion(source: DType, to: DType) -> str:
    """The body of the function that casts ``a`` from the dtype *source*."""
    c_type = C_TYPES[to]
    if to.kind == "b":
        return "return a.x != 0 || a.y != 0;" if source.kind == "c" else "return a != 0;"
    if to.kind == "c":
        x, y = ("a.x", "a.y") if source.kind == "c" else ("a", "0")
        return f"{c_type} z; z.x = {x}; z.y = {y}; return z;"
    if source.kind != "f" or to.kind == "f":
        return f"return ({c_type})a;"
    # C leaves a conversion undefined if it overflows. This gives what x86 does.
    wide, bits = ("long", 63) if to.itemsize == 8 or c_type == "uint" else ("int", 31)
    signed = f"({c_type})(fabs_T(a) < 0x1p{bits}f ? ({wide})a : {wide.upper()}_MIN)"
    if c_type == "ulong":
        return f"return a >= 0x1p63f ? (a < 0x1p64f ? (ulong)a : 0) : {signed};"
    return f"return {signed};"


@cache
def _source(helper: Helper, dialect: Dialect) -> str:
    """The definition of *helper*, with the notation replaced by the types of its dtype."""
    dtype, real = helper.dtype, real_dtype(helper.dtype.base)
    signed = "long" if real.itemsize == 8 else "int"
    words = {
        "T": C_TYPES[dtype],
        "R": C_TYPES[real],
        "I": signed,
        "U": f"u{signed}",
        "BITS": str(8 * real.itemsize),
        "BYTES": str(dtype.itemsize),
    }
    builtin = r"__builtin_\1" + "f" * (real.itemsize == 4)
    text = _REFERENCE.sub(
        lambda m: (
            f"as_{words[m[2]]}("
            if m[1] == "as"
            else f"{m[1]}_{_label(dtype if m[2] == 'T' else real)}("
        ),
        _generic_source(helper, dialect),
    )
    if dialect == "c":
        text = _OVERLOADED.sub(r"builtin_\1(", text)
    text = re.sub(r"\bbuiltin_(\w+)", builtin, text)
    text = re.sub(r"\b(as_)?(T|R|I|U|BITS|BYTES)\b", lambda m: (m[1] or "") + words[m[2]], text)
    return f"INLINE {text}"
