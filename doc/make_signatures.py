"""Write the stub in which editors and type checkers find the parameters of ``actx.np``."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import arrayctx
from arrayctx.namespace import names
from arrayctx.namespace.call import AnyRoutine
from arrayctx.namespace.dispatch import UFUNC_METHODS, Export, is_binary_ufunc, ufunc_method

STUB = Path(names.__file__).with_name("signatures.pyi")

HEADER = '''\
"""The namespaces as users call them. ``python doc/make_signatures.py`` writes this file."""

# fmt: off
# ruff: noqa
# mypy: disable-error-code="assignment, override"

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol, SupportsIndex

from numpy.typing import ArrayLike, DTypeLike

from arrayctx.core.dtypes import Casting, Scalar
from arrayctx.core.shapes import AxesLike, ShapeLike
from arrayctx.namespace import names
from arrayctx.namespace.standard import Device
from arrayctx.typing import Array
from arrayctx.typing import ArrayOrContainerOrScalar as Operand
'''
_IMPORTED = set(re.findall(r"\w+", " ".join(re.findall(r"import (.*)", HEADER))))
_WORD = re.compile(r"""'[^']*'|"[^"]*"|\b[A-Z]\w+""")
_ARRAYS = ("Node", "Table", "Indices")


class _Text(str):
    """An annotation that a signature prints as it is."""

    __repr__ = str.__str__


class Stub:
    """Collects the definitions, with the named tuples that they return."""

    def __init__(self) -> None:
        self.results: dict[str, tuple[str, ...]] = {}

    def annotation(self, routine: AnyRoutine, text: str, array: str) -> _Text:
        """*text* with *array* for nodes, and without the aliases of the routine's module."""

        def translated(match: re.Match[str]) -> str:
            word = match[0]
            if word in _ARRAYS:
                return array
            if word in _IMPORTED or word == "None" or word[0] in "'\"":
                return word
            meaning = routine.build.__globals__[word]
            if hasattr(meaning, "_fields"):
                self.results[word] = meaning._fields
                return word
            return _spelt(meaning)

        return _Text(_WORD.sub(translated, text.replace("Result[Node]", "Result")))

    def method(self, name: str, routine: AnyRoutine, about: bool = True) -> Iterator[str]:
        parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
        for position, p in enumerate(routine.signature.parameters.values()):
            text = p.annotation.replace("Sequence[Node]", "Iterable[Node]")
            text = "Node" if routine.normalize and position == 0 else text
            text = "Node | None" if p.name == "out" else text
            plain = p.default is p.empty or isinstance(p.default, int | float | str | tuple | None)
            parameters.append(
                p.replace(
                    annotation=self.annotation(routine, text, "Operand"),
                    default=p.default if plain else _Text("..."),
                )
            )
        if routine.takes_out and "out" not in routine.signature.parameters:
            out = inspect.Parameter("out", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
            targets = _Text("Operand | tuple[Operand | None, ...] | None")
            parameters.insert(1 + routine.out_position, out.replace(annotation=targets))
        if routine.is_elementwise:
            where = inspect.Parameter("where", inspect.Parameter.KEYWORD_ONLY, default=True)
            parameters.append(where.replace(annotation=_Text("Operand")))
        # Where a keyword decides between one array and several, the default stands for both.
        returns = routine.signature.return_annotation.partition(" | ")[0]
        returns = "None" if routine.in_place else returns
        signature = inspect.Signature(
            parameters, return_annotation=self.annotation(routine, returns, "Array")
        )
        yield from _wrapped(f"def {name}{signature}:{'' if about else ' ...'}")
        if about:
            summary = " ".join((routine.build.__doc__ or "").split("\n\n")[0].split())
            yield from textwrap.wrap(
                f'"""{summary}"""', 100, initial_indent=" " * 8, subsequent_indent=" " * 8
            )

    def ufunc(self) -> Iterator[str]:
        add = names.Namespace.add.routine
        yield "class BinaryUFunc(Protocol):"
        yield from self.method("__call__", add, about=False)
        for name in UFUNC_METHODS:
            yield from self.method(name, ufunc_method(add, name))
        yield "    def at(self, a: Operand, indices: object, b: Operand, /) -> None: ..."

    def namespace(self, bound: object) -> Iterator[str]:
        kind = type(bound)
        yield f"class {kind.__name__}(names.{kind.__name__}):"
        for name, part in sorted(vars(bound).items()):
            if type(part).__name__.endswith("Namespace"):
                yield f"    {name}: {type(part).__name__}"
        for name, export in sorted(vars(kind).items()):
            if isinstance(export, Export) and is_binary_ufunc(export.routine):
                yield f"    {name}: BinaryUFunc"
            elif isinstance(export, Export):
                yield from self.method(name, export.routine)


def _spelt(annotation: object) -> str:
    """A type as source, which is the same for every version of Python."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " | ".join(sorted(map(_spelt, arguments), key=lambda text: (text == "None", text)))
    if origin is Literal:  # Python may hand out an equal type that has another order.
        arguments = tuple(sorted(arguments, key=repr))
    if origin is not None:
        return f"{_spelt(origin)}[{', '.join(map(_spelt, arguments))}]"
    return "None" if annotation is NoneType else getattr(annotation, "__name__", repr(annotation))


def _wrapped(definition: str) -> list[str]:
    """Lines that break only after a comma."""
    unbroken = re.sub(r"(?<!,) ", "\0", definition)
    lines = textwrap.wrap(
        unbroken, 100, initial_indent=" " * 4, subsequent_indent=" " * 12, break_long_words=False,
        break_on_hyphens=False,
    )  # fmt: skip
    return [line.replace("\0", " ") for line in lines]


def render() -> str:
    """The stub's text."""
    actx, stub = arrayctx.NumpyArrayContext(), Stub()
    spaces = [actx.np.fft, actx.np.linalg, actx.random, actx.np]
    classes = ["\n".join(lines) for lines in [stub.ufunc(), *map(stub.namespace, spaces)]]
    results = [
        "\n".join([f"class {name}(NamedTuple):", *(f"    {field}: Array" for field in fields)])
        for name, fields in sorted(stub.results.items())
    ]
    return "\n\n".join([HEADER.rstrip(), *results, *classes]) + "\n"


if __name__ == "__main__":
    STUB.write_text(render(), encoding="utf-8")
