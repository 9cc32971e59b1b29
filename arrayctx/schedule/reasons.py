"""Why an array is kept in memory, in the words of a plan."""

from enum import StrEnum


class Reason(StrEnum):
    RESULT = "it is a result, or a loop or branch hands it on"
    OPERAND = "a library, loop or branch takes it whole"
    WRITTEN_WHOLE = "a library, loop or branch writes it"
    IN_ORDER = "its entries are not computed one by one"
    TAGGED = "a tag or a pass asks for that"
    INDEX = "its readers would need too much index arithmetic"
    KERNEL_SIZE = "its readers would grow too large for a kernel"
    REDUCTION = "it is a sum or product that does not fit into its readers' loops"
    REUSE = "its entries are used again, and cost more to recompute than to store"
    OFFLOADED_ROW = "it is one row of an array that is kept on the host"
    FETCHED = "it has been fetched back from the host"
    WORKSPACE = "a kernel works in it"
