"""A profile's shares of the device's limits."""

import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import random

import arrayctx
from arrayctx.targets import roofline
from arrayctx.targets.profiling import KernelProfile, Profile
from arrayctx.targets.report import KernelPlan


@pytest.mark.parametrize("name", ["lazy-cpu", "lazy-opencl"])
def test_each_kernel_has_its_shares(name):
    actx = arrayctx.create_array_context(name, profile_kernels=True)
    actx.wait(actx.compile(lambda x: x + 1)(actx.from_numpy(random(5000).astype(np.float32))))
    profile = actx.profile()
    (kernel,), limits = profile.kernels, actx._pipeline.target.roofline
    bandwidth, arithmetic = limits.bandwidth(40_000), limits.arithmetic(np.dtype(np.float32))
    assert kernel.bandwidth_share == pytest.approx(40_000 / kernel.seconds / bandwidth)
    assert kernel.arithmetic_share == pytest.approx(5000 / kernel.seconds / arithmetic)
    assert f"{kernel.bandwidth_share:.0%} of {1e-9 * bandwidth:.0f} GB/s" in str(profile)
    assert pickle.loads(pickle.dumps(profile)) == actx.profile()  # No probe has entered it.


def test_the_probes_for_a_gpu_count_what_they_do(lazy_cl):
    probes = lazy_cl._pipeline.target.probes()
    probes._is_cpu, probes._vector_bytes, probes._group, probes._items = False, 16, 4, 8
    assert [run(2) for run in probes.sweeps(48 * 101)] == [48 * 101] * 2
    assert probes.multiply_add(np.dtype(np.float32))(2) == 8 * 4 * roofline.FLOPS_PER_TRIP


def test_a_peak_is_the_best_rate_for_its_size_and_is_measured_once(monkeypatch):
    clock, sizes = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(roofline, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def sweeps(nbytes):
        def run(times, rate):
            clock.now += 1e-6 + times * nbytes / rate
            return nbytes

        sizes.append(nbytes)
        rate = 1e11 if nbytes <= 1 << 20 else 1e10
        return lambda times: run(times, rate / 2), lambda times: run(times, rate)

    limits = roofline.Roofline(SimpleNamespace(sweeps=sweeps))
    rates = [limits.bandwidth(each) for each in (8, 1 << 20, 1_100_000, 1 << 40)]
    assert rates == pytest.approx([1e11, 1e11, 1e11, 1e10], rel=1e-3)
    assert sizes == [roofline.MIN_BYTES, 1 << 20, roofline.MAX_BYTES]


def test_a_profile_without_peaks_has_no_shares():
    kernel = KernelProfile(KernelPlan("k", flops=10), 1, 1.0)
    assert math.isnan(kernel.bandwidth_share)
    assert math.isnan(kernel.arithmetic_share)
    assert "%" not in str(Profile((kernel,)))
