"""Runs transfers: sends their messages, checks those that arrive, and waits for a limited time.

One run of a transfer is a *request*, as in MPI. Whenever a rank waits for one request, it makes
progress on all that are pending. So ranks cannot deadlock by waiting for them in different orders.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

from arrayctx.core.dtypes import HostArray
from arrayctx.core.errors import CommunicationError, CommunicationTimeoutError, MessageMismatchError
from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import Request, Transfer, running
from arrayctx.distributed.channels import END_OF_LOOP, Channel, channel_to
from arrayctx.distributed.interrupts import Uninterrupted
from arrayctx.distributed.mpi import MPI, require_communicator
from arrayctx.distributed.packets import Message, Signature, nbytes_of
from arrayctx.graph.provenance import Origin
from arrayctx.util.environment import seconds_from_environment

#: In seconds. It is long because another rank may be compiling, or writing a file.
DEFAULT_TIMEOUT = 600.0
#: How long a rank that exits keeps making progress on the messages of abandoned requests.
SECONDS_TO_DRAIN = 2.0
#: MPI buffers a message of up to this many bytes, so its send completes without the receiver.
EAGER_LIMIT = 2048
#: An error describes up to this many arrays of a message.
MAX_LISTED = 6

Arrays: TypeAlias = Sequence[HostArray]
#: Sends some arrays to a rank.
Sender: TypeAlias = Callable[[int, Arrays], None]
#: A rank's part in a transfer, as a coroutine: ``arrays = yield peer`` waits for the message from
#: that rank. It returns the transfer's results.
Steps: TypeAlias = Generator[int, Arrays, Arrays]

#: The channels with messages to send or receive. The dict serves as an ordered set.
_busy_channels: dict[Channel, None] = {}
#: The requests that have been started, and are incomplete or have a fault that is not yet raised.
_pending: dict[_Request, None] = {}
_timeout: float | None = None
_yield_core = getattr(os, "sched_yield", functools.partial(time.sleep, 0))


def set_timeout(seconds: float | None) -> None:
    """Set how long this rank waits for a message before it raises ``CommunicationTimeoutError``.

    :param seconds: the time limit. ``math.inf`` waits for ever. None restores the default, which is
        ``$ARRAYCTX_MPI_TIMEOUT`` or else ten minutes.
    """
    global _timeout  # noqa: PLW0603
    if not (seconds is None or isinstance(seconds, Real)):
        raise TypeError(f"the timeout must be a number of seconds, not a {type(seconds).__name__}")
    if seconds is not None and not seconds > 0:
        raise ValueError(f"the timeout must be positive, not {seconds}")
    _timeout = seconds


@dataclass(eq=False, repr=False)
class MPITransfer(Transfer):
    """A transfer over MPI. It has at most one message to each rank, and one from each."""

    comm: MPI.Comm
    name: str
    #: A message is matched with a receive that has the same label.
    label: str
    #: What the transfer does. It is an error if a matched message has another purpose.
    purpose: str
    #: The type of the message to each rank.
    outgoing: Mapping[int, Signature]
    #: The type of the message from each rank. None accepts any arrays.
    incoming: Mapping[int, Signature | None]
    results: Sequence[ArraySpec]
    steps: Callable[[Arrays, Sender], Steps]
    origin: Origin

    def open(self) -> Request:
        require_communicator(self.comm)
        for loop in running.loops if self.label != END_OF_LOOP else ():
            self.join(loop)
        with Uninterrupted():
            return _Request(self)

    def run(self, operands: Arrays) -> Arrays:
        """Run the transfer on NumPy arrays, and wait for its results."""
        with self.open() as request:
            request.start(operands)
            return request.finish()


class _Request(Request):
    """One run of a transfer. It takes its sequence numbers and posts its receives when created."""

    def __init__(self, transfer: MPITransfer) -> None:
        self.transfer, self._rank = transfer, transfer.comm.rank
        peers = {*transfer.outgoing, *transfer.incoming}
        self._channels = {peer: channel_to(transfer.comm, peer) for peer in peers}
        self._loop = running.loops[-1] if running.loops and transfer.label != END_OF_LOOP else None
        #: By rank, the keys of the messages that are still to be sent, and still to be read.
        self._unsent = {
            k: self._channels[k].next_send_key(transfer.label) for k in transfer.outgoing
        }
        self._unread = {
            k: self._channels[k].post_receive(transfer.label) for k in transfer.incoming
        }
        _busy_channels.update((self._channels[peer], None) for peer in self._unread)
        #: For each rank, the value of ``packets_sent`` at which the send to it is complete.
        self._packets: dict[int, int] = {}
        self._steps: Steps | None = None
        #: The rank for whose message the coroutine is waiting.
        self._awaited: int | None = None
        self._results: Arrays | None = None
        self._fault: CommunicationError | None = None

    def start(self, operands: Arrays) -> None:
        with Uninterrupted():
            self._steps = self.transfer.steps(operands, self._send)
            _pending[self] = None
            self._step(None)

    def flush(self) -> None:
        _progress()

    def release(self) -> None:
        signatures = (*self.transfer.outgoing.values(), *self.transfer.incoming.values())
        is_short = all(each is not None and nbytes_of(each) <= EAGER_LIMIT for each in signatures)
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
                text = f"rank {self._rank} gave up on {self._description()}, after {cause!r}"
                self._fail(
                    cause if isinstance(cause, CommunicationError) else CommunicationError(text)
                )
            _pending.pop(self, None)
            _progress()

    def is_complete(self) -> bool:
        return self._results is not None and not self._incomplete_sends()

    def advance(self) -> None:
        """Pass the coroutine the messages that it waits for, as far as they have arrived."""
        while (peer := self._awaited) is not None:
            channel = self._channels[peer]
            if self.transfer.label == END_OF_LOOP and not channel.compares_loops:
                del self._unread[peer]  # That rank will send no such message.
                self._step(())
                return
            if (message := channel.arrived.pop(self._unread[peer], None)) is None:
                self._fail_if_hopeless(peer)
                return
            del self._unread[peer]
            if message.is_from_loop != (self._loop is not None) and not message.fault:
                channel.stop_comparing_loops()
                _busy_channels[channel] = None
            if fault := message.fault or self._mismatch(peer, message):
                self._fail(fault)
            else:
                self._step(message.arrays)

    def _fail_if_hopeless(self, peer: int) -> None:
        """Fail at once if the awaited message from *peer* can never come."""
        channel = self._channels[peer]
        if channel.connection.is_cut_off:
            text = f"the communicator was freed before {self._description()} was evaluated"
            self._fail(CommunicationError(text))
            del _pending[self]
        elif self._loop and (end := channel.end_of_loop()):
            self._fail(end.fault or self._peer_left_loop(peer, end, self._loop.trips))

    def _step(self, arrays: Arrays | None) -> None:
        """Resume the coroutine with the *arrays* that it waits for. None starts it."""
        assert self._steps is not None
        try:
            self._awaited = next(self._steps) if arrays is None else self._steps.send(arrays)
        except StopIteration as end:
            self._awaited, self._results = None, end.value
        except CommunicationError as fault:
            self._fail(fault)

    def _send(self, peer: int, arrays: Arrays, fault: CommunicationError | None = None) -> None:
        signature = () if fault else self.transfer.outgoing[peer]
        key, purpose = self._unsent.pop(peer), self.transfer.purpose
        message = Message(key, purpose, signature, fault, self._loop is not None, arrays)
        self._packets[peer] = self._channels[peer].connection.queue(message)
        _busy_channels[self._channels[peer]] = None

    def _fail(self, fault: CommunicationError) -> None:
        """Record *fault*, and send it in place of each message that is still to be sent.

        The unread messages are dropped when they come. So the sequence numbers stay in step, and
        later messages still find their receives.
        """
        self._fault, self._awaited = fault, None
        for peer in list(self._unsent):
            self._send(peer, (), fault)
        while self._unread:
            peer, key = self._unread.popitem()
            self._channels[peer].discard(key)

    def _wait(self, is_done: Callable[[], bool], report: bool = True) -> None:
        """Make progress until *is_done*, or until there is a fault, which is raised.

        Without *report*, any fault but a timeout is left for whoever asks for the results.
        """
        if not (self._fault or self.is_complete()):
            _progress()
        if not (self._fault or is_done()):
            report |= self._poll(is_done)
        if self._fault and report:
            _pending.pop(self, None)
            raise self._fault

    def _poll(self, is_done: Callable[[], bool]) -> bool:
        """Make progress until *is_done*, a fault or the timeout. Return whether it timed out."""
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

    def _incomplete_sends(self) -> list[int]:
        """The ranks to which MPI has not finished sending this request's messages."""
        return [
            peer
            for peer, count in self._packets.items()
            if self._channels[peer].connection.packets_sent < count
        ]

    def _description(self) -> str:
        return f"{self.transfer.name} at {self.transfer.origin}"

    def _mismatch(self, peer: int, message: Message) -> CommunicationError | None:
        """The error, if *message* has another purpose or type than this rank expects."""
        got, wanted = message.signature, self.transfer.incoming[peer]
        if message.purpose != self.transfer.purpose:
            sent, expected = message.purpose, self.transfer.purpose
        elif wanted is not None and got != wanted:
            if len(got) == len(wanted):  # Name only the first array that differs.
                k = next(k for k in range(len(got)) if got[k] != wanted[k])
                got, wanted = got[k : k + 1], wanted[k : k + 1]
            sent, expected = _describe_signature(got), _describe_signature(wanted)
        else:
            return None
        return MessageMismatchError(
            f"rank {peer} sent {sent}, but rank {self._rank} expects {expected}, in its "
            f"{self._description()}"
        )

    def _peer_left_loop(self, peer: int, end: Message, trips: int) -> CommunicationError:
        return MessageMismatchError(
            f"rank {peer} has come to {end.purpose}, but rank {self._rank} waits for it in "
            f"iteration {trips + 1}, in its {self._description()}. Ranks that communicate in a "
            "loop must leave it together: take its condition from allreduce or broadcast."
        )

    def _timed_out(self, seconds: float) -> CommunicationError:
        if (peer := self._awaited) is None:
            what = f"rank {self._incomplete_sends()[0]} to receive its message"
        else:
            what = f"{_describe_signature(self.transfer.incoming[peer])} from rank {peer}"
            if others := self._channels[peer].unexpected_labels():
                what += f" (which has sent messages under {', '.join(others[:4])} instead)"
        return CommunicationTimeoutError(
            f"rank {self._rank} has waited {seconds:g} s for {what}, in its {self._description()}. "
            "Check that the ranks make matching calls. If they are only slow, allow more time with "
            "$ARRAYCTX_MPI_TIMEOUT or arrayctx.distributed.set_timeout()."
        )


