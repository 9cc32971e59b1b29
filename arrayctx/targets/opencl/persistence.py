"""Keeps blueprints on disk, so that another process neither schedules nor generates them.

The machine code is left to the driver's cache or PyOpenCL's, which know it by its source.
Asking PoCL for a binary would compile every kernel a second time.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import cache

import pyopencl as cl

from arrayctx.graph import Call, Constant, Graph, Node
from arrayctx.targets.opencl.blueprint import Blueprint
from arrayctx.util.diskcache import DiskCache, package_digest


def cached_blueprint(
    disk: DiskCache,
    graph: Graph,
    inputs: Sequence[Node],
    device: cl.Device,
    settings: object,
    make: Callable[[], Blueprint],
) -> Blueprint:
    """``make()``, or what it gave before. Rules count by their effect on *graph*."""
    if any(isinstance(node.op, Call) for node in graph.nodes):
        return make()  # A callee cannot be stored.
    exact = [node.op.key for node in graph.nodes if isinstance(node.op, Constant)]
    hardware = device.name, device.platform.version, device.driver_version, device.max_compute_units
    key = hashlib.sha256(
        repr((_versions(), hardware, settings, inputs, str(graph), exact)).encode()
    ).hexdigest()
    if (stored := disk.load(key)) is not None:
        blueprint: Blueprint = pickle.loads(stored)
        return blueprint
    blueprint = make()
    disk.store(key, pickle.dumps(blueprint))
    return blueprint


@cache
def _versions() -> tuple[str, ...]:
    return (
        package_digest(),
        sys.version,
        *map(importlib.metadata.version, ["numpy", "loopy", "pyopencl"]),
    )
