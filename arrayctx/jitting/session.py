"""One trace of a jit function: makes the proxy of each value from outside, and guards it.

:meth:`Session.proxy` chooses by the value's type. Numbers and arrays are handled here, and the
other kinds of value in the modules that it imports.
"""

from __future__ import annotations

import collections
import enum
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
from arrayctx.jitting.callables import callable_proxy
from arrayctx.jitting.collections import ListProxy, dict_proxy, elements, set_proxy
from arrayctx.jitting.context import JitContext
from arrayctx.jitting.instances import ClassView, instance_proxy
from arrayctx.jitting.launcher import memory_order
from arrayctx.jitting.namespaces import Globals, module_proxy
from arrayctx.jitting.numerical import numerical_proxy
from arrayctx.jitting.replacements import class_proxy, function_proxy
from arrayctx.jitting.script import Express, Script, WriteBack
from arrayctx.jitting.sources import Hints, Reach, Source
from arrayctx.jitting.tape import GuardedTape
from arrayctx.jitting.type_proxies import Unusable
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.mutable.handles import Traits, cell_of
from arrayctx.util import libraries
from arrayctx.util.caching import exact_key, is_constant
from arrayctx.util.libraries import is_grid, is_library_function

#: An array of integers in an attribute may become static if it has at most this many elements.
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


class GivenArray(NamedTuple):
    """A NumPy array from outside, and the lazy array that stands for it."""

    source: Source
    real: HostArray
    proxy: LazyArray
    #: The program's input, with its axes in the order of memory. A static array has none.
    node: Node | None
    order: tuple[int, ...]


