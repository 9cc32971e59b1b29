"""The C for a plan: a function for each distinct kernel, and one that runs the steps in order."""

from __future__ import annotations

from collections.abc import Sequence

from arrayctx.codegen import c_kernel
from arrayctx.codegen.functions import C_TYPES, preamble
from arrayctx.codegen.listing import Listing, list_kernel
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Kernel
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.plan import Plan
from arrayctx.targets.assembly import Slots
from arrayctx.targets.blueprint import Label
from arrayctx.targets.native.runtime import read_source

#: A compiler takes about as long to start as it takes for this many characters of kernels.
MIN_PART = 1500


class Program:
    """The source of a plan, as one file or in parts."""

    def __init__(self, plan: Plan, slots: Slots, options: ScheduleOptions) -> None:
        #: One for each step that is a kernel.
        self.labels: list[Label] = []
        self._kernels: dict[str, c_kernel.CFunction] = {}
        self._steps = [
            self._launch(number, step, slots, options)
            if isinstance(step, Kernel)
            else f"INVOKE({number});"
            for number, step in enumerate(plan.kernels)
        ]

    def parts(self, most: int) -> list[str]:
        """At most so many files of about equal length, which can be compiled side by side."""
        sizes = {name: len(kernel.source) for name, kernel in self._kernels.items()}
        count = max(min(most, len(sizes), sum(sizes.values()) // MIN_PART), 1)
        shares: list[dict[str, int]] = [{} for _ in range(count)]
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True) if count > 1 else sizes:
            min(shares, key=lambda share: sum(share.values()))[name] = sizes[name]
        shares.sort(key=lambda share: sum(share.values()))
        return [self._file(list(shares[0]), self._main()), *map(self._file, map(list, shares[1:]))]

    def _launch(self, number: int, kernel: Kernel, slots: Slots, options: ScheduleOptions) -> str:
        listing, passed = list_kernel(kernel, options, hoists=True)
        name = listing.function_name
        if name not in self._kernels:
            self._kernels[name] = _with_entry(listing)
        self.labels.append(Label(name, f"{kernel.workers} task{'s' * (kernel.workers > 1)}"))
        at = ", ".join(str(slots[each]) for each in passed if isinstance(each, Buffer))
        return f"LAUNCH({number}, {name}, {kernel.workers}, {at});"

    def _main(self) -> str:
        declarations = [f"Kernel {name};" for name in self._kernels]
        body = [f"  {line}" for line in [*self._steps, "return 0;"]]
        return "\n".join([*declarations, "", "EXPORT int run(Call *call)", "{", *body, "}"])

    def _file(self, names: Sequence[str], *more: str) -> str:
        kernels = [self._kernels[name] for name in names]
        helpers = [helper for each in kernels for helper in each.helpers]
        head = read_source("interface.h"), preamble(helpers, "c")
        return "\n\n".join([*head, *(each.source for each in kernels), *more]) + "\n"


def _with_entry(listing: Listing) -> c_kernel.CFunction:
    """The function for *listing*, and a ``Kernel`` that finds its arguments among the slots."""
    name = listing.function_name
    body = c_kernel.generate(listing, f"{name}_body")
    arguments = [
        f"slots[at[{k}]]" if each.is_pointer else f"*({C_TYPES[each.dtype]} *)slots[at[{k}]]"
        for k, each in enumerate(listing.arguments)
    ]
    call = f"{name}_body({', '.join(['task', *arguments])});"
    entry = f"void {name}(int task, void *const *slots, const int *at)\n{{\n  {call}\n}}"
    return body._replace(source=f"{body.source}\n\n{entry}")
