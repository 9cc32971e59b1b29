"""Functions that share nodes do not share source lines."""

import threading

import numpy as np
import pytest
from helpers import LAZY

import arrayctx


def first(xp, x):
    return xp.log(-x)


def second(xp, x):
    return xp.log(-x)


def line_of(function):
    return __file__, function.__code__.co_firstlineno + 1


def blames(function):
    return pytest.raises(FloatingPointError, match=f"log made at .*:{line_of(function)[1]}: ")


@pytest.fixture(params=LAZY)
def checking(request):
    return arrayctx.create_array_context(request.param, check_nans=True)


def test_another_line_leaves_a_node_as_it_is(lazy):
    x = lazy.from_numpy(np.ones(3))
    graph = lazy.graph(first(lazy.np, x))
    table = graph.table()
    assert lazy.graph(second(lazy.np, x)) == graph
    lazy.compile(lambda y: y + second(lazy.np, x)).graph(x)
    assert graph.outputs[0].origin == line_of(first)
    assert graph.table() == table


def test_functions_that_share_captured_work_each_name_their_own_line(checking):
    xp, x = checking.np, checking.from_numpy(np.ones(3))
    compiled = {g: checking.compile(lambda y, g=g: y + g(xp, x)) for g in (first, second)}
    for function in (first, second, first, second):
        with blames(function):
            compiled[function](x)


def test_deferred_arrays_name_the_line_that_asked_for_them(checking):
    xp, x = checking.np, checking.from_numpy(np.ones(3))
    kept = []
    for function in (first, second, first):
        kept.append(function(xp, x))
        checking.compile(lambda y: y + second(xp, x)).graph(x)
        with blames(function):
            checking.to_numpy(kept[-1])


def test_a_plan_keeps_its_lines_while_another_thread_compiles_the_same_structure():
    def interrupt(what, stage, ir):
        if stage == "scheduled" and threading.current_thread() is threading.main_thread():
            other = threading.Thread(target=plan, args=[second])
            other.start()
            other.join()

    def plan(function):
        (kernel,) = actx.compile(lambda x: function(actx.np, x)).plan(x).kernels
        lines[function] = kernel.source_lines

    actx = arrayctx.create_array_context("lazy-opencl", compile_trace_callback=interrupt)
    x, lines = actx.from_numpy(np.ones(3)), {}
    plan(first)
    assert lines == {function: (line_of(function),) for function in (first, second)}
