"""A frozen array never changes, and copy=False never copies."""

import numpy as np
import pyopencl.array as cla
import pytest
from helpers import assert_same

import arrayctx

VECTOR = np.arange(4.0)


@pytest.fixture(params=["numpy", "opencl"])
def mutable(request):
    return arrayctx.create_array_context(request.param)


def add(x):
    x += 1


def assign(x):
    x[[0, 1]] = -1


@pytest.mark.parametrize("write", [add, assign, lambda x: x.fill(9), lambda x: add(x.view("i8"))])
def test_writes_reach_views_but_no_frozen_array(mutable, write):
    source, want = mutable.from_numpy(VECTOR), VECTOR.copy()
    earlier = source[1:]
    frozen = mutable.freeze(source)
    thawed, untouched = mutable.thaw(frozen), mutable.thaw(frozen)
    view = thawed[1:]
    for each in (earlier, thawed[1:], want[1:]):
        write(each)
    assert_same(mutable.to_numpy([frozen, untouched]), [VECTOR, VECTOR])
    assert_same(mutable.to_numpy([source, thawed, view]), [want, want, want[1:]])
    with pytest.raises((TypeError, ValueError), match=r"frozen|read-only"):
        write(frozen)


def test_thawing_a_thawed_array_keeps_its_memory(mutable):
    x = mutable.from_numpy(VECTOR)
    add(mutable.thaw(x))
    assert_same(mutable.to_numpy(x), VECTOR + 1)


def test_a_kernel_does_not_write_to_a_frozen_array(mutable):
    kernel = arrayctx.make_loopy_program("{[i]: 0 <= i < n}", "x[i] = 2 * x[i]")
    frozen = mutable.freeze(mutable.from_numpy(VECTOR))
    for x in (frozen, mutable.thaw(frozen)):
        result = mutable.call_loopy(kernel, x=x)["x"]
        assert_same(mutable.to_numpy([result, frozen]), [2 * VECTOR, VECTOR])


def test_opencl_copies_only_at_the_first_write(eager_cl):
    source = eager_cl.from_numpy(VECTOR)
    frozen = eager_cl.freeze(source)
    thawed = eager_cl.thaw(frozen)
    assert source.base_data is frozen.base_data is thawed.base_data
    thawed.set(-VECTOR)
    memory = thawed.base_data
    add(thawed)
    assert thawed.base_data is memory
    assert_same(eager_cl.to_numpy([frozen, thawed]), [VECTOR, 1 - VECTOR])


def test_plain_pyopencl_arrays_keep_their_memory_to_themselves(eager_cl):
    plain = cla.to_device(eager_cl.queue, VECTOR)
    tagged = arrayctx.to_tagged_cl_array(plain)
    frozen = eager_cl.freeze([plain, tagged])
    add(tagged)
    assert_same([plain.get(), *eager_cl.to_numpy(frozen)], [VECTOR + 1, VECTOR, VECTOR])


def test_frozen_arrays_pass_between_eager_and_lazy(eager_cl):
    lazy = arrayctx.create_array_context("lazy-opencl", queue=eager_cl.queue)
    source, own = eager_cl.from_numpy(VECTOR), lazy.from_numpy(VECTOR)
    thawed = lazy.thaw(eager_cl.freeze(source))
    add(source)
    add(eager_cl.thaw(lazy.freeze(own)))
    assert_same(lazy.to_numpy([thawed, own]), [VECTOR, VECTOR])


@pytest.mark.parametrize("name", ["asarray", "array"])
def test_copy_false_never_copies(actx, backend, name):
    convert, x = getattr(actx.np, name), actx.from_numpy(VECTOR)
    on_host = [] if backend == "numpy" else [(VECTOR,), (np.array(1.0),)]
    for args in [(x, "f4"), ([1.0, 2.0],), ([x, x],), ((1, 2), "f8"), (1.5,), *on_host]:
        with pytest.raises(ValueError, match="Unable to avoid copy"):
            convert(*args, copy=False)
    same = convert(x, "f8", copy=False)
    assert_same(actx.to_numpy(same), VECTOR)
    if actx.permits_inplace_modification:
        add(same)
        assert_same(actx.to_numpy(x), VECTOR + 1)
