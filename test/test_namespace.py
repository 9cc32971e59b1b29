"""Every function of ``actx.np``, and what arrays do by themselves, against NumPy."""

import make_signatures
import numpy as np
import pytest
from helpers import ALL, assert_same
from make_coverage_table import PAGE, TABLES, TRANSFORMATIONS, cases_of, cells, render
from namespace_cases import ARRAY_SECTIONS, SECTIONS, cases_for, function_of
from oracle import NAMES, Case, InterpretedContext, disagreements, report

import arrayctx
from arrayctx.namespace.dispatch import Export
from arrayctx.namespace.names import Namespace

#: The contexts whose arrays are arrayctx's own.
OWN_ARRAYS = ["opencl", "lazy-cpu", "lazy-opencl", "lazy-jax"]


def all_yes(section, column):
    return cells(cases_of(section, column), [])


@pytest.mark.parametrize("section", ["Pointwise", *SECTIONS])
def test_functions(actx, backend, section):
    assert report(disagreements(actx, cases_for(section, backend))) == ""


@pytest.mark.parametrize("section", ARRAY_SECTIONS)
@pytest.mark.parametrize("backend", OWN_ARRAYS)
def test_arrays(actx, backend, section):
    assert report(disagreements(actx, cases_for(section, backend))) == ""


@pytest.mark.parametrize("section", ["Pointwise", *SECTIONS, *ARRAY_SECTIONS])
def test_graphs_for_every_dtype(section):
    assert report(disagreements(InterpretedContext(), cases_for(section, "interpreter"))) == ""


@pytest.mark.parametrize("section", ["Pointwise", *SECTIONS, *ARRAY_SECTIONS])
@pytest.mark.parametrize("column", TRANSFORMATIONS)
def test_transformed_graphs(column, section):
    assert report(disagreements(InterpretedContext(), cases_of(section, column))) == ""


def test_coverage_table_is_current():
    """It must say yes to just the cases that the tests above hold to agree."""
    page = PAGE.read_text(encoding="utf-8")
    assert page == render(all_yes), "run python doc/make_coverage_table.py"


def test_typed_signatures_are_current():
    stub = make_signatures.STUB.read_text(encoding="utf-8")
    assert stub == make_signatures.render(), "run python doc/make_signatures.py"


@pytest.mark.parametrize("backend", ALL)
def test_coverage_table_has_every_function(backend):
    exported = {name for name in NAMES if isinstance(getattr(Namespace, name, None), Export)}
    exported = {name for name in exported if not getattr(Namespace, name).routine.in_place}
    covered = {name for section in TABLES for name in all_yes(section, backend)}
    exported |= {f"fft.{name}" for name in np.fft.__all__}
    exported |= {f"linalg.{k}" for k in [*np.linalg.__all__, "solve_tridiagonal"] if k.islower()}
    methods = {
        name for name in covered if name.endswith((".outer", ".reduce", ".accumulate", ".reduceat"))
    }
    assert covered - (methods - exported) == exported | {"mgrid", "ogrid", "at"}


@pytest.mark.parametrize(
    "wrong",
    [np.negative, lambda x: x.astype("f4"), np.atleast_2d, lambda x: x + 0.0, lambda x: x[9]],
    ids=["value", "dtype", "shape", "signed zero", "exception"],
)
def test_a_wrong_function_gets_a_no(wrong):
    actx = arrayctx.create_array_context("numpy")
    actx.np.copy = wrong
    case = Case("copy(x)", {"x": np.array([-0.0, 1.0])}, signed_zeros=True)
    assert cells([case], disagreements(actx, [case])) == {function_of(case): "no"}


def test_dtype_names_and_constants(actx):
    xp, x = actx.np, actx.from_numpy(np.ones(2, "f4"))
    for name in ["bool", "int8", "uint64", "float32", "complex128", "e", "pi", "inf", "newaxis"]:
        assert getattr(xp, name) == getattr(np, name)
    assert xp.result_type(x, 1.0) == np.float32
    assert xp.result_type(x, xp.int32) == np.float64
    assert xp.can_cast(x, xp.complex64)
    assert not xp.can_cast(x, xp.int64)


def test_masks_on_the_device_select_outside_compile(actx):
    m = np.arange(12.0).reshape(3, 4)
    x, mask = actx.from_numpy((m, m % 5 < 2))
    assert_same(actx.to_numpy(x[mask]), m[m % 5 < 2])
    updated = actx.np.at(x)[mask].set(actx.np.arange(6.0))
    m[m % 5 < 2] = np.arange(6.0)
    assert_same(actx.to_numpy(updated), m)


@pytest.mark.parametrize("backend", ["opencl", "lazy-opencl", "lazy-jax"])
def test_numpy_never_copies_to_the_host_silently(actx):
    x = actx.from_numpy(np.arange(3.0))
    assert actx.is_array_type(np.sin(x))
    assert actx.is_array_type(np.sum(x))
    for call in [np.asarray, np.array, np.i0, np.spacing, np.array2string]:
        with pytest.raises(TypeError, match="to_numpy"):
            call(x)
    with pytest.raises(TypeError, match="from_numpy"):
        np.ones(3) + x


def test_conversions_to_python(actx):
    x = actx.from_numpy(np.array([[1.5, 2], [3, 4]]))
    total = actx.np.sum(x)
    assert (float(total), int(total), complex(total), bool(total)) == (10.5, 10, 10.5, True)
    assert (f"{total:.2f}", x.item(3), x.tolist()) == ("10.50", 4, [[1.5, 2], [3, 4]])
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
