"""The ``arraycontext`` alias."""

import abc
import functools
import importlib
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from fields import Field, field, state
from helpers import run_python
from pytools.obj_array import new_1d

import arrayctx
import arrayctx.compat


@pytest.fixture
def alias():
    arrayctx.compat.install()
    yield sys.modules["arraycontext"]
    for name in [name for name in sys.modules if name.partition(".")[0] == "arraycontext"]:
        del sys.modules[name]


#: What meshmode, grudge and mirgecom import, and arrayctx has under the same name.
SAME = {
    "": """ArrayContext Array ArrayT ArrayOrScalar ArrayOrContainerOrScalarT
        NotAnArrayContainerError
        serialize_container deserialize_container tag_axes make_loopy_program with_array_context
        rec_map_array_container rec_multimap_array_container mapped_over_array_containers
        multimapped_over_array_containers PyOpenCLArrayContext PytatoPyOpenCLArrayContext
        NumpyArrayContext PytatoJAXArrayContext EagerJAXArrayContext ArrayOrContainer
        ArithArrayContainerT ArrayContainer ArithArrayContainer ArrayContainerT ScalarLike flatten
        ArrayOrContainerOrScalar get_container_context_recursively map_array_container unflatten
        dataclass_array_container is_array_container register_multivector_as_array_container outer
        BcastUntilActxArray get_container_context_recursively_opt ArrayOrArithContainerOrScalar
        ArrayContextFactory pytest_generate_tests_for_array_contexts CSRMatrix SparseMatrix""",
    ".container": "ArrayContainer get_container_context_recursively",
    ".container.traversal": "rec_keyed_map_array_container",
    ".context": "ArrayContext",
    ".impl.pyopencl.taggable_cl_array": "TaggableCLArray to_tagged_cl_array",
    ".metadata": "NameHint",
    ".transform_metadata": "CommonSubexpressionTag ElementwiseMapKernelTag",
}


@pytest.mark.parametrize("module", SAME)
def test_names_are_arrayctxs_own_objects(alias, module):
    arrayctx.compat.install()
    imported = importlib.import_module(f"arraycontext{module}")
    assert functools.reduce(getattr, module.split(".")[1:], alias) is imported
    for name in SAME[module].split():
        assert getattr(imported, name) is getattr(arrayctx, name)


def test_unknown_names_and_modules(alias):
    with pytest.raises(AttributeError, match="arrayctx's alias, has no 'nothing'"):
        _ = alias.nothing
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("arraycontext.nothing")


def test_private_names(alias):
    from arraycontext.container.traversal import _multimap_array_container_impl as multimap
    from arraycontext.impl.pytato.utils import get_cl_axes_from_pt_axes
    from arraycontext.typing import is_scalar_like

    sizes = multimap(lambda a, b: len(a.groups) + b, state(), 1, leaf_cls=Field, recursive=True)
    assert (sizes.mass, list(sizes.momentum)) == (3, [3, 3])
    assert multimap(type, state()).momentum is np.ndarray
    assert [is_scalar_like(x) for x in (1.0, np.array(1.0), field())] == [True, False, False]
    tags = frozenset([arrayctx.NameHint("x")])
    assert get_cl_axes_from_pt_axes([SimpleNamespace(tags=tags)]) == (arrayctx.Axis(tags),)
    factories = {
        "_PytestNumpyArrayContextFactory": "numpy",
        "_PytestPyOpenCLArrayContextFactoryWithClass": "opencl",
        "_PytestPytatoPyOpenCLArrayContextFactory": "pytato-opencl",
        "_PytestPytatoJaxArrayContextFactory": "pytato-jax",
    }
    assert {name: getattr(alias.pytest, name).backend for name in factories} == factories


