"""Every context is required: one that cannot be made fails its tests, and is never skipped."""

import gc
import os
import re

import pytest
from helpers import ALL, LAZY
from oracle import InterpretedContext

import arrayctx
from arrayctx.targets.native import machine

collect_ignore = ["on_ranks"]

LAZY_LOOPS = ["lazy-cpu", "lazy-opencl"]
_MISSING_EXTRA = re.compile(r"No module named '(jax|loopy|matplotlib|mpi4py|pyopencl|pytato)'")

# However small a graph is, the tests must run it on the device.
os.environ["ARRAYCTX_HOST_WORK"] = "0"
# Otherwise each of the many processes that the tests start would compile the package's source.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_addoption(parser):
    about = "run only the tests of lazy-cpu that need no other extra"
    parser.addoption("--cpu-only", action="store_true", help=about)
    about = "run the tests of derivatives and vmap on these contexts, separated by commas"
    parser.addoption("--transform-on", default="numpy,interpreter", help=about)


def pytest_generate_tests(metafunc):
    if "quick" in metafunc.fixturenames:
        names = metafunc.config.getoption("--transform-on").split(",")
        metafunc.parametrize("quick", names, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if collector.config.getoption("--cpu-only") and report.failed:
        if found := _MISSING_EXTRA.search(report.longreprtext):
            report.outcome, report.longrepr = "skipped", (str(collector.path), 1, found[0])
    return report


def pytest_collection_modifyitems(config, items):
    if config.getoption("--cpu-only"):
        config.hook.pytest_deselected(items=[each for each in items if not _is_of_cpu(each)])
        items[:] = filter(_is_of_cpu, items)


def pytest_collection_finish():
    gc.freeze()  # Or else each full collection would go over JAX, loopy and all the tests again.


def _is_of_cpu(item):
    if item.path.name == "test_distributed.py" or re.search("jax|opencl", item.name):
        return False
    return "lazy-cpu" in item.name or item.path.name in ("test_native.py", "test_generated_c.py")


@pytest.fixture(autouse=True, scope="session")
def _empty_disk_cache(tmp_path_factory):
    os.environ["ARRAYCTX_CACHE_DIR"] = str(tmp_path_factory.mktemp("programs"))


@pytest.fixture
def untiled(monkeypatch):
    """Whatever the caches of this machine, each nest is a kernel, and what it stores is whole."""
    monkeypatch.setattr(machine, "cache_bytes", lambda: 0)


@pytest.fixture(params=ALL)
def backend(request):
    return request.param


@pytest.fixture
def actx(backend):
    return arrayctx.create_array_context(backend)


@pytest.fixture
def quick(request):
    """An eager or a lazy context that compiles nothing, unless ``--transform-on`` names others."""
    name = request.param
    return InterpretedContext() if name == "interpreter" else arrayctx.create_array_context(name)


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
