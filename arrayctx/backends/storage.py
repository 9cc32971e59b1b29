"""The memory of a mutable array and its views, which frozen arrays share by copy-on-write."""

from __future__ import annotations

from dataclasses import dataclass

from arrayctx.driver.faults import MaybeUnverified
from arrayctx.targets.opencl.stream import Memory


@dataclass(eq=False, slots=True)
class Storage:
    """An array and its views have one storage. Several storages may hold the same buffer."""

    buffer: MaybeUnverified[Memory | None]
    #: Whether a frozen array may hold the buffer, so that a write must go to a copy.
    is_shared: bool = False
    #: Whether arrays of another library may write to the buffer, and expect to see writes to it.
    is_borrowed: bool = False

    def snapshot(self) -> Storage:
        """A storage with the same entries, which later writes to this one do not change."""
        self.is_shared = not self.is_borrowed
        return Storage(self.buffer, is_shared=True)
