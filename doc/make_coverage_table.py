"""Write coverage.md, by running each function of actx.np on each context against NumPy."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "test"))

from helpers import ALL
from namespace_cases import SECTIONS, cases_for, function_of
from oracle import Case, disagreements

import arrayctx

Column = dict[str, str]

PAGE = Path(__file__).resolve().with_name("coverage.md")
TABLES = ["Pointwise", *(section for section in SECTIONS if section != "Promotion")]

INTRODUCTION = """\
# Functions

The functions of `actx.np`. A cell says yes if calls of the function ran on that context, and each
gave NumPy's values, dtype and shape, or NumPy's type of error. [Numerics](numerics.md) says how
closely they agree, and what the limits are.

`python doc/make_coverage_table.py` writes this page from the calls in `test/namespace_cases.py`.

`actx.np` also has the names of the supported dtypes, `dtype`, `finfo`, `iinfo`, `isdtype`,
`result_type` and `can_cast`, and the constants `e`, `pi`, `euler_gamma`, `inf`, `nan` and
`newaxis`.
"""


def cells(cases: Sequence[Case], found: Iterable[tuple[Case, object]]) -> Column:
    """What to write for each function among *cases*, given the disagreements that were *found*."""
    ran = {function_of(case) for case in cases if not case.is_refused}
    wrong = {function_of(case) for case, _ in found}
    return {name: "no" if name in wrong else "yes" for name in ran | wrong}


def measure(section: str, backend: str) -> Column:
    """The cells of one column of one table."""
    cases = cases_for(section, backend)
    return cells(cases, disagreements(arrayctx.create_array_context(backend), cases))


def render(column_of: Callable[[str, str], Column]) -> str:
    """The page, with ``column_of(section, backend)`` for the cells."""
    lines = [INTRODUCTION]
    for section in TABLES:
        columns = [column_of(section, backend) for backend in ALL]
        lines += [f"## {section}\n", _row("Function", *(f"`{name}`" for name in ALL))]
        lines.append("|---" * (1 + len(ALL)) + "|")
        for name in sorted(set().union(*columns)):
            lines.append(_row(f"`{name}`", *(column.get(name, "") for column in columns)))
        lines.append("")
    return "\n".join(lines)


def _row(*entries: str) -> str:
    return f"| {' | '.join(entries)} |"


if __name__ == "__main__":
    os.environ["ARRAYCTX_HOST_WORK"] = "0"
    PAGE.write_text(render(measure), encoding="utf-8")