def _describe_signature(signature: Signature | None) -> str:
    if signature is None:
        return "a message"
    arrays = [f"{path}: {dtype}{list(shape)}" for path, shape, dtype in signature]
    if len(arrays) > MAX_LISTED:
        arrays[MAX_LISTED:] = [f"and {len(arrays) - MAX_LISTED} more"]
    return ", ".join(arrays) or "an empty message"


def _progress() -> None:
    """Receive, advance and send whatever can be, for all pending requests, without blocking."""
    with Uninterrupted():
        for channel in _busy_channels:
            channel.collect()
        for request in list(_pending):
            request.advance()
        for channel in list(_busy_channels):
            channel.connection.flush()
            if not channel.is_busy:
                del _busy_channels[channel]
        for request in [each for each in _pending if each.is_complete()]:
            del _pending[request]


def finish_all() -> None:
    """Before MPI is finalised: finish the pending requests, and cancel the posted receives."""
    for request in list(_pending):
        if request.transfer.comm:
            request.finish()
    # After a fault, a long message may be on its way that no request waits for. MPI_Finalize would
    # wait for it, so give it some time to arrive.
    deadline = time.monotonic() + SECONDS_TO_DRAIN
    while _busy_channels and time.monotonic() < deadline:
        _yield_core()
        _progress()
    while _busy_channels:
        _busy_channels.popitem()[0].connection.close()
