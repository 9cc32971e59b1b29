"""The exceptions, under the module name that tracebacks and pickles of earlier releases show."""

from arrayctx.core.errors import (
    ArrayContextError,
    BackendUnavailableError,
    CommunicationError,
    CommunicationTimeoutError,
    DonatedArrayError,
    ForeignArrayError,
    GraphTooLargeError,
    MessageMismatchError,
    MixedContextsError,
    NoSuchDeviceError,
    NotAnArrayContainerError,
    RewriteError,
    TracedValueError,
    UnsupportedDTypeError,
)

__all__ = [
    "ArrayContextError",
    "BackendUnavailableError",
    "CommunicationError",
    "CommunicationTimeoutError",
    "DonatedArrayError",
    "ForeignArrayError",
    "GraphTooLargeError",
    "MessageMismatchError",
    "MixedContextsError",
    "NoSuchDeviceError",
    "NotAnArrayContainerError",
    "RewriteError",
    "TracedValueError",
    "UnsupportedDTypeError",
]
