import json
import logging
import re
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import LAZY, assert_same, random

import arrayctx

pytestmark = pytest.mark.usefixtures("untiled")

N = 100_000


def smooth(xp, u):
    grown = xp.exp(u)
    return grown + xp.roll(grown, 1)


FIRST_LINE = smooth.__code__.co_firstlineno


@arrayctx.dataclass_array_container
@dataclass(frozen=True)
class State:
    u: arrayctx.Array
    scheme: str


def test_a_graph_prints_as_text_as_a_table_and_for_graphviz(lazy):
    f = lazy.compile(lambda state: {'a "name"': smooth(lazy.np, state["u"])})
    graph = f.graph({"u": lazy.tag(arrayctx.NameHint("heat"), lazy.from_numpy(random(4)))})
    assert str(graph).splitlines()[1:3] == [
        "%1: float64[4] = exp(%0)",
        "%2: float64[4] = roll(%1, axis=0, shift=1)",
    ]
    _, given, grown, *_ = graph.table().splitlines()
    assert "NameHint(name='heat')" in given
    assert grown.split()[:4] == ["1", "exp", "0", "float64[4]"]
    assert grown.endswith(f"{__file__}:{FIRST_LINE + 1}")
    dot = graph.to_dot()
    assert dot.count(" -> ") == 5
    assert r"a \"name\"" in dot


def test_jupyter_gets_a_picture_if_graphviz_is_there(lazy, tmp_path, monkeypatch):
    graph = lazy.graph(lazy.np.ones(2) + 1)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert graph._repr_svg_() is None
    (tmp_path / "dot").write_text('#!/bin/sh\necho "$1"; /bin/cat\n')
    (tmp_path / "dot").chmod(0o755)
    assert graph._repr_svg_() == f"-Tsvg\n{graph.to_dot()}"


def test_a_plan_has_shapes_bytes_flops_lines_and_buffers(lazy_cl):
    x = lazy_cl.from_numpy(random(N))
    # Another function of the same structure must not lend its lines.
    lazy_cl.compile(lambda u: lazy_cl.np.exp(u) + lazy_cl.np.roll(lazy_cl.np.exp(u), 1)).plan(x)
    plan = lazy_cl.compile(lambda u: smooth(lazy_cl.np, u)).plan(x)
    assert [(k.nbytes, k.flops, k.writes[0].shape) for k in plan.kernels] == [(16 * N, N, (N,))] * 2
    lines = [k.source_lines for k in plan.kernels]
    assert lines == [((__file__, FIRST_LINE + 1),), ((__file__, FIRST_LINE + 2),)]
    assert f"temporary0: float64[{N}]" in str(plan)
    buffers = {each["role"]: each for each in json.loads(plan.buffers_json())}
    assert (buffers["temporary"]["nbytes"], buffers["temporary"]["lifetime"]) == (8 * N, [0, 1])
    assert len(buffers) == 3


def test_the_profile_has_time_bandwidth_and_flop_rate():
    actx = arrayctx.create_array_context("lazy-opencl", profile_kernels=True)
    f, x = actx.compile(lambda x: x + 1), actx.from_numpy(random(N))
    assert_same(actx.to_numpy(f(f(x))), random(N) + 1 + 1)
    assert str(actx.profile()).split("\n")[0].split()[-2:] == ["GB/s", "GFLOP/s"]
    (kernel,) = actx.profile(reset=True).kernels
    assert kernel.calls == 2
    assert kernel.gigabytes_per_second * kernel.seconds == pytest.approx(2 * 16e-9 * N)
    assert kernel.gigaflops_per_second * kernel.seconds == pytest.approx(2e-9 * N)
    assert not actx.profile().kernels


def test_a_recompilation_names_what_changed(lazy):
    f, u = lazy.compile(lambda state, dt: state.u), lazy.from_numpy(random(3))
    assert "nothing" in f.explain(State(u, "upwind"), 0.5)
    f(State(u, "upwind"), 0.5)
    assert "cached" in f.explain(State(u, "upwind"), 0.25)
    assert f.explain(State(u, "upwind"), 1) == "dt was a Python float and is now a Python int"
    f(State(u, "central"), 0.5)
    f(State(u[1:], "central"), 0.5)
    assert list(f.recompilations) == [
        "state.scheme was 'upwind' and is now 'central'",
        "state.u was float64[3] and is now float64[2]",
    ]


@pytest.mark.parametrize("name", LAZY)
def test_the_nan_check_names_the_operation_and_the_line(name):
    actx = arrayctx.create_array_context(name, check_nans=True)

    def f(x):
        harmless = actx.np.where(x > 0, actx.np.log(x), 0)
        root = actx.np.sqrt(x + 2)
        return harmless + root

    compiled, x = actx.compile(f), actx.from_numpy(np.array([1.0, -1]))
    assert_same(actx.to_numpy(compiled(x)), np.array([3**0.5, 1]))
    place = re.escape(f"sqrt made at {__file__}:{f.__code__.co_firstlineno + 2}: root = ")
    for run in (compiled, lambda x: actx.freeze(f(x))):
        with pytest.raises(FloatingPointError, match=place):
            run(x * 3)
    with pytest.raises(FloatingPointError, match="argument x"):
        compiled(actx.from_numpy(np.array([np.nan, 1])))


def test_compiling_reports_its_progress(lazy_cl, caplog):
    def step(x):
        return x * 1.0625

    with caplog.at_level(logging.INFO, "arrayctx"):
        lazy_cl.compile(step)(lazy_cl.from_numpy(random(3)))
    stages = re.findall(r"step\(\): (\w+) after", caplog.text)
    assert stages == ["traced", "transformed", "rewritten", "scheduled", "source"]
    assert "building an OpenCL program" in caplog.text


@pytest.mark.parametrize("name", ["lazy-opencl", "lazy-jax"])
def test_a_long_history_does_not_change_which_nans_are_errors(name):
    actx = arrayctx.create_array_context(name, check_nans=True, host_work=10**8)
    u = actx.from_numpy(np.array([-1.0, 4.0]))
    for _ in range(600):
        root = actx.np.sqrt(u)
        u = actx.np.where(u > 0, root, u)
    assert actx.to_numpy(u).tolist() == [-1, 1]
    u = actx.np.log(u)
    for _ in range(1100):
        u = u + 1
    assert u.node.depth <= 500
    with pytest.raises(FloatingPointError, match=r"log made at .*actx.np.log"):
        actx.to_numpy(u)
