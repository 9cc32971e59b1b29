"""Rounding of Python's integers."""


def ceil_div(a: int, b: int) -> int:
    """``a / b``, rounded up."""
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    """The least multiple of *multiple* that is not below *a*."""
    return a + -a % multiple


def floor_power_of_two(limit: int) -> int:
    """The greatest power of two that is not above the positive *limit*."""
    return 1 << (limit.bit_length() - 1)
