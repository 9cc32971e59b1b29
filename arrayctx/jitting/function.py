"""The decorator, and the function that it returns."""

from __future__ import annotations

import functools
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, cast, overload

import numpy as np

from arrayctx.core.errors import RecompilationWarning, TracedValueError
from arrayctx.graph.provenance import caller
from arrayctx.jitting.callables import Wrapper
from arrayctx.jitting.context import JitContext, current, reword
from arrayctx.jitting.finishing import finish
from arrayctx.jitting.script import Outcome, Runner
from arrayctx.jitting.session import Session
from arrayctx.jitting.sources import Hints, Reach, Restart, Source
from arrayctx.lazy import tracing
from arrayctx.lazy.compile import RECOMPILATIONS_BEFORE_WARNING
from arrayctx.lazy.program_cache import PROGRAMS_PER_FUNCTION
from arrayctx.util.caching import exact_key
from arrayctx.util.signatures import Names, Signature

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")

_MISS, _PLAIN = Outcome.MISS, Outcome.PLAIN


@functools.cache
def _context(threads: int | None, fast_math: bool, max_operations: int | None) -> JitContext:
    if max_operations is None:
        return JitContext(threads=threads, fast_math=fast_math, mutable=True)
    return JitContext(
        threads=threads, fast_math=fast_math, mutable=True, max_operations=max_operations
    )


class JitFunction(Wrapper, Generic[P, R]):
    """What :func:`jit` returns. ``__wrapped__`` is the plain function."""

    def __init__(
        self, f: Callable[P, R], static_argnames: Names, context: Callable[[], JitContext]
    ) -> None:
        self._signature = Signature(f, static_argnames)
        functools.update_wrapper(self, f, updated=())
        self.__wrapped__, self._context = f, context
        #: How many programs have been made for it so far.
        self.compilations = 0
        self._hints = Hints()
        #: The latest to be used comes first. Threads only ever replace the tuple.
        self._scripts: tuple[Runner, ...] = ()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if tracing.current.trace is not None:
            return self._within_trace()(*args, **kwargs)
        scripts = self._scripts
        for script in scripts:
            if (result := script(args, kwargs)) is not _MISS:
                if script is not scripts[0]:
                    self._put_first(script)
                break
        else:
            result = self._compile(args, kwargs)(args, kwargs)
        if result is _PLAIN or result is _MISS:  # The latter if another thread changed a global.
            return self.__wrapped__(*args, **kwargs)
        return result  # type: ignore[return-value]  # Even a cast takes time.

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: JitFunction[Concatenate[S, Q], R], instance: S, owner: type | None = None
    ) -> Callable[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        """It is pickled by its name, as a function is."""
        return str(vars(self)["__qualname__"])

    def __repr__(self) -> str:
        return f"<jit of {self.__wrapped__!r}>"

    def _within_trace(self) -> Callable[P, R]:
        f, session = self.__wrapped__, current.session
        return f if session is None else cast("Callable[P, R]", self._proxy(session))

    def _proxy(self, session: Session) -> Callable[..., object]:
        source = Source(
            session.script.constant(self.__wrapped__), self._signature.name, Reach.CAPTURED
        )
        return cast("Callable[..., object]", session.proxy(self.__wrapped__, source))

    def _put_first(self, script: Runner) -> None:
        others = [each for each in self._scripts if each is not script]
        self._scripts = (script, *others[: PROGRAMS_PER_FUNCTION - 1])

    def _compile(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> Runner:
        while True:
            try:
                script = self._trace(args, kwargs)
                break
            except Restart:
                continue
            except Exception as error:
                reword(error)
                raise
        self._put_first(script)
        self.compilations += 1
        if self.compilations == RECOMPILATIONS_BEFORE_WARNING + 1:
            names = ", ".join(sorted(self._hints.static | self._signature.static))
            warnings.warn_explicit(
                f"{self._signature.name}() keeps recompiling, {self.compilations - 1} times so "
                "far. It needs a program for each shape, dtype and layout of its arrays, and for "
                f"each value that Python itself uses{f', such as that of {names}' * bool(names)}.",
                RecompilationWarning,
                *caller(),
            )
        return script

    def _trace(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> Runner:
        signature = self._signature
        with tracing.tracing(signature.name) as trace:
            session = current.session = Session(self._context(), trace, self._hints)
            script, draws = session.script, _random_state()

            def proxy(expression: str, name: str, value: object) -> object:
                reach = Reach.STATIC if signature.is_static(name) else Reach.ARGUMENT
                return session.proxy(value, Source(script.let(expression), name, reach))

            try:
                script.require(f"len(args) == {len(args)}")
                keywords = script.constant(tuple(kwargs))
                script.require(f"tuple(kwargs) == {keywords}" if kwargs else "not kwargs")
                positional = [
                    proxy(f"args[{k}]", signature.name_at(k), x) for k, x in enumerate(args)
                ]
                named = {k: proxy(f"kwargs[{script.constant(k)}]", k, x) for k, x in kwargs.items()}
                effects = tracing.Effects(
                    lambda: session.tape.constant(tracing.EFFECTS, np.False_).node
                )
                static = len(self._hints.static)
                with effects.recording():
                    result = self._proxy(session)(*positional, **named)
                if len(self._hints.static) > static:  # The function has a bare `except:`.
                    raise Restart
                if draws is not None and _random_state() not in (draws, None):
                    raise TracedValueError(
                        f"something in {signature.name}() drew from np.random while it was being "
                        "compiled, and each call would repeat that draw. Draw outside, and pass "
                        "the numbers in."
                    )
                return finish(session, self.__wrapped__, result, effects.last)
            except ValueError as error:
                if not isinstance(error.__cause__, TracedValueError):
                    raise
                raise TracedValueError(
                    "a library has made this array, so it cannot take a traced value. Write to "
                    "np.array(x) in its place."
                ).with_traceback(error.__traceback__) from error
            finally:
                current.session = None
                vars(session).clear()  # It is in cycles, which would keep the caller's arrays.


def _random_state() -> object:
    """That of NumPy's global generator, which a library may use. Another thread may too."""
    if "numpy.random" not in sys.modules or threading.active_count() > 1:
        return None
    return exact_key(np.random.get_state(legacy=False))


class _Decorator(Protocol):
    def __call__(self, f: Callable[P, R], /) -> JitFunction[P, R]: ...


@overload
def jit(
    f: Callable[P, R],
    /,
    *,
    static_argnames: Names = (),
    fast_math: bool = False,
    threads: int | None = None,
    max_operations: int | None = None,
) -> JitFunction[P, R]: ...
@overload
def jit(
    *,
    static_argnames: Names = (),
    fast_math: bool = False,
    threads: int | None = None,
    max_operations: int | None = None,
) -> _Decorator: ...
def jit(
    f: Callable[P, R] | None = None,
    /,
    *,
    static_argnames: Names = (),
    fast_math: bool = False,
    threads: int | None = None,
    max_operations: int | None = None,
) -> JitFunction[P, R] | _Decorator:
    """Compile a function that is written against plain NumPy, and takes and returns its arrays.

    :param static_argnames: parameters for each of whose values there is a program.

    The other options are those of :class:`LazyCPUArrayContext`.
    """
    context = functools.partial(_context, threads, fast_math, max_operations)

    def decorate(f: Callable[Q, S], /) -> JitFunction[Q, S]:
        return JitFunction(f, static_argnames, context)

    return decorate if f is None else decorate(f)
