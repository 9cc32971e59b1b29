"""What a compiled program does, for people to read."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class KernelPlan:
    """One kernel launch."""

    name: str
    description: str


@dataclass(frozen=True)
class ProgramPlan:
    """The result of ``f.plan(*args)``. Print it for a summary."""

    #: What runs the program.
    device: str
    kernels: tuple[KernelPlan, ...] = ()
    #: The device memory that a call needs besides its inputs and outputs.
    temporary_bytes: int = 0
    #: The generated code: OpenCL C, or XLA's optimised HLO.
    source: str = field(default="", repr=False)

    @property
    def kernel_count(self) -> int:
        """How many kernels one call launches."""
        return len(self.kernels)

    def __str__(self) -> str:
        kernels = f"{self.kernel_count} kernel{'' if self.kernel_count == 1 else 's'}"
        lines = [
            f"{kernels} and {format_bytes(self.temporary_bytes)} of temporaries on {self.device}"
        ]
        lines += [f"{n:3}. {k.name}: {k.description}" for n, k in enumerate(self.kernels, 1)]
        return "\n".join(lines)


def format_bytes(count: float) -> str:
    """*count* bytes, to three digits, in the largest decimal unit that suits."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"