def test_old_spellings_of_arithmetic_options(alias):
    @alias.with_container_arithmetic(
        bcast_obj_array=False,
        bcast_number=False,
        bcast_container_types=(np.ndarray,),
        rel_comparison=True,
    )
    @alias.dataclass_array_container
    @dataclass
    class Old:
        u: np.ndarray
        __array_ufunc__ = None

    assert list((Old(2) * new_1d([3, 4])).u) == [6, 8]
    with pytest.raises(TypeError, match="unsupported operand"):
        Old(2) * 3
    with pytest.raises(TypeError, match="only one"):
        alias.with_container_arithmetic(bcast_obj_array=True, bcasts_across_obj_array=True)
    with pytest.raises(TypeError, match="bcasts_across_obj_array"):
        alias.with_container_arithmetic(rel_comparison=True)


@pytest.mark.parametrize("name", ["pytato-opencl", "pytato-jax"])
def test_compile_internals(alias, name):
    internals, actx = alias.impl.pytato.compile, arrayctx.create_array_context(name)

    def f(label, q, *, t):
        return t

    compiled = actx.compile(f)
    assert float(compiled("a", actx.from_numpy(new_1d([field()])), t=2.0)) == 2
    assert isinstance(compiled, internals.BaseLazilyCompilingFunctionCaller)
    assert isinstance(compiled, internals.LazilyJAXCompilingFunctionCaller) == ("jax" in name)
    assert isinstance(compiled, internals.LazilyPyOpenCLCompilingFunctionCaller) != ("jax" in name)
    (program,) = compiled.program_cache.values()
    assert (compiled.actx, compiled.f, type(program)) == (actx, f, internals.CompiledFunction)
    names = {(1, 0, 0): "q[0][0]", (1, 0, 1): "q[0][1]", ("t",): "t"}
    assert program.input_id_to_name_in_program == names


def test_a_partitioning_context_gets_the_ordinary_program(alias, lazy_cl):
    class Partitioning(alias.impl.pytato.compile.LazilyPyOpenCLCompilingFunctionCaller):
        def _dag_to_compiled_func(self, *args):
            raise AssertionError

    class Distributed(alias.ArrayContext, abc.ABC):
        pass

    class Context(Distributed, alias.PytatoPyOpenCLArrayContext):
        def __init__(self, communicator):
            super().__init__(lazy_cl.queue, None, compile_trace_callback=None)
            self.mpi_communicator, self.mpi_base_tag = communicator, 7

        def compile(self, f):
            return Partitioning(self, f)

    assert float(Context(SimpleNamespace(size=2)).compile(lambda t: 2 * t)(1.5)) == 3
    assert not isinstance(lazy_cl.compile(abs), Partitioning)
    with pytest.raises(NotImplementedError, match="override transform_dag"):
        Partitioning(lazy_cl, abs)


def test_kinds_of_context_do_not_inherit_from_each_other(alias):
    kinds = [alias.NumpyArrayContext, alias.PyOpenCLArrayContext, alias.PytatoPyOpenCLArrayContext]
    assert [[issubclass(a, b) for a in kinds] for b in kinds] == np.eye(3, dtype=bool).tolist()


def test_a_context_without_its_extra_can_be_subclassed_but_not_made():
    code = """
        import sys, arrayctx.compat
        sys.modules["jax"] = None
        assert "arraycontext" not in sys.modules
        arrayctx.compat.install()
        from arraycontext import *
        from arraycontext import PytatoJAXArrayContext

        class Distributed(ArrayContext): ...
        class Mine(PytatoJAXArrayContext, Distributed): ...

        try:
            Mine()
        except ImportError as error:
            print(error)
    """
    assert "pip install 'arrayctx[jax,pytato]'" in run_python(code)


def test_jax_is_imported_only_when_a_context_is_made():
    code = """
        import sys, arrayctx.compat
        arrayctx.compat.install()
        from arraycontext import *
        from arraycontext import EagerJAXArrayContext, NumpyArrayContext, PytatoJAXArrayContext
        from arraycontext.pytest import _PytestPytatoJaxArrayContextFactory as Factory

        class Eager(EagerJAXArrayContext): ...
        class Lazy(PytatoJAXArrayContext): ...

        print(isinstance(NumpyArrayContext(), (Eager, Lazy)), Factory.is_available())
        print("jax" in sys.modules, float(Lazy().np.ones(2).sum()))
        print(Eager.array_types == (sys.modules["jax"].Array,))
    """
    assert run_python(code).split() == ["False", "True", "False", "2.0", "True"]


