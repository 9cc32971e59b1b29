"""Every context is required: one that cannot be made fails its tests, and is never skipped."""

import os

import pytest
from helpers import ALL, LAZY

import arrayctx

collect_ignore = ["on_ranks"]

LAZY_LOOPS = ["lazy-cpu", "lazy-opencl"]

# However small a graph is, the tests must run it on the device.
os.environ["ARRAYCTX_HOST_WORK"] = "0"


@pytest.fixture(autouse=True, scope="session")
def _empty_disk_cache(tmp_path_factory):
    os.environ["ARRAYCTX_CACHE_DIR"] = str(tmp_path_factory.mktemp("programs"))


@pytest.fixture(params=ALL)
def backend(request):
    return request.param


@pytest.fixture
def actx(backend):
    return arrayctx.create_array_context(backend)


@pytest.fixture(params=LAZY)
def lazy(request):
    return arrayctx.create_array_context(request.param)


@pytest.fixture(params=LAZY_LOOPS)
def lazy_loops(request):
    """A lazy context whose loops come from our own scheduler."""
    return arrayctx.create_array_context(request.param)


@pytest.fixture(params=[*LAZY_LOOPS, "opencl"])
def any_loops(request):
    """The same, or the eager context, whose kernels serve any size."""
    return arrayctx.create_array_context(request.param)


@pytest.fixture
def lazy_cl():
    return arrayctx.create_array_context("lazy-opencl")


@pytest.fixture
def eager_cl():
    return arrayctx.create_array_context("opencl")
