"""What a NumPy user does without thinking works, or says what to do instead."""

import pydoc

import numpy as np
import pytest

import arrayctx


def test_printing_and_rounding(actx):
    x = actx.from_numpy(np.array([1.25, 2.5])) * 2
    assert str(x) == "[2.5 5. ]"
    assert (round(x.max() / 3), float(round(x.max() / 3, 1))) == (2, pytest.approx(1.7))


def test_a_traced_array_prints_its_type(lazy, capsys):
    lazy.compile(print)(lazy.np.ones(2))
    assert capsys.readouterr().out == "<LazyArray float64[2], traced>\n"


def test_augmented_assignment_rebinds_an_immutable_array(actx):
    x = alias = actx.np.ones(2)
    x += 1
    assert (float(x[0]), float(alias[0])) == (2, 2 if actx.permits_inplace_modification else 1)


def test_help_shows_the_parameters(actx):
    assert "roll(a, shift, axis=None)" in pydoc.plain(pydoc.render_doc(actx.np.roll))


def test_what_is_missing_says_what_to_do(lazy):
    x, host = lazy.np.ones(2), np.ones(2)
    with pytest.raises(AttributeError, match=r"no i0.*to_numpy"):
        lazy.np.i0(x)
    with pytest.raises(TypeError, match=r"\+= on a NumPy array.*from_numpy"):
        host += x
    with pytest.raises(TypeError, match=r"x = at\(x\)\[index\].set"):
        lazy.np.at(x)[0] = 1


def test_only_a_whole_parameter_is_offered_to_static_argnames(lazy):
    with pytest.raises(arrayctx.TracedValueError, match=r"make p\['n'\] static: as a parameter"):
        lazy.compile(lambda p: lazy.np.ones(p["n"]))({"n": 3})


def test_membership_and_items(lazy):
    x = lazy.from_numpy(np.arange(6.0).reshape(2, 3))
    assert (4 in x, 7 in x, None in x) == (True, False, False)
    assert (x.item(4), x.item(1, 1), x.item((1, 1))) == (4, 4, 4)


def test_complex_numbers_are_rounded_part_by_part(actx):
    z = np.array([0.351 + 0.568j, complex(np.inf, 1.264)])
    rounded = actx.to_numpy(actx.np.round(actx.from_numpy(z), 2))
    np.testing.assert_allclose(rounded.view(float), np.round(z, 2).view(float), rtol=1e-15)
