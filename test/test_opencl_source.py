"""The text of the OpenCL programs."""

import loopy
import numpy as np
import pyopencl as cl
import pytest
from helpers import check, random, run_python
from schedule_cases import CASES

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


def test_many_distinct_kernels_share_their_entries(untiled, lazy_cl, monkeypatch):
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


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_loopy_generates_code_that_builds_for_each_kernel_that_it_is_shown(schedule):
    units = []
    actx = arrayctx.create_array_context(
        "lazy-opencl",
        schedule=schedule,
        compile_trace_callback=lambda _, stage, ir: stage == "loopy" and units.append(ir),
    )

    def f(arguments, a, x):
        cases = (
            case(actx.np, *own) for (case, *_), own in zip(CASES.values(), arguments, strict=True)
        )
        return [*cases, a @ a, actx.np.sin(x) * 1j]

    arrays = [each[1:] for each in CASES.values()], random(100, 100), random(9999)
    actx.compile(f).plan(*actx.from_numpy(arrays))
    sources = [loopy.generate_code_v2(each).device_code() for each in units]
    assert len(sources) > 3
    for source in sorted(sources, key=len)[-2:]:
        assert len(cl.Program(actx.context, source).build(["-w"]).all_kernels()) == 1
