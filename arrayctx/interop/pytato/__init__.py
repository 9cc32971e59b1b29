"""pytato's graphs: converting them to ours and back, and moving the data that they hold."""

from arrayctx.interop.pytato.reading import from_pytato
from arrayctx.interop.pytato.transfer import transfer_from_numpy, transfer_to_numpy
from arrayctx.interop.pytato.versions import STORED, AxisTags
from arrayctx.interop.pytato.vocabulary import IndicesInBounds
from arrayctx.interop.pytato.writing import to_pytato

__all__ = [
    "STORED",
    "AxisTags",
    "IndicesInBounds",
    "from_pytato",
    "to_pytato",
    "transfer_from_numpy",
    "transfer_to_numpy",
]
