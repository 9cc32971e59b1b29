"""What the Array API standard asks of a namespace, besides its functions."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from arrayctx.core.dtypes import (
    COMPLEX128,
    FLOAT64,
    INT64,
    SUPPORTED,
    DType,
    HostArray,
    supported_dtype,
)

#: The revisions that ``actx.np`` follows. The last is the one that it reports.
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")

#: ``"cpu"``, or PyOpenCL's or JAX's device. A context has just one.
Device: TypeAlias = object
#: How DLPack names the memory of the host.
DLPACK_HOST = (1, 0)


def entries_from_dlpack(array: object, copy: bool | None) -> HostArray:
    """The entries of any library's array, as a NumPy array: a view if they are on the host."""
    if not (hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__")):
        raise AttributeError(f"a {type(array).__name__} does not support DLPack: use asarray()")
    device: Literal["cpu"] | None = (
        None if array.__dlpack_device__()[0] == DLPACK_HOST[0] else "cpu"
    )
    entries = np.from_dlpack(array, device=device, copy=None if copy else copy)
    supported_dtype(entries.dtype)
    return entries


def require_device(given: Device, own: Device) -> None:
    """Raise if the ``device=`` that was *given* is not the context's *own* device."""
    if given is not None and given != own:
        raise ValueError(
            f"this context computes on {own!r}, not on {given!r}. Create a context for that "
            "device, and move arrays with other.from_numpy(actx.to_numpy(x))."
        )


class NamespaceInfo:
    """What ``actx.np.__array_namespace_info__()`` returns."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def capabilities(self) -> dict[str, bool | int]:
        """The optional features. Shapes may depend on data only outside compiled functions."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """The context's device."""
        return self._device

    def devices(self) -> list[Device]:
        """A list of the context's one device."""
        return [self._device]

    def default_dtypes(self, *, device: Device = None) -> dict[str, DType]:
        """The dtypes that Python's numbers get."""
        require_device(device, self._device)
        return {
            "real floating": FLOAT64,
            "complex floating": COMPLEX128,
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(
        self, *, device: Device = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The supported dtypes by name, or only those of a *kind* as ``isdtype`` defines it."""
        require_device(device, self._device)
        return {each.name: each for each in SUPPORTED if kind is None or np.isdtype(each, kind)}
