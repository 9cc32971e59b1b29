"""Write coverage.md, by running each function of actx.np on each context against NumPy."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "test"))

from helpers import ALL
from namespace_cases import SECTIONS, cases_for, function_of
from oracle import Case, InterpretedContext, disagreements
from transformed_cases import derivative_cases, mapped_cases

import arrayctx

Column = dict[str, str]

PAGE = Path(__file__).resolve().with_name("coverage.md")
TABLES = ["Pointwise", *(section for section in SECTIONS if section != "Promotion")]
#: The columns that follow those of the contexts, and their cases for a section.
TRANSFORMATIONS = {"Derivative": derivative_cases, "`vmap`": mapped_cases}

#: What a table says of the functions that go through the host.
NOTES = {
    "Fourier transforms": """\
With OpenCL on a CPU, the transforms go through the host. See [Fourier transforms](fft.md).
""",
    "Sorting and counting": """\
With OpenCL on a CPU, and for complex numbers on a GPU, the sorts go through the host, and so do the
medians, quantiles and `unique` functions. See [Sorting and counting](sorting.md).
""",
    "Systems and factorisations": """\
On `opencl`, all but the products and the norms without singular values go through the host. On
`lazy-opencl` the same do, except `solve_tridiagonal`, and up to 16 by 16 `solve`, `inv`, `det`,
`slogdet` and `cholesky`. See [Linear algebra](linalg.md).
""",
}

INTRODUCTION = """\
# Functions

The functions of `actx.np`. A cell says yes if calls of the function ran on that context, and each
gave NumPy's values, dtype and shape, or NumPy's type of error. [Numerics](numerics.md) says how
closely they agree, and what the limits are.

The last two columns are about the graphs that all contexts share. A [derivative](derivatives.md)
has a yes if the forward and the reverse mode agreed with NumPy's finite differences, for real and
complex arguments, and a zero if those were zero too. `vmap` has a yes if it agreed with a loop. An
empty cell means that the function has nothing to differentiate or to map.

`python doc/make_coverage_table.py` writes this page from the calls in `test/namespace_cases.py`.

`actx.np` also has the names of the supported dtypes, `dtype`, `finfo`, `iinfo`, `isdtype`,
`issubdtype`, `result_type`, `promote_types` and `can_cast`; `shape`, `ndim`, `size`,
`broadcast_shapes`, `iscomplexobj` and `isrealobj`, which read no elements;
[`from_dlpack`](interoperating.md); and the constants `e`, `pi`, `euler_gamma`, `inf`, `nan` and
`newaxis`. Each ufunc of two operands has `outer`, `reduce` and `accumulate`, and those that may
combine in any order have `reduceat`. The table has a sample of them. The functions that write to
an array, such as `copyto`, are in [Mutable arrays](mutable.md).
"""


def cells(cases: Sequence[Case], found: Iterable[tuple[Case, object]]) -> Column:
    """What to write for each function among *cases*, given the disagreements that were *found*."""
    ran = [case for case in cases if not case.is_refused]
    return (
        dict.fromkeys(map(function_of, ran), "zero")
        | {function_of(case): "yes" for case in ran if not case.is_zero}
        | {function_of(case): "no" for case, _ in found}
    )


def cases_of(section: str, column: str) -> Sequence[Case]:
    """What stands behind one column of one table."""
    is_context = column in ALL
    return cases_for(section, column) if is_context else TRANSFORMATIONS[column](section)


def measure(section: str, column: str) -> Column:
    """The cells of that column."""
    cases = cases_of(section, column)
    actx = arrayctx.create_array_context(column) if column in ALL else InterpretedContext()
    return cells(cases, disagreements(actx, cases))


def render(column_of: Callable[[str, str], Column]) -> str:
    """The page, with ``column_of(section, column)`` for the cells."""
    lines = [INTRODUCTION]
    for section in TABLES:
        columns = [column_of(section, name) for name in [*ALL, *TRANSFORMATIONS]]
        heading = _row("Function", *(f"`{name}`" for name in ALL), *TRANSFORMATIONS)
        lines += [
            f"## {section}\n",
            *filter(None, [NOTES.get(section)]),
            heading,
            "|---" * (1 + len(columns)) + "|",
        ]
        for name in sorted(set().union(*columns)):
            lines.append(_row(f"`{name}`", *(column.get(name, "") for column in columns)))
        lines.append("")
    return "\n".join(lines)


def _row(*entries: str) -> str:
    return f"| {' | '.join(entries)} |"


if __name__ == "__main__":
    os.environ["ARRAYCTX_HOST_WORK"] = "0"
    PAGE.write_text(render(measure), encoding="utf-8")
