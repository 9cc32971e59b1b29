"""The ``__kernel`` functions through which the kernels for a CPU are launched.

PoCL makes three copies of the machine code of a ``__kernel``, and spends 60 ms on each before it
looks at the code. So a kernel's body is a plain function, and its entry only calls that. In a
large program, many bodies share one entry, whose first argument selects among them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from arrayctx.codegen.functions import C_TYPES
from arrayctx.codegen.listing import Variable
from arrayctx.core.dtypes import DType

#: In a program with more bodies than this, they share entries.
MAX_OWN_ENTRIES = 8
#: With this selector, a shared entry does nothing.
NO_BODY = -1

_HEAD = "__kernel void __attribute__((reqd_work_group_size(1, 1, 1)))"


class EntryPoint(NamedTuple):
    """How to launch one body."""

    name: str
    #: Where each of the body's arguments goes.
    positions: list[int]
    #: The arguments of a shared entry that are the same in each launch, as positions and values:
    #: the selector, and None for each pointer that this body does not take.
    fixed: list[tuple[int, int | None]]


def entries_for(bodies: Mapping[str, Sequence[Variable]]) -> tuple[str, dict[str, EntryPoint]]:
    """The source of the entries for *bodies*, and the entry of each body, by its name."""
    if len(bodies) <= MAX_OWN_ENTRIES:
        entries = {
            name: EntryPoint(f"run_{name}", list(range(len(args))), [])
            for name, args in bodies.items()
        }
        return "\n\n".join(_own_entry(*body) for body in bodies.items()), entries
    alike: dict[tuple[DType, ...], dict[str, Sequence[Variable]]] = {}
    for name, arguments in bodies.items():
        numbers = tuple(each.dtype for each in arguments if not each.is_pointer)
        alike.setdefault(numbers, {})[name] = arguments
    sources, entries = [], {}
    for k, (numbers, group) in enumerate(alike.items()):
        source, own = _shared_entry(f"run{k}", numbers, group)
        sources.append(source)
        entries |= own
    return "\n\n".join(sources), entries


def _own_entry(name: str, arguments: Sequence[Variable]) -> str:
    types = [
        f"__global {C_TYPES[a.dtype]} *" if a.is_pointer else f"{C_TYPES[a.dtype]} "
        for a in arguments
    ]
    parameters = ", ".join(kind + each.name for kind, each in zip(types, arguments, strict=True))
    passed = ", ".join(["get_group_id(0)", *(each.name for each in arguments)])
    return f"{_HEAD} run_{name}({parameters})\n{{\n  MAP_CONSTANTS;\n  {name}({passed});\n}}"


def _shared_entry(
    name: str, numbers: Sequence[DType], bodies: Mapping[str, Sequence[Variable]]
) -> tuple[str, dict[str, EntryPoint]]:
    """One entry for all *bodies*. It takes a selector, then the *numbers*, and then pointers."""
    count = 1 + max(map(len, bodies.values()))
    types = ["long", *(C_TYPES[dtype] for dtype in numbers)]
    types += ["__global void *"] * (count - len(types))
    cases, entries = [], {}
    for selector, (body, arguments) in enumerate(bodies.items()):
        values, pointers = iter(range(1, count)), iter(range(1 + len(numbers), count))
        positions = [next(pointers if each.is_pointer else values) for each in arguments]
        entries[body] = EntryPoint(name, positions, [(0, selector), *((k, None) for k in pointers)])
        passed = ", ".join(["get_group_id(0)", *(f"a{k}" for k in positions)])
        cases.append(f"  case {selector}: {body}({passed}); break;\n")
    parameters = ", ".join(f"{kind} a{k}" for k, kind in enumerate(types))
    switch = f"  switch (a0) {{\n{''.join(cases)}  }}"
    return f"{_HEAD} {name}({parameters})\n{{\n  MAP_CONSTANTS;\n{switch}\n}}", entries
