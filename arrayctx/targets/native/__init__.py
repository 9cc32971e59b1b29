"""The target of ``lazy-cpu``: graphs become shared libraries, and run on a pool of threads.

:mod:`.builder` schedules a graph, :mod:`.program` writes the C for the plan, and :mod:`.toolchain`
    compiles that. :mod:`.runtime` loads the library, and :mod:`.executable` calls it.
    :mod:`.machine` says what the processor offers, and :mod:`.memory` allocates the buffers.
"""
