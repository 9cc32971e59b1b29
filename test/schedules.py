"""Gets at the scheduler's plan for a function, and reads its kernels."""

import numpy as np
from helpers import check

from arrayctx import ProgramPlan
from arrayctx.graph import Pointwise
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.loopir.expr import Load, subexpressions
from arrayctx.loopir.kernel import Assign, For, expressions
from arrayctx.loops.cpu import CPUSchedule
from arrayctx.rewrite import RuleSet, layouts
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.plan import make_plan
from arrayctx.targets.base import Executable, Target
from arrayctx.targets.interpreter import Interpreter

CPU = CPUSchedule(cores=4, vector_bytes=32)


class _Interpreted(Executable):
    """Constant folding still needs values."""

    def __init__(self, graph, inputs):
        self.graph, self.inputs = graph, inputs

    def __call__(self, arguments):
        values = zip(self.inputs, map(np.asarray, arguments), strict=True)
        return Interpreter().run(self.graph, dict(values))

    def plan(self):
        return ProgramPlan("no device")


class _Scheduler(Target):
    def __init__(self, arrange):
        self.arrange = arrange

    def upload(self, array):
        return np.array(array)

    def download(self, buffer, spec):
        return np.array(buffer).reshape(spec.shape)

    def wait(self, buffers):
        pass

    def passes(self):
        return {"layout": RuleSet(layouts.RULES)}

    def build(self, graph, inputs, observe, options):
        scheduling = ScheduleOptions(packs_operands=isinstance(self.arrange, CPUSchedule))
        observe("scheduled", make_plan(graph, inputs, self.arrange, scheduling))
        return _Interpreted(graph, inputs)


class Scheduling(LazyArrayContext):
    """A context that schedules each function, and builds no program."""

    array_types = (LazyArray,)
    device_name = "no device"

    def __init__(self, arrange=CPU):
        super().__init__(_Scheduler(arrange), None, {})

    def _frozen(self, buffer, spec):
        raise NotImplementedError

    def _unfrozen(self, array):
        raise self._foreign(array)


def watched(actx):
    """A clone of *actx*, and the list to which it adds the plan of each function it compiles."""
    twin, plans = actx.clone(), []
    twin._compiler.callback = lambda what, stage, ir: stage == "scheduled" and plans.append(ir)
    return twin, plans


def schedule(function, *arrays, arrange=CPU):
    """The plan for ``function(xp, *arrays)``, made without any device."""
    actx, plans = watched(Scheduling(arrange))
    actx.compile(lambda *args: function(actx.np, *args)).plan(*actx.from_numpy(arrays))
    return plans[-1]


def check_schedule(actx, function, *arrays, rtol=None):
    """Compare ``function(xp, *arrays)`` with NumPy, and return the plan that computed it."""
    actx, plans = watched(actx)
    check(actx, function, *arrays, rtol=rtol)
    return plans[-1]


def statements(plan):
    """Those of all kernels, at any depth."""
    pending = [each for kernel in plan.kernels for each in kernel.body]
    while pending:
        yield (statement := pending.pop())
        pending += statement.body if isinstance(statement, For) else ()


def loops(plan):
    return [each for each in statements(plan) if isinstance(each, For)]


def applications(plan, name):
    """The expressions that apply the scalar function *name*, once for each loop that has them."""
    bodies = [kernel.body for kernel in plan.kernels] + [loop.body for loop in loops(plan)]
    return [
        expr
        for body in bodies
        for expr in subexpressions(expressions(s for s in body if isinstance(s, Assign)))
        if isinstance(expr.op, Pointwise) and expr.op.function.name == name
    ]


def is_vector(expr):
    return bool(expr.dtype.shape)


def uses_private_vectors(plan):
    """Whether some kernel reads or writes its private arrays a vector at a time."""
    return any(
        isinstance(expr.op, Load) and expr.op.buffer.space == "private" and is_vector(expr)
        for kernel in plan.kernels
        for expr in kernel.subexpressions
    )
