"""The parts of ``run.py``.

The *subject* is ``lazy-cpu``. A *peer* is another way to run a workload, such as C or ``jax.jit``.
A *contender* is anything that is timed: the subject, a peer, or another of arrayctx's contexts.
"""