class Session:
    """The state of one trace: its script, its tape of numbers, and all proxies made so far."""

    def __init__(self, actx: JitContext, trace: Trace, hints: Hints) -> None:
        self.actx, self.trace, self.hints, self.script = actx, trace, hints, Script()
        self.tape = GuardedTape(actx, trace, self.script, hints)
        self.arrays: list[GivenArray] = []
        self.write_backs: list[WriteBack] = []
        #: The names of the numbers that are static only because they have not changed so far.
        self.unchanged: set[str] = set()
        #: The names of the sources that the function assigns to.
        self.overwritten: set[str] = set()
        #: The script's variable and the original object, by the id of a proxy.
        self.originals: dict[int, tuple[str, object]] = {}
        #: By type, the variables of the mutable originals. The trace took them for distinct
        #: objects, so the script must check that they are.
        self.distinct: dict[type, list[str]] = {}
        #: The proxies, by the ids of their originals.
        self.proxies: dict[int, object] = {}
        self._library_proxies: dict[int, object] = {}
        self._globals: dict[int, Globals] = {}
        self._classes: dict[type, ClassView] = {}
        #: The traced inputs that may become static, by name. An array has its proxy, a number None.
        self._can_be_static: dict[str, LazyArray | None] = {}

    def proxy(self, value: object, source: Source) -> object:
        """What the trace uses for *value*. The script checks that each call's value is like it."""
        script, variable, kind = self.script, source.variable, type(value)
        if kind in (int, float, complex) or (is_scalar(value) and _is_supported(value)):
            return self._number(cast(Scalar, value), source)
        if id(value) in self.proxies:
            proxy = self.proxies[id(value)]
            script.require(f"{variable} is {self.originals[id(proxy)][0]}")
            return proxy
        if isinstance(value, type | types.ModuleType) or is_library_function(value):
            script.require_same(variable, value)
            return self.library_proxy(value, source.name)
        if isinstance(value, tuple | enum.Enum):
            self.library_proxy(kind, "")  # This guards what their methods read.
        if not isinstance(value, tuple) and is_constant(value):
            script.require_equal(variable, value)
            return value
        script.require_type(variable, kind)
        if isinstance(value, tuple):
            return tuple.__new__(type(value), elements(self, value, source))
        if kind is slice:
            return slice(
                *(self.attribute_proxy(value, x, source) for x in ("start", "stop", "step"))
            )
        proxy = self._data_proxy(value, source)
        if proxy is None:
            proxy = callable_proxy(self, value, source)
        if proxy is None:
            proxy = self._opaque(value, source)
        self.remember(value, source, proxy)
        return proxy

    def attribute_proxy(self, value: object, attribute: str, source: Source) -> object:
        """The proxy of an attribute of *value*, which was found at *source*."""
        variable = self.script.let(f"{source.variable}.{attribute}")
        inner = Source(variable, f"{source.name}.{attribute}", source.reach)
        return self.proxy(getattr(value, attribute), inner)

    def remember(self, value: object, source: Source, proxy: object) -> None:
        """Note the *proxy* of *value*, so that other references to it get the same one."""
        if id(value) not in self.proxies:
            self.proxies[id(value)], self.originals[id(proxy)] = proxy, (source.variable, value)
            if not isinstance(value, types.FunctionType | types.MethodType):
                self.distinct.setdefault(type(value), []).append(source.variable)

    def library_proxy(self, value: object, name: str) -> object:
        """The proxy of a module, a class, or anything in a library. This adds no guard."""
        if id(value) not in self._library_proxies:
            proxy: object
            if isinstance(value, types.ModuleType):
                proxy = module_proxy(self, value)
            elif isinstance(value, type):
                proxy = class_proxy(self, value, name or value.__name__)
            elif is_grid(value):
                proxy = numerical_proxy(self, value, name)
            elif callable(value):
                proxy = function_proxy(self, value, name)
            elif is_constant(value) or type(value) is type(np.s_):
                return value
            else:
                proxy = Unusable(value, name)
            self._library_proxies[id(value)] = proxy
            self.originals[id(proxy)] = self.script.constant(value), value
        return self._library_proxies[id(value)]

    def module(self, module: types.ModuleType) -> object:
        return self.library_proxy(module, module.__name__)

    def globals_of(self, real: dict[str, object]) -> Globals:
        if id(real) not in self._globals:
            self._globals[id(real)] = Globals(self, real)
        return self._globals[id(real)]

    def class_of(self, real: type) -> ClassView:
        if real not in self._classes:
            self._classes[real] = ClassView(self, real)
        return self._classes[real]

    def original(self, proxy: object) -> object:
        """The object that *proxy* stands for, for a host call to use when the program runs."""
        if isinstance(proxy, Unusable):
            return proxy.original()
        if isinstance(proxy, LazyArray):
            raise TracedValueError(
                "a function for host_call cannot capture an array or a number of the jit function. "
                "Pass that as an argument."
            )
        if id(proxy) in self.originals:
            variable, real = self.originals[id(proxy)]
            self.script.require_same(variable, real)
            return real
        if isinstance(proxy, types.MethodType):
            function = cast("Callable[..., object]", self.original(proxy.__func__))
            return types.MethodType(function, self.original(proxy.__self__))
        if isinstance(proxy, types.FunctionType) and isinstance(proxy.__globals__, Globals):
            cells = [
                types.CellType(self.original(x.cell_contents)) for x in proxy.__closure__ or ()
            ]
            defaults = tuple(map(self.original, proxy.__defaults__ or ()))
            real = types.FunctionType(
                proxy.__code__, proxy.__globals__.real, None, defaults, tuple(cells)
            )
            real.__kwdefaults__ = proxy.__kwdefaults__
            return real
        return proxy

    def stores(self, express: Express) -> list[str]:
        """The script's lines that repeat the function's assignments so far."""
        return [line for write in list(self.write_backs) for line in write(express)]

    def make_static(self, names: Iterable[str], error: TracedValueError) -> None:
        """Restart the trace with the inputs of these *names* static, if all of them may be.

        *error* is raised later if the function turns out to write to one of them.
        """
        names = list(names)
        if all(name in self._can_be_static for name in names):
            arrays = {k: x for k in names if (x := self._can_be_static[k]) is not None}
            if not any(cell_of(each).version for each in arrays.values()):
                self.hints.write_errors.update(dict.fromkeys(arrays, error))
                self.hints.restart_with_static(names)

    def _number(self, value: Scalar, source: Source) -> object:
        """A traced number, or *value* itself if it is static."""
        hints, (variable, name, reach) = self.hints, source
        if reach is not Reach.STATIC and name not in hints.static:
            if hints.seen.setdefault(name, exact_key(value)) != exact_key(value):
                hints.varying.add(name)
            if reach is Reach.ARGUMENT or name in hints.varying:
                self.script.require_type(variable, type(value))
                self._can_be_static[name] = None
                return self.tape.number_at(source, value)
            self.unchanged.add(name)
        self.script.require_equal(variable, value)
        return value

    def _data_proxy(self, value: object, source: Source) -> object | None:
        """The proxy of an array, a collection or a user's object. None for anything else."""
        kind = type(value)
        if isinstance(value, np.ndarray):
            is_plain = kind in (np.ndarray, np.memmap) and _is_supported(value)
            return self._array(value, source) if is_plain else None
        if kind is list:
            return ListProxy.of(self, cast("list[object]", value), source)
        if kind in _DICTS:
            return dict_proxy(self, cast("dict[object, object]", value), source)
        if type(value) is set and all(map(is_constant, value)):
            return set_proxy(self, value, source)
        return instance_proxy(self, value, source) if libraries.is_plain_class(kind) else None

    def _array(self, value: HostArray, source: Source) -> LazyArray:
        """A lazy array with the layout of *value*. It is an input, unless it is static."""
        script, (variable, name, reach) = self.script, source
        shape, dtype, strides = map(script.constant, (value.shape, value.dtype, value.strides))
        script.require(
            f"{variable}.shape == {shape} and {variable}.dtype == {dtype} and "
            f"{variable}.strides == {strides} and {variable}.flags.aligned is {value.flags.aligned}"
        )
        own, order = value.dtype.newbyteorder("="), memory_order(value.strides, value.shape)
        node = None
        if reach is Reach.STATIC or (reach is not Reach.ARGUMENT and name in self.hints.static):
            script.require(f"{variable}.tobytes() == {script.constant(value.tobytes())}")
            proxy = self.actx._from_numpy(np.asarray(value, own))
        else:
            op = Input(f"{name} #{variable}", trace=self.trace, sources=(name,))
            node = Node(op, (), ArraySpec(tuple(value.shape[k] for k in order), own))
            whole = build.transpose(node, [order.index(k) for k in range(value.ndim)])
            proxy = LazyArray(self.actx, whole.spec, whole)
            is_table = own.kind in "iub" and value.size <= MAX_STATIC_TABLE
            if reach is Reach.CAPTURED or (reach is Reach.ATTRIBUTE and is_table):
                self._can_be_static[name] = proxy
        cell = cell_of(proxy)
        cell.home = self.trace
        if not value.flags.c_contiguous:
            unit = 1 if any(each % own.itemsize for each in value.strides) else own.itemsize
            cell.traits = Traits(tuple(each // unit for each in value.strides))
        self.arrays.append(GivenArray(source, value, proxy, node, order))
        return proxy

    def _opaque(self, value: object, source: Source) -> object:
        """An object that the trace cannot see into. It is usable only if it cannot change."""
        script, variable = self.script, source.variable
        is_hashed = source.reach is Reach.STATIC and type(value).__hash__ is not None
        if is_hashed or isinstance(value, _IMMUTABLE):
            expected = script.constant(value)
            script.require(f"{variable} is {expected} or {variable} == {expected}")
            return value
        return Unusable(value, source.name, lambda: script.require_same(variable, value))


def _is_supported(value: object) -> bool:
    return isinstance(value, np.ndarray | np.number) and value.dtype.newbyteorder("=") in SUPPORTED
