"""One trace of a jit function: makes the twin of each value from outside, and guards it."""

from __future__ import annotations

import collections
import enum
import functools
import numbers
import os
import types
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

import numpy as np

from arrayctx.core.dtypes import SUPPORTED, HostArray, Scalar, is_scalar
from arrayctx.core.errors import TracedValueError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Input, Node, build
from arrayctx.graph.primitives import Trace
from arrayctx.jitting import holders, libraries
from arrayctx.jitting.buffers import memory_order
from arrayctx.jitting.context import JitContext
from arrayctx.jitting.instances import ClassView, instance_twin
from arrayctx.jitting.numerical import numerical_twin
from arrayctx.jitting.places import Lessons, Place, Reach
from arrayctx.jitting.replacements import class_twin, function_twin
from arrayctx.jitting.script import Script
from arrayctx.jitting.stand_ins import Unusable, type_of
from arrayctx.jitting.tape import GuardedTape
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.mutable.handles import Traits, cell_of
from arrayctx.util.caching import exact_key, is_constant

#: An object's array of integers becomes static, if its entries are needed, up to this size.
MAX_STATIC_TABLE = 256

_DICTS = (dict, collections.OrderedDict, collections.defaultdict)
_IMMUTABLE = (
    numbers.Number,
    os.PathLike,
    np.finfo,
    np.iinfo,
    enum.Enum,
    types.MemberDescriptorType,
)
_CACHED = type(functools.cache(int))


class Wrapper:
    """A callable that a trace looks through, to its ``__wrapped__``."""


class GivenArray(NamedTuple):
    place: Place
    real: HostArray
    twin: LazyArray
    #: The program's input, with its axes in the order of memory. A static array has none.
    node: Node | None
    order: tuple[int, ...]


