"""Run-time checks, from the start of a program until the host reads what it computed.

A program does not wait for its checks. Each output that depends on one is an :class:`Unverified`
buffer, and so is everything computed from it. Reading such a buffer raises if the check failed.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from arrayctx.graph.walk import postorder
from arrayctx.targets.base import B

B_co = TypeVar("B_co", covariant=True)

_settling = threading.RLock()


@dataclass
class Fault:
    """A check that has failed."""

    error: type[Exception]
    message: str
    #: Whether it has been raised. After that, only reading an array that depends on it raises it.
    reported: bool = False


class Verdict:
    """The outcome of some checks, which is read from the device when it is first needed.

    It combines the *earlier* verdicts with at most one more check. *read* waits for that check, and
    returns its fault or None.
    """

    __slots__ = ("_earlier", "_fault", "_read")

    def __init__(
        self, earlier: Sequence[Verdict] = (), read: Callable[[], Fault | None] | None = None
    ) -> None:
        self._earlier, self._read = earlier, read
        self._fault: Fault | None = None

    @property
    def has_passed(self) -> bool:
        """Whether the checks are already known to hold."""
        return not (self._read or self._earlier or self._fault)

    def fault(self) -> Fault | None:
        """Wait for the checks, and return the first fault."""
        with _settling:
            for each in postorder([self], lambda verdict: verdict._earlier):
                inherited = next((x._fault for x in each._earlier if x._fault), None)
                each._fault = each._fault or inherited or (each._read() if each._read else None)
                each._earlier, each._read = (), None
        return self._fault


class Unverified(NamedTuple, Generic[B_co]):
    """A buffer whose elements are meaningless if the verdict finds a fault."""

    buffer: B_co
    verdict: Verdict


#: The type of the buffers that programs take and return.
MaybeUnverified: TypeAlias = B | Unverified[B]


def split(buffer: MaybeUnverified[B]) -> tuple[B, Verdict | None]:
    """The target's own buffer, and its verdict unless that is known to have passed."""
    if not isinstance(buffer, Unverified):
        return buffer, None
    return buffer.buffer, None if buffer.verdict.has_passed else buffer.verdict


def subject_to(buffer: B, verdict: Verdict | None) -> MaybeUnverified[B]:
    """The reverse of :func:`split`."""
    return buffer if verdict is None else Unverified(buffer, verdict)


def verified(buffer: MaybeUnverified[B]) -> B:
    """The target's own buffer. This waits for its checks, and raises if one has failed."""
    own, verdict = split(buffer)
    if verdict is not None:
        report([verdict.fault()])
    return own


def report(faults: Iterable[Fault | None]) -> None:
    """Raise the first of *faults*, and mark them all as reported."""
    found = [each for each in faults if each is not None]
    for each in found:
        each.reported = True
    if found:
        raise found[0].error(found[0].message)
