"""The C for a plan: a function for each distinct kernel, and one that runs the steps in order."""

from __future__ import annotations

from collections.abc import Sequence

from arrayctx.codegen import c_kernel
from arrayctx.codegen.functions import C_TYPES, preamble
from arrayctx.codegen.listing import Listing, list_kernel
from arrayctx.loopir.control import Block, Choose, Exchange, Repeat, Run, walk
from arrayctx.loopir.expr import Buffer
from arrayctx.loopir.kernel import Kernel
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.plan import Plan
from arrayctx.targets.compiled_plan import Label
from arrayctx.targets.native.runtime import read_source
from arrayctx.targets.plan_builder import Slots

#: The fewest characters of kernels that are worth a file of their own. A compiler takes about as
#: long to start as to compile this many.
MIN_PART = 1500
#: A kernel in a loop that does no more work than this, in additions, is called directly.
SHORT_WORK = 1_000_000
#: The work of a loop's iteration apart from its kernels, in additions.
TRIP_WORK = 100


class Program:
    """The source of a plan, as one file or in parts."""

    def __init__(self, plan: Plan, slots: Slots, options: ScheduleOptions) -> None:
        #: One for each step that is a kernel.
        self.labels: list[Label] = []
        self._kernels: dict[str, c_kernel.CFunction] = {}
        self._plan, self._slots, self._options = plan, slots, options
        self._lines = self._block(plan.control, in_loop=False)

    def parts(self, most: int) -> list[str]:
        """At most *most* files of about equal length, which can be compiled in parallel."""
        sizes = {name: len(kernel.source) for name, kernel in self._kernels.items()}
        count = max(min(most, len(sizes), sum(sizes.values()) // MIN_PART), 1)
        shares: list[dict[str, int]] = [{} for _ in range(count)]
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True) if count > 1 else sizes:
            min(shares, key=lambda share: sum(share.values()))[name] = sizes[name]
        shares.sort(key=lambda share: sum(share.values()))
        smallest, *others = map(list, shares)
        return [self._file(smallest, self._main()), *map(self._file, others)]

    def _block(self, block: Block[Buffer], in_loop: bool) -> list[str]:
        lines = []
        for item in block:
            if isinstance(item, Run):
                lines.append(self._step(item.step, in_loop))
            elif isinstance(item, Exchange):
                lines.append(f"EXCHANGE({self._slots[item.first]}, {self._slots[item.second]});")
            elif isinstance(item, Repeat):
                lines += self._loop(item)
            else:
                assert isinstance(item, Choose), "nothing is offloaded from the host"
                lines.append(f"switch ({self._scalar(item.index)}) {{")
                for case, branch in enumerate(item.branches):
                    lines.append(f"case {case}:")
                    lines += _indented([*self._block(branch, in_loop), "break;"])
                lines.append("}")
        return lines

    def _loop(self, loop: Repeat[Buffer]) -> list[str]:
        trip, count = (f"{name}{self._slots[loop.counter]}" for name in ("trip", "count"))
        trips = f"{loop.trips}LL" if loop.count is None else self._scalar(loop.count)
        test = f"{trip} < {count}" + (f" && {self._scalar(loop.flag)}" if loop.flag else "")
        steps = [self._plan.kernels[x.step] for x in walk(loop.body) if isinstance(x, Run)]
        work = TRIP_WORK + sum(x.work for x in steps if isinstance(x, Kernel) and _is_short(x))
        counter = f"{count} - 1 - {trip}" if loop.reverse else trip
        body = [
            f"{self._scalar(loop.counter)} = {counter};",
            *self._block(loop.body, in_loop=True),
            f"POLL_AFTER({work});",
        ]
        return [
            f"for (long {trip} = 0, {count} = {trips}; {test}; {trip}++) {{",
            *_indented(body),
            "}",
        ]

    def _scalar(self, buffer: Buffer) -> str:
        return f"SCALAR({C_TYPES[buffer.dtype]}, {self._slots[buffer]})"

    def _step(self, number: int, in_loop: bool) -> str:
        kernel = self._plan.kernels[number]
        if not isinstance(kernel, Kernel):
            return f"INVOKE({number});"
        listing, passed = list_kernel(kernel, self._options, hoists=True)
        name = listing.function_name
        if name not in self._kernels:
            self._kernels[name] = _with_entry(listing)
        self.labels.append(Label(name, f"{kernel.workers} task{'s' * (kernel.workers > 1)}"))
        at = ", ".join(str(self._slots[each]) for each in passed if isinstance(each, Buffer))
        if in_loop and _is_short(kernel):
            return f"RUN({number}, {name}, {at});"
        return f"LAUNCH({number}, {name}, {kernel.workers}, {at});"

    def _main(self) -> str:
        declarations = [f"Kernel {name};" for name in self._kernels]
        kinds = set(map(type, walk(self._plan.control)))
        head = []
        if kinds - {Run}:
            head += ["void **slots = call->slots;", "long budget = WORK_PER_POLL;"]
        if Exchange in kinds:
            head.append(f"int *order = slots[{self._slots.count}];")
        body = _indented([*head, *self._lines, "return 0;"])
        return "\n".join([*declarations, "", "EXPORT int run(Call *call)", "{", *body, "}"])

    def _file(self, names: Sequence[str], *more: str) -> str:
        kernels = [self._kernels[name] for name in names]
        helpers = [helper for each in kernels for helper in each.helpers]
        head = read_source("interface.h"), preamble(helpers, "c")
        return "\n\n".join([*head, *(each.source for each in kernels), *more]) + "\n"


def _is_short(kernel: Kernel) -> bool:
    return kernel.workers == 1 and kernel.work <= SHORT_WORK


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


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
