"""Lists the OpenCL devices, chooses a default among them, and tells their properties."""

from __future__ import annotations

import os
import time
from functools import cache

import pyopencl as cl

from arrayctx.core.errors import BackendUnavailableError, NoSuchDeviceError
from arrayctx.loops.gpu import Limits
from arrayctx.util import forks
from arrayctx.util.cache_home import is_writable

_NO_DRIVER = (
    "no OpenCL driver was found. For the CPU, install PoCL: `pip install 'arrayctx[pocl]'` on "
    "x86-64 Linux, and elsewhere your system's package, such as Debian's pocl-opencl-icd or "
    "conda-forge's pocl. For a GPU, install its vendor's driver."
)
#: A driver whose threads are alive fills a byte of memory within this many seconds.
_SECONDS_TO_ANSWER = 3


def is_cpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU)


def limits_of(device: cl.Device) -> Limits:
    """The limits that the GPU schedule must keep to."""
    return Limits(
        device.max_compute_units,
        min(device.max_work_group_size, device.max_work_item_sizes[0]),
        device.local_mem_size,
        device.max_parameter_size,
    )


def vector_bytes_of(device: cl.Device) -> int:
    """The size of a CPU's vector registers."""
    return min(max(4 * device.native_vector_width_float, 16), 64)


def default_queue(profiling: bool = False, local_rank: int = 0) -> cl.CommandQueue:
    """A new queue on the device that ``PYOPENCL_CTX`` names, or else on the best one.

    If a driver has several equally good devices, the *local_rank* of an MPI process picks among
    them.
    """
    context = _context_for(_choose_device(local_rank))
    if profiling:
        return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    return cl.CommandQueue(context)


def require_driver(device: cl.Device) -> None:
    """Refuse a driver that was started before a fork, whether by arrayctx or by the user."""
    driver = forks.OPENCL
    if driver.suspect and not driver.lost:
        driver.suspect, driver.lost = False, not _responds(device)
    driver.use()


def describe(device: cl.Device) -> str:
    """The name of *device* and of its driver."""
    return (
        f"{device.name.strip()} ({device.platform.name}, {device.max_compute_units} compute units)"
    )


def has_float64(device: cl.Device) -> bool:
    try:
        return bool(device.double_fp_config)
    except cl.Error:  # Before OpenCL 1.2, only a device that has it answers.
        return False


def suits_any_program() -> bool:
    """Whether OpenCL may be the default: the user has named a device, or one has float64."""
    return "PYOPENCL_CTX" in os.environ or any(map(has_float64, all_devices().values()))


def has_suitable_gpu() -> bool:
    """Whether there is a GPU with float64."""
    return any(has_float64(d) and d.type & cl.device_type.GPU for d in all_devices().values())


def all_devices() -> dict[str, cl.Device]:
    """Each device, under the value of ``PYOPENCL_CTX`` that chooses it. There is at least one."""
    forks.OPENCL.use()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    devices = {
        f"{i}:{j}": device
        for i, platform in enumerate(platforms)
        for j, device in enumerate(_devices_of(platform))
    }
    if not devices:
        if (folder := os.environ.get("POCL_CACHE_DIR")) and not is_writable(folder):
            raise BackendUnavailableError(
                f"PoCL offers no device, since its cache folder {folder} cannot be written. Set "
                "$POCL_CACHE_DIR to one that can, or unset it."
            )
        raise BackendUnavailableError(_NO_DRIVER)
    return devices


def _responds(device: cl.Device) -> bool:
    """Whether the driver still does work, which after a fork it may never do."""
    queue = cl.CommandQueue(_context_for(device))
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1)
    event = cl.enqueue_fill_buffer(queue, buffer, b"0", 0, 1)
    queue.flush()
    deadline = time.monotonic() + _SECONDS_TO_ANSWER
    while event.command_execution_status > cl.command_execution_status.COMPLETE:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def _choose_device(local_rank: int) -> cl.Device:
    devices = list(all_devices().values())
    if "PYOPENCL_CTX" not in os.environ:
        best = max(devices, key=_preference)
        alike = [
            d
            for d in devices
            if d.platform == best.platform and _preference(d) == _preference(best)
        ]
        return alike[local_rank % len(alike)]
    try:
        named = cl.choose_devices(interactive=False)
        return named[local_rank % len(named)]
    except (cl.Error, RuntimeError) as error:
        raise NoSuchDeviceError(
            f"PYOPENCL_CTX={os.environ['PYOPENCL_CTX']!r} names no OpenCL device ({error}). "
            f"The devices here are: {'; '.join(map(describe, devices))}."
        ) from None


def _preference(device: cl.Device) -> tuple[bool, bool, bool]:
    """A key by which the best device is the greatest."""
    is_gpu = bool(device.type & cl.device_type.GPU)
    return has_float64(device), is_gpu, is_gpu and _is_discrete(device)


def _is_discrete(device: cl.Device) -> bool:
    try:
        return not device.host_unified_memory
    except cl.Error:  # OpenCL 2.0 has deprecated the question.
        return False


def _devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:
        return []


@cache
def _context_for(device: cl.Device) -> cl.Context:
    return cl.Context([device])