def test_a_jax_that_cannot_be_imported_says_what_to_install(tmp_path):
    (tmp_path / "jax.py").write_text("raise ImportError('broken')")
    code = f"""
        import sys, arrayctx
        sys.path.insert(0, {str(tmp_path)!r})
        for name in ("jax", "lazy-jax"):
            try:
                arrayctx.create_array_context(name)
            except arrayctx.BackendUnavailableError as error:
                print(error)
    """
    assert run_python(code).count("(broken). Install it with `pip install 'arrayctx[jax]'`") == 2


def test_full_reductions_of_containers_are_numpy_scalars(alias):
    actx = alias.NumpyArrayContext()
    xp, u = actx.np, actx.from_numpy(state())
    results = [f(u) for f in (xp.sum, xp.min, xp.max, xp.any, xp.all, xp.linalg.norm)]
    results += [xp.vdot(u, u), xp.array_equal(u, u), xp.sum(new_1d([np.ones(2), np.ones(3)]))]
    assert all(isinstance(each, np.generic) for each in results)
    assert actx.to_numpy(results[-1]) == 5
    assert isinstance(xp.sum(u.mass, axis=0), Field)
    del sys.modules["arraycontext"]
    assert type(xp.sum(u)) is np.ndarray


def test_the_outline_of_a_container(alias):
    from arraycontext.container.traversal import stringify_array_container_tree as outline

    assert outline(new_1d([field(), 2.0])).splitlines() == [
        "root: ndarray",
        "  0: Field",
        "    0: ndarray",
        "    1: ndarray",
        "  1: float",
    ]
    assert "\n  mass: Field\n" in outline(state())
    assert outline(np.ones(2)) == "root: ndarray"


@pytest.mark.parametrize("name", ["opencl", "lazy-opencl", "lazy-jax", "pytato-opencl"])
def test_arrays_have_tags_of_type(name):
    actx, hint = arrayctx.create_array_context(name), arrayctx.NameHint("x")
    x = actx.tag([hint, arrayctx.CommonSubexpressionTag()], actx.from_numpy(np.ones(2)))
    for array in (x, actx.freeze(x), pickle.loads(pickle.dumps(actx.freeze(x)))):
        assert array.tags_of_type(arrayctx.NameHint) == {hint}
        assert array.tags_of_type(arrayctx.ElementwiseMapKernelTag) == frozenset()


def test_the_real_package_is_not_replaced(monkeypatch):
    monkeypatch.setitem(sys.modules, "arraycontext", ModuleType("arraycontext"))
    with pytest.raises(RuntimeError, match="already imported"):
        arrayctx.compat.install()


def python(folder, *arguments):
    command = [sys.executable, "-m", *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout + done.stderr


def test_running_a_script_or_a_module(tmp_path):
    folder = tmp_path / "solver"
    folder.mkdir()
    (folder / "sibling.py").write_text("from arraycontext import NumpyArrayContext as Context")
    (folder / "main.py").write_text(
        "import sys, sibling; print(__name__, sys.argv[1:], sibling.Context.__module__); exit(3)"
    )
    want = 3, "__main__ ['-h', '2'] arrayctx.backends.numpy\n"
    assert python(tmp_path, "arrayctx.compat", "solver/main.py", "-h", "2") == want
    assert python(folder, "arrayctx.compat", "-m", "main", "-h", "2") == want
    assert "usage:" in python(folder, "arrayctx.compat")[1]
    assert "no file 'absent.py'" in python(folder, "arrayctx.compat", "absent.py")[1]


def test_running_tests(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "from arraycontext import pytest_generate_tests_for_array_contexts\n"
        "pytest_generate_tests = pytest_generate_tests_for_array_contexts(['numpy'])"
    )
    (tmp_path / "test_it.py").write_text("def test_it(actx_factory): assert actx_factory().np")
    assert "1 passed" in python(tmp_path, "pytest", "-p", "arrayctx.compat", "-W", "error")[1]
