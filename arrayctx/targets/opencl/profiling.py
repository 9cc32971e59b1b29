"""Release 0.1.0 had these classes here, and its pickles of profiles name this module."""

from arrayctx.targets.profiling import KernelProfile, Profile

__all__ = ["KernelProfile", "Profile"]
