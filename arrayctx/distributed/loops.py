"""Checks that the ranks which communicate in a loop all leave it in the same iteration.

A rank that leaves the loop sends an end-of-loop message to each rank with which it has exchanged
messages in it, and waits for theirs. A rank that is still in the loop and gets one knows that the
message it is waiting for will never come. It raises an error, and so leaves too. Two ranks that
disagree resynchronise their sequence numbers, so the program can catch the error and go on.

If the loop has a collective, an ``allreduce`` then tells every rank of the communicator whether
there was a fault, since a rank's own peers may all agree with it.

If only one of two ranks is in a loop, they learn that from their messages and compare nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeAlias

from arrayctx.core.errors import CommunicationError
from arrayctx.core.transfers import LoopPeers, RunningLoop, Transfer, running
from arrayctx.distributed.channels import Channel, channel_to
from arrayctx.distributed.mpi import MPI

#: A communicator's integer handle, and a rank in that communicator.
_Peer: TypeAlias = tuple[int, int]


class _NotComparedError(CommunicationError):
    """Tells the other ranks not to wait for the outcome, as some rank is not in a loop."""


class LoopRanks(LoopPeers):
    """The ranks with which this one has communicated in one run of a loop.

    *make_end* makes the transfer that compares the number of iterations with one rank.
    *make_outcome* makes the one that spreads a fault through a whole communicator.
    """

    def __init__(
        self,
        make_end: Callable[[MPI.Comm, int, RunningLoop], Transfer],
        make_outcome: Callable[[MPI.Comm, RunningLoop], Transfer],
    ) -> None:
        self._make_end, self._make_outcome = make_end, make_outcome
        self._peers: dict[_Peer, MPI.Comm] = {}
        #: The communicators on which the loop has a collective, so that all their ranks are in it.
        self._collective: dict[int, MPI.Comm] = {}

    def add(self, comm: MPI.Comm, peers: Iterable[int], is_collective: bool) -> None:
        """Note a transfer in the loop, which has messages to or from *peers*."""
        number = comm.py2f()
        self._peers.update(((number, peer), comm) for peer in peers)
        if is_collective and comm.size > 2:
            self._collective[number] = comm

    def leave(self, loop: RunningLoop, error: BaseException | None) -> None:
        # A communicator that has been freed is false.
        channels = {key: channel_to(comm, key[1]) for key, comm in self._peers.items() if comm}
        compared = {key: each for key, each in channels.items() if each.compares_loops}
        fault = self._compare_with_peers(loop, error, compared)
        # A rank may have said only now that it is not in a loop.
        not_compared = {key[0] for key, each in channels.items() if not each.compares_loops}
        fault = self._share_outcome(loop, fault, not_compared)
        if fault is not None and error is None:
            raise fault

    def _compare_with_peers(
        self, loop: RunningLoop, own: BaseException | None, channels: Mapping[_Peer, Channel]
    ) -> BaseException | None:
        """Exchange end-of-loop messages. Return this rank's *own* error, or else the first."""
        error = own
        ends = {key: self._make_end(self._peers[key], key[1], loop).open() for key in channels}
        for end in ends.values():
            if own is None:
                end.start(())
            else:
                end.abandon(own)
        for key, end in ends.items():
            try:
                if own is None:
                    end.finish()
                    continue
            except CommunicationError as fault:
                error = error or fault
            channels[key].resynchronize()
            for outer in _enclosing_loops():
                outer._peers.pop(key, None)
        return error

    def _share_outcome(
        self, loop: RunningLoop, error: BaseException | None, not_compared: Collection[int]
    ) -> BaseException | None:
        """Tell all ranks of each collective's communicator of any fault, and return the first."""
        for number, comm in (each for each in self._collective.items() if each[1]):
            outcome = self._make_outcome(comm, loop).open()
            if error is None and number not in not_compared:
                try:
                    with outcome:
                        outcome.start(())
                        outcome.finish()
                except CommunicationError as fault:
                    error = None if isinstance(fault, _NotComparedError) else fault
            else:
                outcome.abandon(error or _NotComparedError())
            for outer in _enclosing_loops() if error else ():
                outer._collective.pop(number, None)
        return error


def _enclosing_loops() -> list[LoopRanks]:
    return [each.peers for each in running.loops if isinstance(each.peers, LoopRanks)]
