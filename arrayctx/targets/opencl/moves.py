"""Copies a call's offloaded temporaries to the host and back, while its kernels run."""

from __future__ import annotations

from collections import deque

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from arrayctx.loopir.control import HostCopy, Move
from arrayctx.targets.opencl.stream import IN_FLIGHT, Memory, Stream
from arrayctx.util.tables import format_bytes


class Mover:
    """The moves of one call. They run in order, on a queue beside that of the kernels."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._copies: dict[HostCopy, NDArray[np.uint8]] = {}
        self._latest: dict[HostCopy, cl.Event] = {}
        #: Events are kept for a while, since PyOpenCL waits for a transfer when its event is
        #: dropped.
        self._in_flight: deque[cl.Event] = deque(maxlen=IN_FLIGHT)

    def start(self, move: Move[int], memory: Memory, row: int) -> None:
        """Enqueue *move* for one *row*, to run after all the kernels that are enqueued so far."""
        if not 0 <= row < move.host.rows:
            return
        stream, entries = self._stream, self._copy(move.host)[row]
        ready = cl.enqueue_marker(stream.queue)
        stream.queue.flush()  # A queue may wait only for what another has submitted.
        to, source = (entries, memory) if move.to_host else (memory, entries)
        event = stream.start_transfer(to, source, entries.nbytes, after=ready)
        stream.side_queue.flush()
        self._latest[move.host] = event
        self._in_flight.append(event)

    def wait(self, host: HostCopy) -> None:
        """Hold back later kernels until the last move to or from *host* is done."""
        if (event := self._latest.pop(host, None)) is not None:
            cl.enqueue_barrier(self._stream.queue, wait_for=[event])

    def finish(self) -> None:
        """Block until all moves are done, after which their memory can be reused."""
        self._stream.side_queue.finish()

    def _copy(self, host: HostCopy) -> NDArray[np.uint8]:
        if host not in self._copies:
            try:
                self._copies[host] = np.empty((host.rows, host.row_bytes), np.uint8)
            except MemoryError:
                raise MemoryError(
                    f"the host has no room for {format_bytes(host.nbytes)} of offloaded "
                    "temporaries. Give the loop checkpoints=, or compile without offload=True."
                ) from None
        return self._copies[host]
