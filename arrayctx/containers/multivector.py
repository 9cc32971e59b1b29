"""pymbolic's ``MultiVector`` as an array container."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from arrayctx.containers.protocol import (
    Children,
    deserialize_container,
    serialize_container,
    static_fields,
)

if TYPE_CHECKING:
    from pymbolic.geometric_algebra import MultiVector


def register_multivector_as_array_container() -> None:
    """Make ``pymbolic.geometric_algebra.MultiVector`` a container of its coefficients."""
    from pymbolic.geometric_algebra import MultiVector

    if MultiVector not in serialize_container.registry:
        serialize_container.register(MultiVector, _serialize)
        deserialize_container.register(MultiVector, _deserialize)
        static_fields.register(MultiVector, _static_fields)


def _serialize(ary: MultiVector[float]) -> Children:
    return list(ary.data.items())


def _deserialize(template: MultiVector[float], serialized: Children) -> object:
    return type(template)(cast("dict[int, float]", dict(serialized)), template.space)


def _static_fields(ary: MultiVector[float]) -> object:
    return ary.space.basis_names, ary.space.metric_matrix
