"""What a short program imports, and the means by which the rest is put off."""

import dataclasses
import pickle
from dataclasses import FrozenInstanceError, dataclass, field

import pytest
from helpers import run_python

import arrayctx
from arrayctx.util.records import record

#: Each of these, with all that is in it, is of no use to a small function that is cached.
NOT_IMPORTED = """
    importlib.metadata json logging pathlib subprocess traceback numpy.fft numpy.ma numpy.random
    islpy jax loopy mpi4py pyopencl pytato pytest pytools
    arrayctx.codegen arrayctx.compat arrayctx.containers.arithmetic arrayctx.control.flow
    arrayctx.core.tags arrayctx.distributed arrayctx.functional arrayctx.interop arrayctx.kernels
    arrayctx.loops arrayctx.namespace.creation arrayctx.namespace.products
    arrayctx.namespace.reductions arrayctx.schedule arrayctx.sparse arrayctx.testing
    arrayctx.transforms
"""


def test_a_cached_call_on_lazy_cpu_imports_little():
    code = """
        import sys, numpy as np
        before = set(sys.modules)
        import arrayctx
        actx = arrayctx.create_array_context("lazy-cpu")
        f = actx.compile(lambda x: 2 * x + actx.np.roll(x, 1))
        assert actx.to_numpy(f(actx.from_numpy(np.ones(100)))).sum() == 300
        print(*sys.modules.keys() - before)
    """
    _, imported = (set(run_python(code).split()) for _ in range(2))
    assert "arrayctx.lazy.compile" in imported
    assert imported & set(NOT_IMPORTED.split()) == set()


def test_public_names_are_listed_before_they_are_imported():
    code = """
        import arrayctx
        print(set(arrayctx.__all__) <= set(dir(arrayctx)), arrayctx.tags.Axis is arrayctx.Axis)
    """
    assert run_python(code) == "True True\n"
    assert all(hasattr(arrayctx, name) for name in arrayctx.__all__)
    assert not hasattr(arrayctx, "nothing")


@record
class Point:
    x: int
    note: str = field(default="", compare=False)


def test_a_record_is_a_frozen_dataclass():
    @record
    class Checked(Point):
        more: list = field(default_factory=list, repr=False, hash=False)

        def __post_init__(self):
            if self.x < 0:
                raise ValueError("negative")

    assert Checked(1, "a") == Checked(1, "b") != Point(1)
    assert hash(Checked(1, more=[2])) == hash(Checked(1))
    assert repr(dataclasses.replace(Checked(1, "a"), x=2)).endswith(".Checked(x=2, note='a')")
    assert (Checked.__match_args__, Checked.note) == (("x", "note", "more"), "")
    assert pickle.loads(pickle.dumps(Point(1, "a"))).note == "a"
    with pytest.raises(ValueError, match="negative"):
        Checked(-1)
    for name in ("x", "other"):
        with pytest.raises(FrozenInstanceError):
            setattr(Checked(1), name, 2)
        with pytest.raises(FrozenInstanceError):
            delattr(Checked(1), name)


def test_a_dataclass_may_inherit_from_a_record_that_was_never_used():
    @record
    class Base:
        x: int

    @dataclass(frozen=True)
    class Derived(Base):
        y: int = 2

    assert dataclasses.astuple(Derived(1)) == (1, 2)
