"""The ``actx`` fixture and the factories, as a user's project sees them."""

import os
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from helpers import run_python

import arrayctx
from arrayctx import testing
from arrayctx.backends.registry import BACKENDS


@pytest.fixture
def passed(tmp_path):
    """Runs pytest on a project of one test module, and gives the tests that passed."""

    def run(tests, conftest="", **environment):
        (tmp_path / "test_it.py").write_text(textwrap.dedent(tests))
        (tmp_path / "conftest.py").write_text(textwrap.dedent(conftest))
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-v", "-p", "arrayctx.testing"],
            cwd=tmp_path,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return re.findall(r"::(\S+) PASSED", done.stdout)

    return run


def test_the_plugin_is_declared():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())[
        "project"
    ]
    assert project["entry-points"]["pytest11"] == {testing.__name__: testing.__name__}


def test_the_fixture_runs_on_every_context(passed):
    tests = """
        import numpy as np
        from arrayctx.backends.registry import BACKENDS

        def test_it(actx, request):
            assert type(actx).__name__ == BACKENDS[request.node.callspec.id].class_name
            assert actx.to_numpy(actx.from_numpy(np.array(0.1))) == 0.1
    """
    assert sorted(passed(tests)) == sorted(f"test_it[{name}]" for name in BACKENDS)


def test_contexts_that_are_not_installed_are_dropped(passed):
    conftest = "import sys; sys.modules.update(pyopencl=None, pytato=None, jax=None)"
    found = passed("def test_it(actx): assert actx.np.ones(1)[0]", conftest)
    assert found == ["test_it[numpy]", "test_it[lazy-cpu]"]


def test_other_projects_are_left_alone(passed):
    tests = """
        import sys, pytest

        def pytest_generate_tests(metafunc):
            if metafunc.function is test_generated:
                metafunc.parametrize("actx", [1])

        def test_generated(actx):
            assert actx == 1

        @pytest.mark.parametrize("actx", [2])
        def test_marked(actx):
            assert actx == 2

        class TestOwn:
            @pytest.fixture
            def actx(self):
                return 3

            def test_fixture(self, actx):
                assert actx == 3

        def test_imports():
            assert not {"jax", "pyopencl", "loopy", "pytato", "arraycontext"} & set(sys.modules)
    """
    assert passed(tests, ARRAYCONTEXT_TEST="not.ours") == [
        "test_generated[1]", "test_marked[2]", "TestOwn::test_fixture", "test_imports",
    ]  # fmt: skip


CONFTEST = """
    import arrayctx
    from arrayctx import pytest_generate_tests_for_array_contexts, testing

    class Mine(arrayctx.PyOpenCLArrayContext):
        pass

    class ByAttribute(testing.PytestPyOpenCLArrayContextFactory):
        actx_class = Mine

    class ByProperty(testing.PytestPyOpenCLArrayContextFactory):
        actx_class = property(lambda self: Mine)

    class Absent(testing.PytestNumpyArrayContextFactory):
        is_available = classmethod(lambda cls: False)

    testing.register_pytest_array_context_factory("mine", ByProperty)
    pytest_generate_tests = pytest_generate_tests_for_array_contexts(
        ["mine", Absent, ByAttribute, "pyopencl", "opencl"], factory_arg_name="make"
    )
"""
TESTS = """
    def test_it(make):
        actx = make()
        assert (type(actx).__name__ == "Mine") == str(make).startswith("By")
        assert actx is not make()
"""


def test_the_hook_keeps_the_order_of_its_factories(passed):
    assert passed(TESTS, CONFTEST) == [
        f"test_it[{x}]" for x in ("ByProperty", "ByAttribute", "opencl")
    ]


def test_the_environment_overrides_the_factories(passed):
    found = passed(TESTS, CONFTEST, ARRAYCONTEXT_TEST="numpy, mine")
    assert found == ["test_it[numpy]", "test_it[ByProperty]"]


def test_opencl_factories_follow_pyopencl_test(monkeypatch):
    monkeypatch.setenv("PYOPENCL_TEST", "0:0;0:0")
    first, second = testing.PytestLazyOpenCLArrayContextFactory.instances()
    context, queue = first.get_command_queue()
    assert (queue.context, queue.device, second().queue.device) == (context, *[first.device] * 2)


def test_bad_names(monkeypatch):
    monkeypatch.delenv("ARRAYCONTEXT_TEST", raising=False)
    with pytest.raises(ValueError, match=r"'cuda'\. The names are"):
        arrayctx.pytest_generate_tests_for_array_contexts(["cuda"])
    with pytest.raises(TypeError, match=r"such as \['numpy'\]"):
        arrayctx.pytest_generate_tests_for_array_contexts("numpy")
    with pytest.raises(ValueError, match="is taken"):
        testing.register_pytest_array_context_factory("numpy", testing.PytestArrayContextFactory)
    monkeypatch.setenv("ARRAYCONTEXT_TEST", "cuda")
    with pytest.raises(RuntimeError, match="ARRAYCONTEXT_TEST"):
        arrayctx.pytest_generate_tests_for_array_contexts(["numpy"])


def test_factories_do_not_need_pytest():
    assert run_python("import sys, arrayctx.testing; print('pytest' in sys.modules)") == "False\n"
