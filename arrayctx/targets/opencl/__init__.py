"""The target of the OpenCL contexts: loopy generates kernels, and the host launches each in turn.

:mod:`.target` schedules a graph, :mod:`.launches` and :mod:`.builder` turn the plan into OpenCL
    programs, and :mod:`.executable` runs those on a :mod:`.stream`. :mod:`.devices` chooses the
    device, and :mod:`.pocl` and :mod:`.declarations` work around the limits of the driver for CPUs.
"""
