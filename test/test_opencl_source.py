"""The text of the OpenCL programs."""

import numpy as np
from helpers import check, random, run_python

import arrayctx
from arrayctx.targets.opencl import builder


def test_generated_source_does_not_depend_on_the_hash_seed():
    code = """
        import arrayctx, workloads
        actx = arrayctx.create_array_context("lazy-opencl")
        step, args = workloads.dg_wave(actx, 0.01)
        print(actx.compile(step).plan(*args).source)
    """
    first, second = (run_python(code, PYTHONHASHSEED=s, PYTHONPATH="benchmarks") for s in "12")
    assert first == second


def test_many_distinct_kernels_share_their_entries(lazy_cl, monkeypatch):
    monkeypatch.setattr(builder, "BATCH_SIZE", 0)

    def f(xp, u, a, b):
        for k in range(12):
            u = xp.roll(xp.exp(-u), 1) + xp.exp(-u) * (k + (a, b, a * b)[k % 3])
        return u

    plan = check(lazy_cl, f, random(50_000), 0.5, np.float32(0.25))
    assert plan.source.count("__kernel") <= 4 < 12 <= plan.kernel_count


def test_a_name_hint_names_a_buffer_of_the_plan(lazy_cl):
    tags = [arrayctx.CommonSubexpressionTag(), arrayctx.NameHint("pressure")]
    f = lazy_cl.compile(lambda x: lazy_cl.tag(tags, x + 1) * 2)
    assert "pressure" in str(f.plan(lazy_cl.from_numpy(random(400, 400))))
