"""``arrayctx.jit``, and the function that it returns, which finds or makes each call's script."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, cast, overload

import numpy as np

from arrayctx.core.errors import RecompilationWarning, TracedValueError
from arrayctx.driver.options import LazyOptions
from arrayctx.graph import Node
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
from arrayctx.lazy.recording import EFFECTS
from arrayctx.util.libraries import global_random_state, has_drawn_since
from arrayctx.util.signatures import Names, Signature

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")

_MISS, _PLAIN = Outcome.MISS, Outcome.PLAIN


@functools.cache
def _context(threads: int | None, fast_math: bool, max_operations: int | None) -> JitContext:
    """The context for these options, which all jit functions share."""
    options: LazyOptions = {"fast_math": fast_math, "mutable": True}
    if max_operations is not None:
        options["max_operations"] = max_operations
    return JitContext(threads=threads, **options)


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
        #: The most recently used comes first. The tuple is replaced whole, so threads need no lock.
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
        return result  # type: ignore[return-value]  # A cast would cost a call.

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
        """What to call when another function that is being traced calls this one."""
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
        """Make and keep the script for a call that fits none so far."""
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
        """One attempt to trace and compile. It raises :class:`Restart` if the hints change."""
        with tracing.tracing(self._signature.name) as trace:
            session = current.session = Session(self._context(), trace, self._hints)
            try:
                positional, named = self._argument_proxies(session, args, kwargs)
                result, token = self._run(session, positional, named)
                return finish(session, self.__wrapped__, result, token)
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

    def _argument_proxies(
        self, session: Session, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[list[object], dict[str, object]]:
        script, signature = session.script, self._signature

        def proxy(expression: str, name: str, value: object) -> object:
            reach = Reach.STATIC if signature.is_static(name) else Reach.ARGUMENT
            return session.proxy(value, Source(script.let(expression), name, reach))

        script.require(f"len(args) == {len(args)}")
        keywords = script.constant(tuple(kwargs))
        script.require(f"tuple(kwargs) == {keywords}" if kwargs else "not kwargs")
        return (
            [proxy(f"args[{k}]", signature.name_at(k), x) for k, x in enumerate(args)],
            {k: proxy(f"kwargs[{script.constant(k)}]", k, x) for k, x in kwargs.items()},
        )

    def _run(
        self, session: Session, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[object, Node | None]:
        """Call the function's proxy. Return its result, and the token after its last host call."""
        random_state, static_count = global_random_state(), len(self._hints.static)
        effects = tracing.Effects(lambda: session.tape.constant(EFFECTS, np.False_).node)
        with effects.recording():
            result = self._proxy(session)(*args, **kwargs)
        if len(self._hints.static) > static_count:  # A bare `except:` has caught the Restart.
            raise Restart
        if has_drawn_since(random_state):
            raise TracedValueError(
                f"something in {self._signature.name}() drew from np.random while it was being "
                "compiled, and each call would repeat that draw. Draw outside, and pass the "
                "numbers in."
            )
        return result, effects.last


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
    """Compile a function that is written against plain NumPy.

    The result is called like *f*, with NumPy arrays, and returns NumPy arrays. Its writes to
    arguments reach the caller. The first call with each combination of shapes and dtypes compiles a
    program. Use it as ``@jit``, or with options as ``@jit(threads=4)``.

    :param static_argnames: parameters whose values are compiled into the program, so that each new
        value compiles again.
    :param fast_math: whether to allow optimisations that change the rounding.
    :param threads: how many threads a program may use. See :class:`LazyCPUArrayContext`.
    :param max_operations: the most operations that a trace may record before it raises an error.
    """
    context = functools.partial(_context, threads, fast_math, max_operations)

    def decorate(f: Callable[Q, S], /) -> JitFunction[Q, S]:
        return JitFunction(f, static_argnames, context)

    return decorate if f is None else decorate(f)
