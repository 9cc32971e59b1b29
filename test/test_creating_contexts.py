"""``create_array_context``: the names, the default, and the errors for what is missing."""

import ctypes
import sys

import pyopencl as cl
import pytest
from helpers import ALL, run_python

import arrayctx
from arrayctx.targets.opencl import pocl

CLASSES = {
    "numpy": "NumpyArrayContext",
    "opencl": "PyOpenCLArrayContext",
    "jax": "EagerJAXArrayContext",
    "lazy-cpu": "LazyCPUArrayContext",
    "lazy-opencl": "LazyOpenCLArrayContext",
    "lazy-jax": "LazyJAXArrayContext",
}

REFUSAL = """
    import arrayctx
    try:
        arrayctx.create_array_context({!r})
    except arrayctx.BackendUnavailableError as error:
        print(error)
    print(type(arrayctx.create_array_context()).__name__)
"""


def test_each_name_gives_its_own_class(actx, backend):
    classes = [getattr(arrayctx, name) for name in CLASSES.values()]
    assert [cls.__name__ for cls in classes if isinstance(actx, cls)] == [CLASSES[backend]]


def test_the_base_class_is_abstract():
    with pytest.raises(TypeError, match="abstract"):
        arrayctx.ArrayContext()


def test_default_is_the_environments_or_the_fastest(monkeypatch):
    monkeypatch.delenv("ARRAYCTX_BACKEND", raising=False)
    assert isinstance(arrayctx.create_array_context(), arrayctx.LazyCPUArrayContext)
    monkeypatch.setenv("ARRAYCTX_BACKEND", "numpy")
    assert isinstance(arrayctx.create_array_context(), arrayctx.NumpyArrayContext)
    monkeypatch.setenv("ARRAYCTX_BACKEND", "cuda")
    with pytest.raises(ValueError, match="ARRAYCTX_BACKEND"):
        arrayctx.create_array_context()


def default_name(**options):
    return type(arrayctx.create_array_context(**options)).__name__


def test_the_cpu_is_the_default_only_with_its_extra_and_without_a_gpu(monkeypatch):
    monkeypatch.delenv("ARRAYCTX_BACKEND", raising=False)
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    assert default_name(check_nans=True, profile_kernels=True) == "LazyCPUArrayContext"
    assert default_name(schedule="cpu") == "LazyOpenCLArrayContext"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "ziglang", None)
        assert default_name() == "LazyOpenCLArrayContext"
        assert default_name(threads=1) == "LazyCPUArrayContext"
    monkeypatch.setattr(cl.Device, "type", cl.device_type.GPU)
    assert default_name() == "LazyOpenCLArrayContext"


def test_passing_over_an_installed_cpu_context_gives_a_warning(monkeypatch):
    monkeypatch.delenv("ARRAYCTX_BACKEND", raising=False)
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.warns(RuntimeWarning, match="no-such-compiler") as caught:
        assert default_name() == "LazyOpenCLArrayContext"
    assert caught[0].filename == __file__


def test_unknown_name_lists_the_valid_ones():
    with pytest.raises(ValueError, match="cuda") as caught:
        arrayctx.create_array_context("cuda")
    assert all(name in str(caught.value) for name in ALL)


def test_a_named_device_that_is_missing_is_not_passed_over(monkeypatch):
    monkeypatch.delenv("ARRAYCTX_BACKEND", raising=False)
    monkeypatch.setenv("PYOPENCL_CTX", "nonsense")
    with pytest.raises(arrayctx.BackendUnavailableError, match="The devices here are"):
        arrayctx.create_array_context()


def test_an_eager_context_refuses_a_lazy_option_by_name():
    with pytest.raises(TypeError, match="only a lazy context takes check_nans"):
        arrayctx.create_array_context("numpy", check_nans=True)
    with pytest.raises(TypeError, match="only lazy-cpu takes threads"):
        arrayctx.create_array_context("numpy", threads=2)


def test_import_loads_no_extra():
    code = """
        import sys
        from arrayctx import *
        create_array_context("numpy").np.ones(3)
        print(sorted({"jax", "loopy", "mpi4py", "pyopencl", "pytato"} & sys.modules.keys()))
    """
    assert run_python(code) == "[]\n"


