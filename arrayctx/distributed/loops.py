"""The end of a loop that communicates, at which the ranks compare their numbers of trips.

A rank that leaves tells those with which it has exchanged messages in the loop, and waits to hear
the same. One that still waits for its messages then knows that they will never come. It fails, and
so leaves too. Two ranks that disagree number their messages afresh, and can go on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from arrayctx.core.errors import CommunicationError
from arrayctx.core.transfers import Companions, RunningLoop, Transfer, running
from arrayctx.distributed.delivery import mailbox_for
from arrayctx.distributed.mpi import MPI


class Ranks(Companions):
    """The *end* tells one rank of the loop's trips, and the *verdict* a whole communicator."""

    def __init__(
        self,
        end: Callable[[MPI.Comm, int, RunningLoop], Transfer],
        verdict: Callable[[MPI.Comm, RunningLoop], Transfer],
    ) -> None:
        self._end, self._verdict = end, verdict
        #: By a communicator's number and a rank in it.
        self._peers: dict[tuple[int, int], MPI.Comm] = {}
        #: The communicators all of whose ranks are in the loop.
        self._whole: dict[int, MPI.Comm] = {}

    def add(self, comm: MPI.Comm, peers: Iterable[int], is_whole: bool) -> None:
        number = comm.py2f()
        self._peers.update(((number, peer), comm) for peer in peers)
        if is_whole and comm.size > 2:
            self._whole[number] = comm

    def leave(self, loop: RunningLoop, error: BaseException | None) -> None:
        own, ends = error, {}
        for key, comm in self._peers.items():
            if comm:
                ends[key] = self._end(comm, key[1], loop).open()
        for end in ends.values():
            end.start(()) if own is None else end.abandon(own)
        for key, end in ends.items():
            try:
                if own is None:
                    end.finish()
                    continue
            except CommunicationError as fault:
                error = error or fault
            mailbox_for(self._peers[key], key[1]).start_afresh()
            for outer in _around():
                outer._peers.pop(key, None)

        # Ranks whose own neighbours all agree hear of it too.
        verdicts = {n: self._verdict(c, loop).open() for n, c in self._whole.items() if c}
        for verdict in verdicts.values():
            verdict.start(()) if error is None else verdict.abandon(error)
        for number, verdict in verdicts.items():
            try:
                if error is None:
                    verdict.finish()
                    continue
            except CommunicationError as fault:
                error = fault
            for outer in _around():
                outer._whole.pop(number, None)
        if error is not None and own is None:
            raise error


def _around() -> list[Ranks]:
    return [each.companions for each in running.loops if isinstance(each.companions, Ranks)]
