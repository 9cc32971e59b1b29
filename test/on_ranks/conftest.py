"""These tests run on every rank at once. test_distributed.py starts them, by their file names."""

import os
import time

import pytest
from mpi4py import MPI

from arrayctx import distributed
from arrayctx.distributed import requests

# There are more ranks than cores, and one may wait for seconds while another compiles.
requests._yield_core = lambda: time.sleep(1e-4)


@pytest.fixture(scope="session")
def _empty_disk_cache():
    """The ranks share the cache of the test that started them."""


@pytest.fixture
def comm():
    distributed.set_timeout(100)
    own = MPI.COMM_WORLD.Dup()
    yield own
    own.Free()


@pytest.fixture(params=os.environ.get("BACKENDS", "numpy").split())
def backend(request):
    return request.param


@pytest.fixture
def actx(backend):
    return distributed.create_array_context(backend)


@pytest.fixture(params=["direct", "compiled"])
def wrap(request, actx):
    return actx.compile if request.param == "compiled" else lambda f: f


@pytest.fixture
def after(comm):
    return (comm.rank + 1) % comm.size


@pytest.fixture
def before(comm):
    return (comm.rank - 1) % comm.size
