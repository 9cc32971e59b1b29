"""The end of a loop that communicates, at which the ranks compare their numbers of trips.

A rank that leaves tells those with which it has exchanged messages in the loop, and waits to hear
the same. One that still waits for its messages then knows that they will never come. It fails, and
so leaves too. Two ranks that disagree number their messages afresh, and can go on.

Two ranks of which only one is in a loop find that out from their messages, and compare nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeAlias

from arrayctx.core.errors import CommunicationError
from arrayctx.core.transfers import Companions, RunningLoop, Transfer, running
from arrayctx.distributed.delivery import mailbox_for
from arrayctx.distributed.mailboxes import Mailbox
from arrayctx.distributed.mpi import MPI

#: A communicator's number, and a rank in it.
_Peer: TypeAlias = tuple[int, int]


class _NoVerdictError(CommunicationError):
    """Some rank of a communicator is in no loop, so the others must not wait for its word."""


class Ranks(Companions):
    """The *end* tells one rank of the loop's trips, and the *verdict* a whole communicator."""

    def __init__(
        self,
        end: Callable[[MPI.Comm, int, RunningLoop], Transfer],
        verdict: Callable[[MPI.Comm, RunningLoop], Transfer],
    ) -> None:
        self._end, self._verdict = end, verdict
        self._peers: dict[_Peer, MPI.Comm] = {}
        #: The communicators all of whose ranks are in the loop.
        self._whole: dict[int, MPI.Comm] = {}

    def add(self, comm: MPI.Comm, peers: Iterable[int], is_whole: bool) -> None:
        number = comm.py2f()
        self._peers.update(((number, peer), comm) for peer in peers)
        if is_whole and comm.size > 2:
            self._whole[number] = comm

    def leave(self, loop: RunningLoop, error: BaseException | None) -> None:
        peers = {key: comm for key, comm in self._peers.items() if comm}
        mailboxes = {key: mailbox_for(comm, key[1]) for key, comm in peers.items()}
        fault = self._tell_peers(
            loop, error, {k: x for k, x in mailboxes.items() if x.compares_loops}
        )
        unlike = {number for (number, _), each in mailboxes.items() if not each.compares_loops}
        fault = self._tell_all(loop, fault, unlike)
        if fault is not None and error is None:
            raise fault

    def _tell_peers(
        self, loop: RunningLoop, own: BaseException | None, mailboxes: Mapping[_Peer, Mailbox]
    ) -> BaseException | None:
        """The first fault, here or between this rank and another."""
        error, ends = (
            own,
            {key: self._end(self._peers[key], key[1], loop).open() for key in mailboxes},
        )
        for end in ends.values():
            end.start(()) if own is None else end.abandon(own)
        for key, end in ends.items():
            try:
                if own is None:
                    end.finish()
                    continue
            except CommunicationError as fault:
                error = error or fault
            mailboxes[key].start_afresh()
            for outer in _around():
                outer._peers.pop(key, None)
        return error

    def _tell_all(
        self, loop: RunningLoop, error: BaseException | None, unlike: Collection[int]
    ) -> BaseException | None:
        """Ranks whose own peers all agree hear of a fault too."""
        for number, comm in (each for each in self._whole.items() if each[1]):
            verdict = self._verdict(comm, loop).open()
            if error is None and number not in unlike:
                try:
                    with verdict:
                        verdict.start(())
                        verdict.finish()
                except CommunicationError as fault:
                    error = None if isinstance(fault, _NoVerdictError) else fault
            else:
                verdict.abandon(error or _NoVerdictError())
            for outer in _around() if error else ():
                outer._whole.pop(number, None)
        return error


def _around() -> list[Ranks]:
    return [each.companions for each in running.loops if isinstance(each.companions, Ranks)]
