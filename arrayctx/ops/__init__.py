"""The table of scalar operations, from which every context and target derives its own."""

from arrayctx.ops.function import Function
from arrayctx.ops.table import CAST, COPY, FUNCTIONS, WHERE, identity_element, may_regroup

__all__ = ["CAST", "COPY", "FUNCTIONS", "WHERE", "Function", "identity_element", "may_regroup"]
