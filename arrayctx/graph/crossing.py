"""How a graph communicates: what it sends is an output, and what it receives is an input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from arrayctx.core.spec import ArraySpec
from arrayctx.core.transfers import Transfer
from arrayctx.graph.primitives import Input


class Crossing(NamedTuple):
    """A transfer, and where it meets a graph."""

    transfer: Transfer
    #: The names of the outputs that it takes.
    sent: Sequence[str]
    #: The inputs that it gives.
    received: Mapping[Input, ArraySpec]
