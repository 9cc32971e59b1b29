"""Runs transfers: sends their messages, checks those that arrive, and waits for a limited time.

Whenever a rank waits for one transfer, it advances all that are under way.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias, cast

from arrayctx.core.dtypes import HostArray
from arrayctx.core.errors import CommunicationError, CommunicationTimeoutError, MessageMismatchError
from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import Delivery, Transfer, running
from arrayctx.distributed.interrupts import Uninterrupted
from arrayctx.distributed.mailboxes import END_OF_LOOP, Mailbox
from arrayctx.distributed.mpi import MPI, require_communicator
from arrayctx.distributed.packets import SHORT, Manifest, Message, nbytes_of
from arrayctx.graph.provenance import Origin
from arrayctx.util.environment import seconds_from_environment

#: In seconds. Another rank may be compiling, or writing a file.
DEFAULT_TIMEOUT = 600.0
#: How long a rank that ends still attends to messages that were given up.
SECONDS_TO_DRAIN = 2.0
#: An error describes up to this many arrays of a message.
MAX_LISTED = 6

Arrays: TypeAlias = Sequence[HostArray]
Sender: TypeAlias = Callable[[int, Arrays], None]
#: Yields a rank to get that rank's arrays, and returns the results.
Steps: TypeAlias = Generator[int, Arrays, Arrays]

#: The mailboxes with messages on their way, in order.
_busy: dict[Mailbox, None] = {}
#: The deliveries that nobody has finished, and that still need attention or have a fault to report.
_unsettled: dict[_Delivery, None] = {}
_timeout: float | None = None
_yield_core = getattr(os, "sched_yield", functools.partial(time.sleep, 0))


def set_timeout(seconds: float | None) -> None:
    """Set how long this rank waits for a message before it raises an error.

    ``math.inf`` waits for ever. None restores ``$ARRAYCTX_MPI_TIMEOUT``, or else ten minutes.
    """
    global _timeout  # noqa: PLW0603
    if not (seconds is None or isinstance(seconds, Real)):
        raise TypeError(f"the timeout must be a number of seconds, not a {type(seconds).__name__}")
    if seconds is not None and not seconds > 0:
        raise ValueError(f"the timeout must be positive, not {seconds}")
    _timeout = seconds


@dataclass(eq=False, repr=False)
class Route(Transfer):
    """A transfer over MPI. It has at most one message to each rank, and one from each."""

    comm: MPI.Comm
    name: str
    #: Messages meet receives under the same label.
    label: str
    #: Ranks whose messages meet must agree on this.
    purpose: str
    outgoing: Mapping[int, Manifest]
    #: None takes whatever arrays come.
    incoming: Mapping[int, Manifest | None]
    results: Sequence[ArraySpec]
    steps: Callable[[Arrays, Sender], Steps]
    origin: Origin

    def open(self) -> Delivery:
        require_communicator(self.comm)
        for loop in running.loops if self.label != END_OF_LOOP else ():
            self.join(loop)
        with Uninterrupted():
            return _Delivery(self)

    def run(self, operands: Arrays) -> Arrays:
        """The results for NumPy arrays, at once."""
        with self.open() as delivery:
            delivery.start(operands)
            return delivery.finish()


class _Delivery(Delivery):
    def __init__(self, pattern: Route) -> None:
        self.pattern, self._rank = pattern, pattern.comm.rank
        peers = {*pattern.outgoing, *pattern.incoming}
        self._mailboxes = {peer: mailbox_for(pattern.comm, peer) for peer in peers}
        self._loop = running.loops[-1] if running.loops and pattern.label != END_OF_LOOP else None
        self._unsent = {k: self._mailboxes[k].reserve(pattern.label) for k in pattern.outgoing}
        self._unread = {k: self._mailboxes[k].expect(pattern.label) for k in pattern.incoming}
        _busy.update((self._mailboxes[peer], None) for peer in self._unread)
        #: For each rank, how many packets must have gone there.
        self._packets: dict[int, int] = {}
        self._steps: Steps | None = None
        self._awaited: int | None = None
        self._results: Arrays | None = None
        self._fault: CommunicationError | None = None

    def start(self, operands: Arrays) -> None:
        with Uninterrupted():
            self._steps = self.pattern.steps(operands, self._send)
            _unsettled[self] = None
            self._step(None)

    def flush(self) -> None:
        _progress()

    def release(self) -> None:
        manifests = (*self.pattern.outgoing.values(), *self.pattern.incoming.values())
        is_short = all(each is not None and nbytes_of(each) <= SHORT for each in manifests)
        self._wait((lambda: not self._unsent) if is_short else self.is_complete, report=False)

    def results(self) -> Arrays:
        self._wait(lambda: self._results is not None)
        assert self._results is not None
        return self._results

    def finish(self) -> Arrays:
        self._wait(self.is_complete)
        assert self._results is not None
        return self._results

    def abandon(self, cause: BaseException) -> None:
        with Uninterrupted():
            if self._results is None and self._fault is None:
                text = f"rank {self._rank} gave up on {self._described()}, after {cause!r}"
                self._fail(
                    cause if isinstance(cause, CommunicationError) else CommunicationError(text)
                )
            _unsettled.pop(self, None)
            _progress()

    def is_complete(self) -> bool:
        return self._results is not None and not self._untaken()

    def advance(self) -> None:
        """Take the messages that have arrived, for as long as they are the ones awaited."""
        while (peer := self._awaited) is not None:
            mailbox, is_end = self._mailboxes[peer], self.pattern.label == END_OF_LOOP
            if is_end and not mailbox.compares_loops:
                del self._unread[peer]
                self._step(())
                return
            if (message := mailbox.arrived.pop(self._unread[peer], None)) is None:
                if mailbox.link.is_cut_off:
                    text = f"the communicator was freed before {self._described()} was evaluated"
                    self._fail(CommunicationError(text))
                    del _unsettled[self]
                elif self._loop and (end := mailbox.end_of_loop()):
                    self._fail(end.fault or self._left_behind(peer, end, self._loop.trips))
                return
            del self._unread[peer]
            if message.is_from_loop != (self._loop is not None) and not message.fault:
                mailbox.stop_comparing_loops()
                _busy[mailbox] = None
            if fault := message.fault or self._mismatch(peer, message):
                self._fail(fault)
            else:
                self._step(message.arrays)

    def _step(self, arrays: Arrays | None) -> None:
        assert self._steps is not None
        try:
            self._awaited = next(self._steps) if arrays is None else self._steps.send(arrays)
        except StopIteration as end:
            self._awaited, self._results = None, end.value
        except CommunicationError as fault:
            self._fail(fault)

    def _send(self, peer: int, arrays: Arrays, fault: CommunicationError | None = None) -> None:
        manifest = () if fault else self.pattern.outgoing[peer]
        key, purpose = self._unsent.pop(peer), self.pattern.purpose
        message = Message(key, purpose, manifest, fault, self._loop is not None, arrays)
        self._packets[peer] = self._mailboxes[peer].link.queue(message)
        _busy[self._mailboxes[peer]] = None

    def _fail(self, fault: CommunicationError) -> None:
        """Every message is still sent and taken, so that later ones find their receives."""
        self._fault, self._awaited = fault, None
        for peer in list(self._unsent):
            self._send(peer, (), fault)
        while self._unread:
            peer, key = self._unread.popitem()
            self._mailboxes[peer].discard(key)

    def _wait(self, is_done: Callable[[], bool], report: bool = True) -> None:
        """Without *report*, a fault is left for whoever asks for the results."""
        if not (self._fault or self.is_complete()):
            _progress()
        if not (self._fault or is_done()):
            report |= self._poll(is_done)
        if self._fault and report:
            _unsettled.pop(self, None)
            raise self._fault

    def _poll(self, is_done: Callable[[], bool]) -> bool:
        """Whether the time ran out first."""
        seconds = _timeout or seconds_from_environment("ARRAYCTX_MPI_TIMEOUT", DEFAULT_TIMEOUT)
        start = time.monotonic()
        while not (self._fault or is_done()):
            if time.monotonic() - start > seconds:
                with Uninterrupted():
                    self._fail(self._timed_out(seconds))
                _progress()
                return True
            _yield_core()
            _progress()
        return False

    def _untaken(self) -> list[int]:
        return [k for k, count in self._packets.items() if self._mailboxes[k].link.gone < count]

    def _described(self) -> str:
        return f"{self.pattern.name} at {self.pattern.origin}"

    def _mismatch(self, peer: int, message: Message) -> CommunicationError | None:
        got, wanted = message.manifest, self.pattern.incoming[peer]
        if message.purpose != self.pattern.purpose:
            sent, expected = message.purpose, self.pattern.purpose
        elif wanted is not None and got != wanted:
            differences = [pair for pair in zip(got, wanted, strict=False) if pair[0] != pair[1]]
            if len(got) == len(wanted):
                got, wanted = differences[0][:1], differences[0][1:]
            sent, expected = _listed(got), _listed(wanted)
        else:
            return None
        return MessageMismatchError(
            f"rank {peer} sent {sent}, but rank {self._rank} expects {expected}, in its "
            f"{self._described()}"
        )

    def _left_behind(self, peer: int, end: Message, trips: int) -> CommunicationError:
        return MessageMismatchError(
            f"rank {peer} has come to {end.purpose}, but rank {self._rank} waits for it in trip "
            f"{trips + 1}, in its {self._described()}. Ranks that communicate in a loop must leave "
            "it together: take its condition from allreduce or broadcast."
        )

    def _timed_out(self, seconds: float) -> CommunicationError:
        if (peer := self._awaited) is None:
            what = f"rank {self._untaken()[0]} to receive its message"
        else:
            what = f"{_listed(self.pattern.incoming[peer])} from rank {peer}"
            if others := self._mailboxes[peer].unclaimed():
                what += f" (which has sent messages under {', '.join(others[:4])} instead)"
        return CommunicationTimeoutError(
            f"rank {self._rank} has waited {seconds:g} s for {what}, in its {self._described()}. "
            "Check that the ranks make matching calls. If they are only slow, allow more time with "
            "$ARRAYCTX_MPI_TIMEOUT or arrayctx.distributed.set_timeout()."
        )


def _listed(manifest: Manifest | None) -> str:
    if manifest is None:
        return "a message"
    arrays = [f"{path}: {dtype}{list(shape)}" for path, shape, dtype in manifest]
    if len(arrays) > MAX_LISTED:
        arrays[MAX_LISTED:] = [f"and {len(arrays) - MAX_LISTED} more"]
    return ", ".join(arrays) or "an empty message"


def _progress() -> None:
    with Uninterrupted():
        for mailbox in _busy:
            mailbox.collect()
        for delivery in list(_unsettled):
            delivery.advance()
        for mailbox in list(_busy):
            mailbox.link.flush()
            if not mailbox.is_busy:
                del _busy[mailbox]
        for delivery in [each for each in _unsettled if each.is_complete()]:
            del _unsettled[delivery]


def settle() -> None:
    """Finish the deliveries that nobody has waited for, and stop listening."""
    for delivery in list(_unsettled):
        if delivery.pattern.comm:
            delivery.finish()
    # After a fault, a long message may be on its way that nobody waits for. MPI would.
    deadline = time.monotonic() + SECONDS_TO_DRAIN
    while _busy and time.monotonic() < deadline:
        _yield_core()
        _progress()
    while _busy:
        _busy.popitem()[0].link.close()


@functools.cache
def _attribute() -> int:
    """The key under which a communicator keeps its mailboxes."""
    return MPI.Comm.Create_keyval()


def mailbox_for(comm: MPI.Comm, peer: int) -> Mailbox:
    mailboxes: dict[int, Mailbox] | None = cast(
        "dict[int, Mailbox] | None", comm.Get_attr(_attribute())
    )
    if mailboxes is None:
        comm.Set_attr(_attribute(), mailboxes := {})
    if peer not in mailboxes:
        mailboxes[peer] = Mailbox(comm, peer)
    return mailboxes[peer]
