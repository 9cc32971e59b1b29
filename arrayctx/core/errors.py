"""The exceptions that arrayctx adds to Python's and NumPy's."""


class ArrayContextError(Exception):
    """The base of every exception defined here."""


class BackendUnavailableError(ArrayContextError, ImportError, RuntimeError):
    """A context needs a package, driver or tool that this machine lacks."""


class NoSuchDeviceError(BackendUnavailableError):
    """The device that the user has named does not exist. There is no fallback to another."""


class BuildError(ArrayContextError, RuntimeError):
    """The C compiler has failed, or the library that it built cannot be loaded."""


class ForeignArrayError(ArrayContextError, TypeError):
    """An array reached a context that does not own it."""


class TracedValueError(ArrayContextError, TypeError):
    """Python asked for the value of an array that exists only inside a trace."""


class TypeMismatchError(ArrayContextError, TypeError, ValueError):
    """A loop changes the shape, dtype or structure of its carry, or branches differ in theirs."""


class DerivativeError(ArrayContextError, TypeError, ValueError):
    """A function has no derivative of the kind that was asked for."""


class UnsupportedDTypeError(ArrayContextError, TypeError):
    """An array has, or would get, a dtype that the contexts do not all support."""


class NotAnArrayContainerError(ArrayContextError, TypeError):
    """An object that is not an array container was asked for its children."""


class MixedContextsError(ArrayContextError, ValueError, AssertionError):
    """Containers that must share an array context do not."""


class RewriteError(ArrayContextError, RuntimeError):
    """Rewrite rules did not reach a fixed point, or a pass changed a result."""


class GraphTooLargeError(ArrayContextError, RuntimeError):
    """A graph has more operations than its context allows."""


class CommunicationError(ArrayContextError, RuntimeError):
    """A communication between ranks has failed, here or on a rank that takes part in it."""


class MessageMismatchError(CommunicationError, ValueError):
    """A message is not what its receiver expects."""


class CommunicationTimeoutError(CommunicationError, TimeoutError):
    """A rank has waited too long for another."""


class StaleTraceError(ArrayContextError, RuntimeError):
    """With ``check_traces``: a function no longer does what its cached program does."""


class LostUpdateWarning(UserWarning):
    """A change has no effect, such as ``x += 1`` on a lazy array if the result is never used."""


class RecompilationWarning(UserWarning):
    """A compiled function keeps being compiled again."""


class DonatedArrayError(ArrayContextError, RuntimeError):
    """An array was used after its memory had been donated to a compiled function."""