@pytest.mark.parametrize(("name", "extra"), [("opencl", "opencl,pocl"), ("lazy-jax", "jax")])
def test_missing_package_says_what_to_install(name, extra):
    hidden = "\n    import sys; sys.modules.update(jax=None, pyopencl=None, ziglang=None)"
    message, default = run_python(hidden + REFUSAL.format(name)).splitlines()
    assert f"pip install 'arrayctx[{extra}]'" in message
    assert default == "NumpyArrayContext"


def test_missing_driver_says_what_to_install():
    hidden = (
        "\n    import pyopencl, sys; pyopencl.get_platforms = list; sys.modules['ziglang'] = None"
    )
    message, default = run_python(hidden + REFUSAL.format("lazy-opencl")).splitlines()
    assert "arrayctx[pocl]" in message
    assert default == "LazyJAXArrayContext"


@pytest.mark.parametrize("linker", [None, "#!/bin/sh\nexit 1\n"])
def test_missing_linker_is_caught_before_pocl_aborts(tmp_path, linker):
    if linker:
        (tmp_path / "ld").write_text(linker)
        (tmp_path / "ld").chmod(0o755)
    code = """
        import arrayctx
        try:
            actx = arrayctx.create_array_context("opencl")
        except arrayctx.BackendUnavailableError as error:
            print(error)
        else:  # A system's PoCL knows where the linker is.
            print("ran", actx.np.ones(2).sum())
    """
    printed = run_python(code, PATH=str(tmp_path), POCL_CACHE_DIR=str(tmp_path))
    assert "binutils" in printed or printed == "ran 2.0\n"


@pytest.mark.parametrize(
    ("features", "name"),
    [("sse2 avx avx2 avx512f", "skylake-avx512"), ("sse2 avx avx2", "haswell"), ("sse2", "x86-64")],
)
def test_a_new_cpu_is_named_for_its_widest_vectors(features, name):
    assert pocl.cpu_name_for(set(features.split())) == name


@pytest.mark.skipif(sys.platform != "linux", reason="the PoCL wheel is for Linux")
def test_a_field_of_a_record_is_found_among_words_that_are_no_pointers():
    strings = [ctypes.create_string_buffer(text) for text in (b"triple", b"generic")]
    triple, generic = map(ctypes.addressof, strings)
    record = (ctypes.c_uint64 * 128)(generic, 7, 2**64 - 1, triple, generic)
    start = ctypes.addressof(record)
    assert pocl._field_after(start, "triple", "generic") == start + 32
    assert pocl._field_after(start, "triple", "znver3") is None


def test_bad_queues_are_refused(eager_cl):
    with pytest.raises(TypeError, match="CommandQueue"):
        arrayctx.PyOpenCLArrayContext(eager_cl.context)
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(ValueError, match="in-order"):
        arrayctx.LazyOpenCLArrayContext(cl.CommandQueue(eager_cl.context, properties=unordered))
    with pytest.raises(ValueError, match="PROFILING_ENABLE"):
        arrayctx.LazyOpenCLArrayContext(eager_cl.queue, profile_kernels=True)


def test_jax_contexts_leave_the_global_setting_alone():
    code = """
        import jax, numpy as np, arrayctx
        lazy, eager = arrayctx.LazyJAXArrayContext(), arrayctx.EagerJAXArrayContext()
        print(lazy.to_numpy(lazy.from_numpy(np.ones(1)) + 1e-12)[0] - 1 > 0)
        x = eager.from_numpy(np.ones(2, np.float32))
        print(eager.to_numpy(eager.np.sum(eager.np.multiply(x, 0.5))).dtype)
        for wide in (lambda: eager.from_numpy(np.ones(2)), lambda: eager.np.zeros(2)):
            try:
                wide()
            except TypeError as error:
                print("jax_enable_x64" in str(error))
        print(jax.config.jax_enable_x64)
        arrayctx.create_array_context("jax")
        print(jax.config.jax_enable_x64)
    """
    printed = run_python(code, JAX_ENABLE_X64="0").split()
    assert printed == ["True", "float32", "True", "True", "False", "True"]
