"""Finds out from bytecode whether running Python code will use the value that it is computing.

This is a liveness analysis of one variable. It serves the warning about lost updates, so where it
is in doubt, the value counts as used.
"""

from __future__ import annotations

import bisect
import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

#: Instructions that do nothing by themselves.
_FILLERS = {"EXTENDED_ARG", "PRECALL", "NOP"}
#: Control does not fall through the instructions whose names start so.
_NO_NEXT = ("RETURN_VALUE", "RETURN_CONST", "RAISE", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")
_OVERWRITES = {"STORE_FAST", "STORE_NAME", "DELETE_FAST", "DELETE_NAME"}
#: Code that has one of these names may read any of its variables.
_INTROSPECTION = {"locals", "globals", "vars", "eval", "exec", "breakpoint"}
#: Attributes that say nothing of an array's elements.
_METADATA = {"shape", "dtype", "ndim", "size"}


class DeadValue(NamedTuple):
    """A value that no path through the code reads."""

    #: The variable in which it is stored, unless it is dropped at once.
    variable: str | None
    is_parameter: bool = False


def dead_value(frame: FrameType) -> DeadValue | None:
    """What becomes of the result of *frame*'s current instruction, if it is certainly unused."""
    code, names = frame.f_code, frame.f_globals
    # Importers read a module's variables later, and so do a notebook's next cells.
    is_script = names.get("__name__") == "__main__" and code.co_filename in (
        names.get("__file__"),
        "<string>",
    )
    return _dead_value(code, frame.f_lasti, is_script)


def is_discarded(frame: FrameType) -> bool:
    """Whether the call that *frame* is making is a whole statement. This needs no analysis."""
    following = frame.f_code.co_code[frame.f_lasti + 2 :: 2]
    return next(filter(None, following)) == dis.opmap["POP_TOP"]  # Zeros are inline caches.


@functools.lru_cache(maxsize=4096)
def _dead_value(code: CodeType, offset: int, is_script: bool) -> DeadValue | None:
    flow = _ControlFlow(code)
    position = flow.position_of(offset) + 1
    consumer = flow.instructions[position]
    if consumer.opname == "POP_TOP":
        return DeadValue(None)
    is_global = consumer.opname == "STORE_NAME" and is_script and code.co_name == "<module>"
    if not (is_global or consumer.opname.startswith("STORE_FAST")):
        return None
    name = _variables(consumer)[0]
    elsewhere = {each for inner in _nested_code(code) for each in inner.co_names}
    if (is_global and name in elsewhere) or not _INTROSPECTION.isdisjoint(code.co_names):
        return None
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return None if flow.is_live(name, position) else DeadValue(name, name in parameters)


class _ControlFlow:
    """The instructions of a code object, and the jumps and exception handlers between them."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self._all = list(bytecode)
        self.instructions = [each for each in self._all if each.opname not in _FILLERS]
        self._offsets = [each.offset for each in self.instructions]
        self._handlers = getattr(bytecode, "exception_entries", ())

    def position_of(self, offset: int) -> int:
        """The instruction at *offset*, which may also be that of a prefix or an inline cache."""
        start = max(each.offset for each in self._all if each.offset <= offset)
        return bisect.bisect_left(self._offsets, start)

    def is_live(self, name: str, store: int) -> bool:
        """Whether a path from the instruction *store* reads *name*, other than to update it."""
        updates = self._updates(name)
        pending, seen = [store], {store}
        while pending:
            position = pending.pop()
            each = self.instructions[position]
            if self._reads(position, name) and _start(each) not in updates:
                return True
            is_update = position == store or position in updates.values()
            if is_update or each.opname not in _OVERWRITES or each.argval != name:
                successors = set(self._successors(position)) - seen
                seen |= successors
                pending += successors
        return False

    def _updates(self, name: str) -> dict[tuple[int, int] | None, int]:
        """For each statement like ``name += x``: where it starts, and the position of its store."""
        pairs = enumerate(itertools.pairwise(self.instructions), 1)
        return {
            start: position
            for position, (each, store) in pairs
            if each.opname == "BINARY_OP" and each.argrepr.endswith("=")
            if store.opname.startswith("STORE_") and _variables(store)[:1] == (name,)
            if (start := _start(each)) is not None
        }

    def _reads(self, position: int, name: str) -> bool:
        """Whether an instruction loads the variable *name* for more than its shape or dtype."""
        each = self.instructions[position]
        if not any(word in each.opname for word in ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL")):
            return False
        loaded = _variables(each)[each.opname.startswith("STORE_") :]
        following = self.instructions[position + 1]
        if following.opname == "LOAD_ATTR" and following.argval in _METADATA:
            loaded = loaded[:-1]
        return name in loaded

    def _successors(self, position: int) -> Iterator[int]:
        each = self.instructions[position]
        if not each.opname.startswith(_NO_NEXT) and position + 1 < len(self.instructions):
            yield position + 1
        if each.opcode in dis.hasjrel:
            yield self.position_of(each.argval)
        for handler in self._handlers:
            if handler.start <= each.offset < handler.end:
                yield self.position_of(handler.target)


def _variables(instruction: dis.Instruction) -> tuple[str, ...]:
    """The variables that *instruction* names. Since Python 3.13 there may be two."""
    names = instruction.argval
    return names if isinstance(names, tuple) else (names,)


def _start(instruction: dis.Instruction) -> tuple[int, int] | None:
    """The line and column at which an instruction's source starts."""
    at = instruction.positions
    if at is None or at.lineno is None or at.col_offset is None:
        return None
    return at.lineno, at.col_offset


def names_used(code: CodeType) -> list[str]:
    """The globals and attributes that *code* and the code within it name, each once."""
    codes = (code, *_nested_code(code))
    return list(dict.fromkeys(name for each in codes for name in each.co_names))


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code of all functions, classes and comprehensions within *code*, at any depth."""
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _nested_code(each)