class Session:
    def __init__(self, actx: JitContext, trace: Trace, lessons: Lessons) -> None:
        self.actx, self.trace, self.lessons, self.script = actx, trace, lessons, Script()
        self.tape = GuardedTape(actx, trace, self.script, lessons)
        self.arrays: list[GivenArray] = []
        self.write_backs: list[holders.WriteBack] = []
        #: The names of the numbers that are static only since they have not changed so far.
        self.steady: set[str] = set()
        #: The names of the places that the function assigns to.
        self.overwritten: set[str] = set()
        #: The script's variable and the original, by the id of a twin.
        self.originals: dict[int, tuple[str, object]] = {}
        #: The variables for the originals that can be changed, by type. No two are one object.
        self.distinct: dict[type, list[str]] = {}
        self._twins: dict[int, object] = {}
        self._library_twins: dict[int, object] = {}
        self._globals: dict[int, holders.Globals] = {}
        self._classes: dict[type, ClassView] = {}
        self._can_be_static: dict[str, LazyArray | None] = {}

    def twin(self, value: object, place: Place) -> object:
        """What the trace uses for *value*. The script checks that this holds for its own."""
        script, variable, kind = self.script, place.variable, type(value)
        if kind in (int, float, complex) or (is_scalar(value) and _is_supported(value)):
            return self._number(cast(Scalar, value), place)
        if id(value) in self._twins:
            twin = self._twins[id(value)]
            script.require(f"{variable} is {self.originals[id(twin)][0]}")
            return twin
        if isinstance(value, type | types.ModuleType) or _is_library_function(value):
            script.require_same(variable, value)
            return self.library_twin(value, place.name)
        if isinstance(value, tuple | enum.Enum):
            self.library_twin(kind, "")  # This guards what their methods read.
        if not isinstance(value, tuple) and is_constant(value):
            script.require_equal(variable, value)
            return value
        script.require_type(variable, kind)
        if isinstance(value, tuple):
            entries = holders.entries(self, value, place)
            return tuple.__new__(type(value), entries)
        if kind is slice:
            return slice(*(self.attribute_twin(value, x, place) for x in ("start", "stop", "step")))
        twin = self._holder(value, place)
        if twin is None:
            twin = self._callable(value, place)
        if twin is None:
            twin = self._opaque(value, place)
        self.remember(value, place, twin)
        return twin

    def attribute_twin(self, value: object, attribute: str, place: Place) -> object:
        """The twin of an attribute of *value*, which was found at *place*."""
        variable = self.script.let(f"{place.variable}.{attribute}")
        inner = Place(variable, f"{place.name}.{attribute}", place.reach)
        return self.twin(getattr(value, attribute), inner)

    def remember(self, value: object, place: Place, twin: object) -> None:
        if id(value) not in self._twins:
            self._twins[id(value)], self.originals[id(twin)] = twin, (place.variable, value)
            if not isinstance(value, types.FunctionType | types.MethodType):
                self.distinct.setdefault(type(value), []).append(place.variable)

    def library_twin(self, value: object, name: str) -> object:
        """The twin of a module, a class, or anything in a library. It needs no guard."""
        if id(value) not in self._library_twins:
            twin: object
            if isinstance(value, types.ModuleType):
                twin = holders.module_twin(self, value)
            elif isinstance(value, type):
                twin = class_twin(self, value, name or value.__name__)
            elif _is_grid(value):
                twin = numerical_twin(self, value, name)
            elif callable(value):
                twin = function_twin(self, value, name)
            elif is_constant(value) or type(value) is type(np.s_):
                return value
            else:
                twin = Unusable(value, name)
            self._library_twins[id(value)] = twin
            self.originals[id(twin)] = self.script.constant(value), value
        return self._library_twins[id(value)]

    def module(self, module: types.ModuleType) -> object:
        return self.library_twin(module, module.__name__)

    def globals_of(self, real: dict[str, object]) -> holders.Globals:
        if id(real) not in self._globals:
            self._globals[id(real)] = holders.Globals(self, real)
        return self._globals[id(real)]

    def class_of(self, real: type) -> ClassView:
        if real not in self._classes:
            self._classes[real] = ClassView(self, real)
        return self._classes[real]

    def original(self, twin: object) -> object:
        """What *twin* stands for, to be used when the program runs."""
        if isinstance(twin, Unusable):
            return twin.original()
        if isinstance(twin, LazyArray):
            raise TracedValueError(
                "a function for host_call cannot capture an array or a number of the jit function. "
                "Pass that as an argument."
            )
        if id(twin) in self.originals:
            variable, real = self.originals[id(twin)]
            self.script.require_same(variable, real)
            return real
        if isinstance(twin, types.MethodType):
            function = cast("Callable[..., object]", self.original(twin.__func__))
            return types.MethodType(function, self.original(twin.__self__))
        if isinstance(twin, types.FunctionType) and isinstance(twin.__globals__, holders.Globals):
            cells = [types.CellType(self.original(x.cell_contents)) for x in twin.__closure__ or ()]
            defaults = tuple(map(self.original, twin.__defaults__ or ()))
            real = types.FunctionType(
                twin.__code__, twin.__globals__.real, None, defaults, tuple(cells)
            )
            real.__kwdefaults__ = twin.__kwdefaults__
            return real
        return twin

    def stores(self, express: holders.Express) -> list[str]:
        """The script's lines that repeat the function's assignments so far."""
        return [line for write in list(self.write_backs) for line in write(express)]

    def make_static(self, names: Iterable[str], error: TracedValueError) -> None:
        """Start again with these inputs as constants, if that is sensible for all of them."""
        names = list(names)
        if all(name in self._can_be_static for name in names):
            arrays = {k: x for k in names if (x := self._can_be_static[k]) is not None}
            if not any(cell_of(each).version for each in arrays.values()):
                self.lessons.needs.update(dict.fromkeys(arrays, error))
                self.lessons.restart_with_static(names)

    def _number(self, value: Scalar, place: Place) -> object:
        lessons, (variable, name, reach) = self.lessons, place
        if reach is not Reach.STATIC and name not in lessons.static:
            if lessons.seen.setdefault(name, exact_key(value)) != exact_key(value):
                lessons.varying.add(name)
            if reach is Reach.ARGUMENT or name in lessons.varying:
                self.script.require_type(variable, type(value))
                self._can_be_static[name] = None
                return self.tape.number_at(place, value)
            self.steady.add(name)
        self.script.require_equal(variable, value)
        return value

    def _holder(self, value: object, place: Place) -> object | None:
        kind = type(value)
        if isinstance(value, np.ndarray):
            is_plain = kind in (np.ndarray, np.memmap) and _is_supported(value)
            return self._array(value, place) if is_plain else None
        if kind is list:
            return holders.ListTwin.of(self, cast("list[object]", value), place)
        if kind in _DICTS:
            return holders.dict_twin(self, cast("dict[object, object]", value), place)
        if type(value) is set and all(map(is_constant, value)):
            return holders.set_twin(self, value, place)
        return instance_twin(self, value, place) if libraries.is_plain_class(kind) else None

    def _array(self, value: HostArray, place: Place) -> LazyArray:
        script, (variable, name, reach) = self.script, place
        shape, dtype, strides = map(script.constant, (value.shape, value.dtype, value.strides))
        script.require(
            f"{variable}.shape == {shape} and {variable}.dtype == {dtype} and "
            f"{variable}.strides == {strides} and {variable}.flags.aligned is {value.flags.aligned}"
        )
        own, order = value.dtype.newbyteorder("="), memory_order(value.strides, value.shape)
        node = None
        if reach is Reach.STATIC or (reach is not Reach.ARGUMENT and name in self.lessons.static):
            script.require(f"{variable}.tobytes() == {script.constant(value.tobytes())}")
            twin = self.actx._from_numpy(np.asarray(value, own))
        else:
            op = Input(f"{name} #{variable}", trace=self.trace, sources=(name,))
            node = Node(op, (), ArraySpec(tuple(value.shape[k] for k in order), own))
            whole = build.transpose(node, [order.index(k) for k in range(value.ndim)])
            twin = LazyArray(self.actx, whole.spec, whole)
            is_table = own.kind in "iub" and value.size <= MAX_STATIC_TABLE
            if reach is Reach.CAPTURED or (reach is Reach.ATTRIBUTE and is_table):
                self._can_be_static[name] = twin
        cell = cell_of(twin)
        cell.home = self.trace
        if not value.flags.c_contiguous:
            unit = 1 if any(each % own.itemsize for each in value.strides) else own.itemsize
            cell.traits = Traits(tuple(each // unit for each in value.strides))
        self.arrays.append(GivenArray(place, value, twin, node, order))
        return twin

    def _callable(self, value: object, place: Place) -> object | None:
        def part(attribute: str) -> object:
            """Messages and lessons know it by the name of the whole, as in ``solver.step``."""
            inner = place._replace(variable=self.script.let(f"{place.variable}.{attribute}"))
            return self.twin(getattr(value, attribute), inner)

        def function(attribute: str) -> Callable[..., object]:
            return cast("Callable[..., object]", part(attribute))

        if isinstance(value, types.FunctionType):
            is_own = not libraries.is_library(libraries.module_of(value))
            return self._function(value, place) if is_own else self._decorated(value, place)
        if isinstance(value, types.MethodType) and not _is_library_function(value.__func__):
            return types.MethodType(function("__func__"), part("__self__"))
        if isinstance(value, Wrapper | _CACHED):
            return _unbound(function("__wrapped__"))
        if type(value) is functools.partial:
            args = cast("tuple[object, ...]", self.attribute_twin(value, "args", place))
            keywords = cast("dict[str, object]", self.attribute_twin(value, "keywords", place))
            return functools.partial(function("func"), *args, **keywords)
        if type(value) is property:
            return property(function("fget"), function("fset"))  # type: ignore[arg-type]
        if isinstance(value, staticmethod | classmethod):
            return type(value)(function("__func__"))
        if type(value) is functools.cached_property:
            twin = functools.cached_property(function("func"))
            twin.attrname = value.attrname
            return twin
        return None

    def _function(self, real: types.FunctionType, place: Place) -> types.FunctionType:
        """A new closure of the same code will do as well as *real*."""
        script, variable, code = self.script, place.variable, real.__code__
        script.require_same(f"{variable}.__code__", code)
        script.require_same(f"{variable}.__globals__", real.__globals__)
        cells = real.__closure__ or ()
        places = [
            Place(script.let(f"{variable}.__closure__[{k}]"), name, Reach.CAPTURED)
            for k, name in enumerate(code.co_freevars)
        ]
        # The function must have its twin before its cells are filled, since one may hold it.
        new = [(x, at) for x, at in zip(cells, places, strict=True) if id(x) not in self._twins]
        for cell, at in zip(cells, places, strict=True):
            if id(cell) in self._twins:
                self.twin(cell, at)
            else:
                self.remember(cell, at, types.CellType())
        closure = tuple(cast(types.CellType, self._twins[id(cell)]) for cell in cells)
        twin = types.FunctionType(code, self.globals_of(real.__globals__), None, None, closure)
        twin.__name__, twin.__qualname__ = real.__name__, real.__qualname__
        self.remember(real, place, twin)
        for cell, at in new:
            holders.fill_cell(self, cast(types.CellType, self._twins[id(cell)]), cell, at)
        for attribute in ("__defaults__", "__kwdefaults__", "__dict__"):
            if given := getattr(real, attribute):
                name = f"{real.__name__}.{attribute}"
                inner = Place(script.let(f"{variable}.{attribute}"), name, Reach.CAPTURED)
                setattr(twin, attribute, self.twin(given, inner))
        return twin

    def _decorated(self, real: types.FunctionType, place: Place) -> Callable[..., object]:
        """For a library's wrapper around one of the user's functions, as from ``np.errstate``."""
        self.script.require_same(place.variable, real)

        def followed(value: object) -> object:
            if not isinstance(value, types.FunctionType | Wrapper) or _is_library_function(value):
                return value
            return self.twin(value, Place(self.script.constant(value), place.name, Reach.CAPTURED))

        def dispatched(first: object, /, *args: object, **kwargs: object) -> object:
            chosen = followed(vars(real)["dispatch"](type_of(first)))
            return cast("Callable[..., object]", chosen)(first, *args, **kwargs)

        if vars(real).keys() >= {"dispatch", "registry"}:  # It is from functools.singledispatch.
            return dispatched
        cells = tuple(types.CellType(followed(x.cell_contents)) for x in real.__closure__ or ())
        twin = types.FunctionType(real.__code__, real.__globals__, None, real.__defaults__, cells)
        twin.__kwdefaults__ = real.__kwdefaults__
        return twin

    def _opaque(self, value: object, place: Place) -> object:
        script, variable = self.script, place.variable
        is_hashed = place.reach is Reach.STATIC and type(value).__hash__ is not None
        if is_hashed or isinstance(value, _IMMUTABLE):
            expected = script.constant(value)
            script.require(f"{variable} is {expected} or {variable} == {expected}")
            return value
        return Unusable(value, place.name, lambda: script.require_same(variable, value))


def _unbound(function: Callable[..., object]) -> Callable[..., object]:
    """A new function that calls *function*, and that binds as a method."""

    def call(*args: object, **kwargs: object) -> object:
        return function(*args, **kwargs)

    return call


def _is_supported(value: object) -> bool:
    return isinstance(value, np.ndarray | np.number) and value.dtype.newbyteorder("=") in SUPPORTED


def _is_grid(value: object) -> bool:
    return any(value is each for each in (np.mgrid, np.ogrid, np.r_, np.c_))


def _is_library_function(value: object) -> bool:
    """Whether *value* is a function of a library, and holds nothing that the user made."""
    if isinstance(value, np.ufunc) or _is_grid(value) or type(value) is type(np.sum):
        return True
    if isinstance(value, types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType | type | None)
    if not isinstance(value, types.FunctionType):
        return False
    module = libraries.module_of(value)
    return libraries.is_library(module) and libraries.is_library(str(value.__module__))
