"""What was written against release 0.1.0, which is commit 6abc5dc, still works.

The files in ``released/`` are of that release. Add to them for a later one, but never change them.
"""

import inspect
import pickle
import re
import runpy
from inspect import Parameter
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name

import pytest

import arrayctx

FOLDER = Path(__file__).with_name("released")
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def calls_of(parameters):
    """The arguments of the calls that were possible: the fewest, all by position, all by name."""
    old = inspect.signature(eval(f"lambda {parameters.replace('=', '=0')}: 0")).parameters.values()
    positional = [each.name for each in old if each.kind in POSITIONAL]
    for given in [x for x in old if x.default is x.empty], old:
        for by_position in POSITIONAL, POSITIONAL[:1]:
            named = (x for x in given if x.kind in {*POSITIONAL, x.KEYWORD_ONLY} - {*by_position})
            yield (
                positional[: sum(x.kind in by_position for x in given)],
                {x.name: x.name for x in named},
            )


def test_every_name_is_there_and_takes_the_same_arguments():
    xp, faults = arrayctx.create_array_context("lazy-cpu").np, []
    for line in (FOLDER / "interface.txt").read_text().splitlines():
        path, parameters = re.fullmatch(r"([\w.]+)(?:\((.*)\))?", line).groups()
        try:
            owner, name = path.rsplit(".", 1)
            is_function = path.startswith("xp.")
            found = attrgetter(path[3:])(xp) if is_function else getattr(resolve_name(owner), name)
            for args, kwargs in calls_of(parameters) if parameters is not None else ():
                bound = inspect.signature(found).bind(*args, **kwargs).arguments
                assert all(bound[x] == x for x in args if x in bound), "another order"
        except (AssertionError, AttributeError, TypeError) as error:
            faults.append(f"{line}: {error}")
    assert "\n".join(faults) == ""


def test_its_pickle_of_a_profile_opens():
    profile = pickle.loads((FOLDER / "profile.pickle").read_bytes())
    (kernel,) = profile.kernels
    assert (kernel.calls, kernel.kernel.nbytes) == (1, 144)
    assert kernel.kernel.name in str(profile)


@pytest.mark.parametrize("name", sorted(each.name for each in FOLDER.glob("*.py")))
def test_the_programs_of_its_manual_run(name, tmp_path, monkeypatch):
    """They check their own results."""
    monkeypatch.chdir(tmp_path)
    assert "actx" in runpy.run_path(str(FOLDER / name), run_name="__main__")
