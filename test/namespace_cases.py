"""What the tests and the coverage table run: calls of every function of ``actx.np``.

A line of a section holds expressions separated by semicolons. Plain NumPy decides what each one
gives, which may be an exception. The arrays in them are those of :func:`samples`.
"""

import functools
import itertools
import re

import numpy as np
from oracle import NAMES, Case

from arrayctx.core.dtypes import SUPPORTED
from arrayctx.ops import FUNCTIONS

SECTIONS = {
    "Creation": """
        zeros((2, 3), T); zeros(3); zeros(()); zeros((0, 2), order='F'); zeros(-1); zeros(2.5)
        ones((2, 3), dtype=T); ones([2]); ones(2, 'f2'); empty((2, 3), T); empty(0)
        full((2, 3), 2, T); full(2, 1.5); full(2, True); full((3, 4), v); full(2, s); full(3, v)
        full(2, 300, T); full(2, -1, T); full(2, np.float32(2)); full(2, 2**63); zeros_like(m)
        zeros_like(m, 'i2'); zeros_like(m, shape=(2,)); zeros_like(e); zeros_like(1.5); ones_like(m)
        ones_like(s, dtype='f4', order='F'); empty_like(m); empty_like(m, shape=2)
        full_like(m, 2.5); full_like(m, v); full_like(m, 3, 'c8', shape=(2, 1)); full_like(v, 300)
        arange(2, 20, 3, dtype='i4'); arange(5); arange(0); arange(5, 0, -2); arange(0.1, 1, 0.1)
        arange(5, dtype=T); arange(2, dtype=T); arange(3.0); arange(3, 1); arange(0, 5, 0)
        arange(np.int8(4)); arange(np.float32(4)); arange(stop=4); arange(1, step=0.25)
        arange(0, 5, 1.5, dtype='i8'); arange(np.float32(1), np.float32(4), np.float32(0.5))
        arange(9, 0, -3, dtype='u1'); arange(); arange(inf); arange(np.uint64(3))
        linspace(s, 10, 5); linspace(0, 1); linspace(0, 1, 7, endpoint=False); linspace(0, 1, 0)
        linspace(2, 3, 1); linspace(0, 1, 5, retstep=True); linspace(v, w, 3, axis=-1)
        linspace(-5, 5, 4, dtype='i4'); linspace(0, 1, -1); linspace(0, 1j, 3); linspace(0, 1, 2.5)
        eye(3, dtype=T); eye(2, 4, 1); eye(3, k=-1); eye(0); eye(2, k=5); eye(-1); meshgrid(v, u)
        meshgrid(v, u, w, indexing='ij'); meshgrid(v, u, sparse=True); meshgrid(m); meshgrid()
        meshgrid(v, indexing='ji'); asarray(m, 'f4'); asarray(m); asarray([[1, 2], [3, 4]], T)
        asarray([s, s]); asarray(2.5); asarray([v, w]); asarray([]); asarray([[1], [2, 3]])
        asarray([s, 1]); asarray([300], T); asarray(np.arange(3)); asarray(range(3))
        asarray(range(298, 300), T); asarray(a=[300], dtype=T)
        asarray([[s, s], [s, s]]); asarray(m, copy=True); array(m); array([1, 2.5])
        array([v, w], dtype='c16'); copy(m); copy(s, order='F'); astype(m, 'f4'); astype(m, bool)
        astype(k, T); astype(m, T, copy=False); astype(m, 'i2')
    """,
    "Shape": """
        reshape(t, (4, -1)); reshape(m, (2, 6), order='F'); reshape(m, 12); reshape(s, (1, 1))
        reshape(e, (3, 0)); reshape(e, (-1, 3)); reshape(e, (0, -1)); reshape(m, (5, 2))
        reshape(m, (-1, -1)); reshape(m.T, (2, 6)); reshape(m, shape=[4, 3]); reshape(m, 12, 'X')
        ravel(t); ravel(m, 'F'); ravel(s); ravel(m.T); ravel(e); ravel(v, 'K'); transpose(t)
        transpose(t, (1, -1, 0)); transpose(s); transpose(m, (0, 0)); transpose(t, (0, 1))
        permute_dims(t, (2, 0, 1)); matrix_transpose(t); matrix_transpose(v); swapaxes(t, 0, -1)
        swapaxes(m, 1, 1); swapaxes(m, 0, 2); moveaxis(t, 0, -1); moveaxis(t, (0, 1), (2, 0))
        moveaxis(t, (0, 1), 0); moveaxis(t, 3, 0); squeeze(c); squeeze(c, -1)
        squeeze(c[None], (0, 2)); squeeze(c, 0); squeeze(s); squeeze(s, 0); expand_dims(m, 1)
        expand_dims(m, (0, -1)); expand_dims(s, 0); expand_dims(m, 3); broadcast_to(c, (2, 3, 4))
        broadcast_to(s, 3); broadcast_to(c, (3, 0)); broadcast_to(v, 3); broadcast_arrays(c, v, s)
        broadcast_arrays(u, v); broadcast_arrays(v, 2.0); flip(t); flip(t, -1); flip(t, (0, 2))
        flip(s); flip(e); flip(m, 2); roll(m, 1, 1); roll(m, 5); roll(t, (1, -2), (0, -1))
        roll(m, (1, 2), 1); roll(m, 1, (0, 1)); roll(e, 1, 0); roll(s, 1); roll(v, -9)
        roll(m, 1, 2); roll(m, (1, 2, 3), (0, 1)); tile(m, 2); tile(v, (2, 1, 2)); tile(t, (2, 1))
        tile(v, 0); tile(s, 3); tile(v, -1); repeat(m, 2, 1); repeat(m, 2)
        repeat(m, [1, 0, 2], axis=0); repeat(s, 3); repeat(v, 0); repeat(v, [1, 2]); repeat(v, -1)
        repeat(m, np.array([2]), -2); repeat(e, [], 0); diagonal(m); diagonal(m, 1)
        diagonal(t, -1, 2, 0); diagonal(m, 9); diagonal(v); diagonal(m, 0, 1, 1); tril(m)
        tril(t, -1); tril(v, 1); triu(m); triu(t, k=2); triu(e)
    """,
    "Joining and splitting": """
        concatenate([m, n, c], axis=-1); concatenate((v, u)); concatenate([m, v], None)
        concatenate([v, k]); concatenate([v, f], dtype='f4'); concatenate([e, c.T]); concatenate(t)
        concatenate([]); concatenate([s, s]); concatenate([m, v]); concatenate([m, c])
        concatenate([v, [1, 2]]); concatenate([v, w, u, v, w]); concatenate([v, 2.0], axis=None)
        concatenate([m, n], 2); concat([m, n], axis=1); stack([m, n], -1); stack([s, s])
        stack([v, k], axis=1); stack([v, u]); stack([]); stack([e, e]); stack([v, w], dtype='c16')
        stack([s, 2.0]); stack([v, w], 2); vstack([v, m]); vstack([s, s]); hstack([m, c])
        hstack([v, s, u]); split(v, 2); split(m, [1, 3], -1); split(v, [3, 1, 9]); split(v, 3)
        split(v, 0); split(e, 2); unstack(t, axis=1); unstack(e); unstack(s); diff(m); diff(m, 2, 0)
        diff(v, 0); diff(v, 5); diff(v, prepend=s, append=w); diff(s); diff(v, -1)
        diff(m, prepend=0); diff(m, axis=1, append=c); pad(m, 1)
        pad(m, ((1, 0), (2, 3)), constant_values=2); pad(v, (1, 2), constant_values=(3, 4))
        pad(m, 1, constant_values=((1, 2), (3, 4))); pad(e, 1); pad(m, 0); pad(s, 1); pad(v, -1)
        pad(m, (1, 2), 'edge'); pad(m, 2, 'wrap'); pad(m, 2, mode='reflect'); pad(m, 2, 'symmetric')
        pad(u, (7, 8), 'wrap'); pad(u, (7, 8), 'reflect'); pad(u, (7, 8), 'symmetric')
        pad(u, (1, 9), 'reflect'); pad(u, (9, 1), 'symmetric'); pad(u, (1, 7), 'wrap')
        pad(c, 2, 'reflect'); pad(e, 1, 'edge'); pad(e, ((0, 0), (1, 1)), 'wrap'); pad(v, 1.5)
        pad(v, 1, 'mirror'); pad(v, 1, 'edge', constant_values=1); pad(m, (1, 2, 3))
        pad(v, 1, constant_values=s); pad(m, {1: (1, 2)}); pad(t, {0: 1, -1: 2}, 'edge')
    """,
    "Other pointwise functions": """
        where(mask, m, n); where(mask, m, 0.5); where(c, 1, v); where(mask, 1, 2.0)
        where(True, v, k); where(u, v, w); where(mask, m, -1); where(y, y, f[0]); clip(m, 1, 3)
        clip(m, v, w); clip(m, None, 2); clip(m, min=1); clip(m, max=2.5); clip(m)
        clip(m, -1000, 1000); clip(y, 0, 2); clip(v, 3, 1); clip(v, nan, 2); clip(v, k, None)
        round(m); round(divide(m, 7), 2); round(m, -1); round(k * 5, decimals=-1); round(y)
        round(y + 1.26j, 1); round(f, 400)
        around(v); real(m); imag(m); angle(m); angle(y, deg=True); isclose(m, n); isclose(y, y)
        isclose(y, y, equal_nan=True); isclose(v, w, 0.5, 1); isclose(v, 2); isclose(2, v, atol=1)
        isclose(v, w, rtol=0, atol=abs(k)); isclose(v, 2.0); isclose(y, inf); divmod(m, v)
        divmod(v, 0); divmod(7, v); divmod(k, 2, dtype='f4')
    """,
    "Promotion": """
        power(m, 2); power(v, 3); power(v, 0); power(v, -1); power(y, 0.5); power(y, -2)
        power(2, v); power(v, 1.5); power(v, abs(k)); power(v, k); power(y, 8); power(y, 1)
        add(c, v); add(v, k); add(v, f); add(v, 1); add(2.5, v); add(v, 1j); add(v, True)
        add(v, 300); add(v, np.float32(2)); add(s, f); add(v, [1, 2, 3, 4]); add(u, v); add(e, u)
        add(v, -1); add(v, w, dtype='f8'); add(v, w, dtype='i2'); add(v, 2**70); add(1, 2.5); add(v)
        less(v, 300); less(v, -1); less(k, v); equal(v, 2**70); greater(-(2**70), v); equal(v, 2.0)
        divide(v, 300); divide(1, v); logical_and(v, 2); logical_or(v, y[:4]); left_shift(v, 2)
        maximum(v, 2); minimum(1.5, v); arctan2(v, 1); multiply(v, 1e300); sqrt(v, dtype='f8')
        add(f, k, dtype='i2', casting='unsafe'); add(v, f, casting='no'); clip(v, 1, 2, dtype='f8')
        concatenate([k, f], dtype='i2', casting='unsafe'); stack([v, f], casting='equiv')
        einsum('i,i', k, f, dtype='i4', casting='unsafe'); reshape(m, -1, copy=True)
    """,
    "Reductions": """
        sum(t, (0, -1)); sum(m); sum(m, -1, keepdims=True); sum(m, dtype='f4'); sum(m, 0, 'i1')
        sum(m, initial=2); sum(m, 1, where=mask); sum(e, 0); sum(s); sum(m, ()); sum(y); sum(m, 2)
        sum(m, (0, 0)); sum(s, 0); sum(s, keepdims=True); sum(m, 1.0); sum(m, dtype=bool)
        sum([v, w]); prod(m, 0); prod(v); prod(e, 0); prod(t, (0, 1), keepdims=True)
        prod(v, initial=2, dtype='c16'); prod(m, where=mask[0]); max(t, 1); max(m)
        max(t, (0, 2), keepdims=True); max(y); max(e); max(e, 1); max(s); max(e, 0, initial=1)
        max(m, 1, initial=3); max(m, where=mask); max(m, 0, where=mask, initial=0); min(t, -1)
        max(m, where=True); sum(f, initial=f); argmax(m, 1, keepdims=np.True_)
        min(m); min(y); min(e, 0); min(m, initial=0, keepdims=True); amax(m, 0); amin(m, 0)
        all(m, 0); all(m); all(e); all(y); all(t, (0, 2), keepdims=True); all(m, where=mask)
        any(m, 0); any(m); any(e, 0); any(t, -1, keepdims=True); any(m, 1, where=mask)
        count_nonzero(m, 0); count_nonzero(y); count_nonzero(t, (0, 1), keepdims=True)
        count_nonzero(e); mean(m, 0); mean(t); mean(t, (0, -1), keepdims=True); mean(e, 0)
        mean(m, dtype='f4'); mean(s); mean(m, dtype='i4'); mean(y); mean(m, 1, where=mask)
        mean(m, 3); var(m, 0); var(t); var(t, (0, 2), ddof=1, keepdims=True); var(v, ddof=4); var(e)
        var(s); var(m, correction=1); var(k, dtype='f4'); var(m, 1, where=mask, ddof=1)
        var(m, ddof=1, correction=1); std(m, -1); std(t, ddof=1); std(m, 0, keepdims=True); std(y)
        std(m, where=mask); argmax(m, 0); argmax(t); argmax(t, -2, keepdims=True)
        argmax(m, keepdims=True); argmax(y); argmax(e); argmax(e, 1); argmax(s); argmax(m, (0, 1))
        argmin(m, 1); argmin(t); argmin(y); argmin(e, 0); argmin(c, 1); cumsum(m, 0); cumsum(t)
        cumsum(t, -2, 'f4'); cumsum(e, 0); cumsum(s); cumsum(y); cumsum(m, 2); cumprod(m, 1)
        logsumexp(m); logsumexp(t, (0, -1), keepdims=True); logsumexp(m, 1); logsumexp(m, 2)
        cumprod(v); cumprod(m, 0, dtype='i1'); cumprod(c, 1)
        cumulative_sum(m, axis=1, include_initial=True); cumulative_sum(v); cumulative_sum(m)
        cumulative_prod(v, include_initial=True); cumulative_prod(m, axis=0, dtype='c16')
        array_equal(m, m); array_equal(m, n); array_equal(u, v); array_equal(y, y)
        array_equal(e, e); array_equal(y, y, equal_nan=True); allclose(m, n); allclose(m, m)
        allclose(y, y, equal_nan=True); allclose(v, w, atol=300); allclose(u, v)
    """,
    "Patterns and grids": """
        identity(3, T); identity(0); tri(3, 4, 1, T); tri(2); diag(v); diag(u, 1); diag(u, -2)
        diag(m, 1); diag(t); diag(v[:0], 1); diagflat(c, -1); vander(u); vander(v, 3, True)
        vander(u, 0); vander(m); kron(m, c); kron(u, t); kron(s, v); kron(e, c); inner(m, n)
        inner(s, v); inner(u, v); logspace(0, s, 4); logspace(0, 2, 3, False, 2, 'f4')
        logspace(u, 2, 3, axis=-1); logspace(0, 1, 3, base=abs(f)); geomspace(1, abs(s) + 9, 4)
        geomspace(-1, -8, 3, False); geomspace(0, 1); geomspace([1, 2], 8, 3, axis=1)
        indices((2, 3)); indices((2, 3), 'f4', True); indices(()); ix_(i, [1, 0]); ix_(j)
        mgrid[:2, 1:2:3j]; mgrid[1:7:2]; mgrid[0:1:4j]; mgrid[0:1:0.3, -1:2]; mgrid[:2,]
        mgrid[3:4:1j]; ogrid[:2, 0:1:3j]; ogrid[:3.0]; ogrid[4:0:-1, :0]; ascontiguousarray(m.T)
        asfortranarray(m); asfortranarray(s, 'c16')
        ascontiguousarray(s, 'c16'); array(v, ndmin=3); array(2, ndmin=1); array(m, ndmin=1)
        atleast_1d(s); atleast_1d(s, m); atleast_2d(v); atleast_2d(2.0, t); atleast_3d(s, v, m, t)
        fliplr(t); fliplr(v); flipud(m); flipud(s); rot90(m); rot90(t, -1, (2, 0)); rot90(m, 2)
        rot90(v); column_stack([u, m, c]); column_stack([s, s]); dstack([m, n]); dstack([v, w])
        append(m, v); append(v, 1); append(m, c, 1); append(m, v, 0); array_split(v, 3)
        array_split(m, 5, 1); array_split(v, [1]); array_split(v, 0); hsplit(m, 2); hsplit(v, [1])
        vsplit(m, 3); vsplit(v, 2)
    """,
    "Formulas": """
        deg2rad(m); deg2rad(90); radians(v); rad2deg(m); degrees(v); heaviside(m, n)
        deg2rad(k, dtype='f8'); heaviside(f, 1, dtype='f8'); float_power(f, 2, dtype='f4')
        heaviside(y, 0.5); heaviside(v, k); float_power(abs(v) + 1, k); float_power(f, 2)
        sinc(divide(m, 7)); sinc(f / 99); sinc(divide(v, 999)); digamma(abs(m) + 2); digamma(y)
        digamma(m / 99 - 3.2); isposinf(y); isposinf(v); isneginf(y); isreal(v); iscomplex(v)
        select([mask, m == n], [m, v], 2); select([mask], [1.5]); select([mask, ~mask], [f, 2])
        select([v], [v]); select([], []); select([mask], [m, n]); nan_to_num(y); nan_to_num(m)
        nan_to_num(y, nan=1, posinf=2.5, neginf=-3); nan_to_num(y + 1j)
        nan_to_num(y + 1j, nan=nan, posinf=inf)
    """,
    "Moments and missing values": """
        ptp(m); ptp(t, (0, 2), keepdims=True); ptp(e); average(m); average(m, 0, returned=True)
        average(m, 1, abs(v) + 1); average(m, weights=abs(n) + 1, returned=True, keepdims=True)
        average(t, (2, 1), abs(n.T) + 1); average(m, weights=v); average(m, 0, v)
        average(v, weights=[1, -1, 0, 0]); cov(m); cov(v); cov(v, w, bias=True)
        cov(m, rowvar=False, ddof=2); cov(m, v, fweights=[1, 2, 0, 3]); cov(t)
        cov(m, aweights=abs(f), fweights=[1, 2, 1, 3]); cov(m, aweights=f); cov(v, w, False)
        cov(f, dtype='f4'); corrcoef(m + f); corrcoef(v + f, f); corrcoef(f); nansum(m, 0)
        nansum(y[3:5]); nansum(m, 1, keepdims=True, initial=1, where=mask); nanprod(y[3:5])
        nanprod(m, 1); nancumsum(y); nancumsum(m, 1); nancumprod(y); nancumprod(m, 0); nanmax(y)
        nanmax(m, 1); nanmax(y[:, None], 1); nanmax(e); nanmin(y); nanmin(t, (0, 1), keepdims=True)
        nanmax(y, initial=nan); nanmin(y[:, None], 1, initial=nan, where=y[:, None] != 1.5)
        nanmin(y[3:4], initial=2); nanargmax(y); nanargmax(m, 0); nanargmax(y[3:4]); nanargmin(y)
        nanargmin(m, 1, keepdims=True); nanmean(m, 0); nanmean(y[::2][::2]); nanmean(y[3:4])
        nanmean(m, 1, where=mask); nanvar(m, 1, ddof=1); nanvar(take(y, [0, 3, 4]))
        nanvar(y[3:5], ddof=1); nanstd(m, 0, keepdims=True); nanstd(take(y, [0, 3, 4]), ddof=1)
    """,
    "Sampled functions": """
        gradient(m); gradient(v, 0.5); gradient(m, 2, [0, 1, 3, 7], edge_order=2); gradient(c)
        gradient(t, abs(s) + 1, axis=-1, edge_order=2); gradient(v, f); gradient(m, 1, 2, 3)
        gradient(t, axis=(0, 1)); gradient(m, f, axis=0); gradient(v, edge_order=3); trapezoid(m)
        trapezoid(m, u, axis=0); trapezoid(m, n); trapezoid(v, dx=0.5); trapezoid(c)
        trapezoid(e, axis=0); interp(m, [-2, 0, 0.5, 3], v); interp(f, ascending, arange(6), -1, 9)
        interp(0.3, [0], [2]); interp(y, [-2, 0, 1.5], [inf, 1, nan]); interp(f, k, u)
        interp(real(v), [3, -1, 1], u, period=3.5); interp(f, [], []); interp(k, [0, 3, 3], u)
        polyval(u, m); polyval([1, 0, 2], v); polyval(v, 2); polyval(m, v); polyval([], v)
        convolve(v, u); convolve(u, ascending, 'same'); convolve(ascending, v, 'same')
        convolve(v, [1, -1], 'valid'); convolve(s, v); convolve(ravel(t), ravel(t)[:18], 'same')
        convolve(m, v); convolve(v[:0], v); convolve(v, u, 'half'); convolve(f, [inf, 1])
        correlate(ascending, u); correlate(v, ascending, 'same'); correlate(u, v, 'full')
        unwrap(multiply(m, 3.0)); unwrap(j, period=3, axis=0); unwrap(f, 3, period=2.5); unwrap(c)
        digitize(m, [-1, 0, 2]); digitize(y, [2, 1.5, -2], True); digitize(f, ascending.real)
        digitize(f, [0, 2, 1]); digitize(f, []); digitize(f, j); isin(m, v); isin(y, y, invert=True)
        isin(v, [1, 2]); isin(m, e); isin(2, t); unravel_index(abs(k), (2, 4), 'F')
        unravel_index(argmax(m), m.shape); unravel_index(k, (2, 4))
    """,
    "Methods of ufuncs": """
        add.outer(u, m); subtract.outer(v, 2); subtract.outer(2.5, v); add.outer(1, 2.0)
        less.outer(u, v); power.outer(v, [1, 2])
        add.reduce(m); add.reduce(t, (0, 2), keepdims=True); add.reduce(s); multiply.reduce(m, 1)
        add.reduce(m, None, 'c16', initial=2, where=mask); maximum.reduce(m, -1); maximum.reduce(e)
        fmin.reduce(y); logical_and.reduce(m); logical_or.reduce(e); logical_xor.reduce(t, None)
        bitwise_and.reduce(m, 1, where=mask); bitwise_xor.reduce(t, (0, 1)); hypot.reduce(m)
        logaddexp.reduce(m, 1); logaddexp.reduce(e); subtract.reduce(m, 1); subtract.reduce(m, None)
        subtract.reduce(m, initial=1, where=mask); subtract.reduce(e); divide.reduce(abs(m) + 1)
        fmin.reduce(y, initial=nan); subtract.reduce(m, where=True); hypot.reduce(f, initial=f)
        less.reduce(v); add.accumulate(m); add.accumulate(s); multiply.accumulate(m, 1)
        maximum.accumulate(m, -1); minimum.accumulate(y); logical_or.accumulate(m)
        fmax.accumulate(y); logaddexp.accumulate(m, 1); subtract.accumulate(v)
        divide.accumulate(abs(m) + 1); bitwise_or.accumulate(m, 1); add.reduceat(v, [0, 4])
        add.reduceat(ravel(m), abs(k)); maximum.reduceat(m, [0, 3, 1], 1)
    """,
    "Systems and factorisations": """
        linalg.solve(A, u); linalg.solve(A, m); linalg.solve(As, u); linalg.solve(A, t)
        linalg.solve(As[:, None], t); linalg.solve(A, f[:3]); linalg.solve(A[:1, :1], v[:1])
        linalg.solve(A, v); linalg.solve(m, u); linalg.solve(u, u); linalg.solve(As, m.T[:2])
        linalg.solve(A[:0, :0], e); linalg.solve(A, e.T); linalg.solve(A * 0, u); linalg.inv(As)
        linalg.inv(A); linalg.inv(As[:0]); linalg.inv(m); linalg.inv(stack([A, A * 0]))
        linalg.det(As); linalg.det(A[:2, :2]); linalg.det(A[:1, :1]); linalg.det(As[:, :0, :0])
        linalg.det(B); linalg.det(m); linalg.slogdet(As); linalg.slogdet(B).logabsdet
        linalg.slogdet(A[:0, :0]); linalg.tensorsolve(B.reshape(4, 2, 2), v)
        linalg.tensorsolve(B.reshape(2, 4, 2), v, (0,)); linalg.tensorsolve(t, u)
        linalg.tensorinv(B.reshape(2, 2, 4)); linalg.tensorinv(B, 0); linalg.matrix_power(As, 3)
        linalg.matrix_power(A, 0); linalg.matrix_power(A, -2); linalg.matrix_power(A, 1.5)
        linalg.solve_tridiagonal(v, B[0] + 9, w, m); linalg.solve_tridiagonal(u, 9.0, u, m.T, 0)
        linalg.solve_tridiagonal(m, n + 9.0, 1, t, axis=1); linalg.solve_tridiagonal(1, 0, 2, v)
        linalg.solve_tridiagonal(1, 0, 2, u); linalg.solve_tridiagonal(v[:2], v, v, v)
        linalg.solve_tridiagonal(u[:0], 2, u[:0], c); linalg.solve_tridiagonal(u, u, u, e)
        linalg.cholesky(gram(As)); linalg.cholesky(gram(A), upper=True); linalg.cholesky(A * 0)
        linalg.qr(As); linalg.qr(B[:, :2]); linalg.qr(B[:2]); linalg.qr(B[:, :3], 'complete').R
        linalg.qr(B[:2], 'r'); linalg.qr(e.T, 'complete'); linalg.qr(A, 'f8'); linalg.svdvals(As)
        linalg.svd(B[:2], compute_uv=False); linalg.svd(e); linalg.svd(v); linalg.svd(A).S
        linalg.svd(gram(A), compute_uv=False, hermitian=True); abs(linalg.svd(B[:3]).Vh)
        abs(linalg.svd(B[:, :2], False).U); abs(linalg.svd(A).U); linalg.eigvalsh(gram(As))
        linalg.eigh(gram(A), 'U').eigenvalues; linalg.eigh(A, 'X'); linalg.eigh(A[:0, :0])
        abs(linalg.eigh(gram(As)).eigenvectors); linalg.eigvals(gram(A) + 1j * A)
        linalg.eig(gram(A) + 1j * A); linalg.eig(m); linalg.pinv(B[:2])
        linalg.pinv(B[:, :3], rtol=1e-3)
        linalg.pinv(As, 1e-3); linalg.pinv(gram(A), hermitian=True); linalg.pinv(e / 2)
        linalg.lstsq(B[:, :2], v); linalg.lstsq(B[:3], m, 1e-3); linalg.lstsq(B, u)
        linalg.matrix_rank(As); linalg.matrix_rank(tril(A, -1)); linalg.matrix_rank(As, 100)
        linalg.matrix_rank(B, rtol=1e-3); linalg.matrix_rank(v); linalg.cond(As); linalg.cond(B, 1)
        linalg.cond(B[:2], -2); linalg.cond(A, 'fro'); linalg.cond(e); linalg.norm(B, 2)
        linalg.norm(As, 'nuc', (2, 1), True); linalg.matrix_norm(As, ord=-2); linalg.matrix_norm(t)
        linalg.vector_norm(t); linalg.vector_norm(t, axis=(0, 2), keepdims=True, ord=1)
        linalg.vector_norm(s); linalg.vector_norm(m, axis=0, ord=inf); linalg.multi_dot([m, v])
        linalg.multi_dot([u, m, n.T, m, v]); linalg.multi_dot([m.T, A, c]); linalg.multi_dot([m])
        linalg.cross(m, n, axis=0); linalg.outer(u, v); linalg.outer(m, v); linalg.matmul(m, v)
        linalg.trace(t, offset=1); linalg.diagonal(t, offset=-1); linalg.tensordot(m, v, axes=1)
        linalg.vecdot(m, v); linalg.matrix_transpose(t)
    """,
    "Linear algebra": """
        dot(m, v); dot(v, w); dot(m, n.T); dot(t, m.T); dot(u, t); dot(s, m); dot(2, v); dot(m, n)
        dot(e.T, e); dot(v, k); vdot(v, w); vdot(m, n.T); vdot(u, v); vdot(e, e); vecdot(m, v)
        vecdot(m, c, axis=0); vecdot(u, v); matmul(m, n.T); matmul(v, w); matmul(t, v); matmul(u, t)
        matmul(t, m.T); matmul(e, m); matmul(t[:, None], t.mT); matmul(s, v); matmul(m, n)
        matmul(m, f, dtype='c16'); matmul(m, f, casting='no'); vecdot(f, f, dtype='i8')
        matmul(c, m); matmul(m, f); outer(u, v); outer(m, s); outer(k, e); tensordot(t, m)
        tensordot(m, v, 1); tensordot(u, v, 0); tensordot(t, m, ([2, 1], [1, 0]))
        tensordot(t, m, (-2, 0)); tensordot(m, m, 1); tensordot(m, m, [[0], [0]]); cross(m.T, u)
        tensordot(m, m, np.array([[0], [0]])); tensordot(m, m, (0, 0, 0))
        cross(u, u[::-1]); cross(m, n, axis=0); cross(m, u, 0, -1, 0); cross(v, w); trace(m)
        trace(t, 1, -2, -1); trace(m, dtype='c16'); trace(m, 9); trace(v); linalg.norm(m)
        linalg.norm(t); linalg.norm(v, 1); linalg.norm(v, inf); linalg.norm(v, -inf)
        linalg.norm(v, 0); linalg.norm(v, 3); linalg.norm(v, -1)
        linalg.norm(m, axis=-1, keepdims=True); linalg.norm(m, 'fro'); linalg.norm(m, 1)
        linalg.norm(m, -1); linalg.norm(t, inf, (2, 0)); linalg.norm(m, -inf, keepdims=True)
        linalg.norm(t, keepdims=True); linalg.norm(e); linalg.norm(s); linalg.norm(t, 2)
        linalg.norm(v, 'fro'); linalg.norm(m, 3); linalg.norm(m, 2, 0); einsum('ij,kj->ik', m, n)
        einsum('ij,j', m, v); einsum('ji', m); einsum('ij->', m); einsum('ii->i', m[:, :3])
        einsum('ii', m[:, :3]); einsum('...j,j', t, v); einsum(',i', s, v)
        einsum('i...,i...->...', m, c); einsum('ij,ij->i', m, c); einsum('bij,j,i->b', t, v, u)
        einsum('ij,kj,kl,l', m, n, m, v); einsum('i,j', u, k); einsum('ij,j->i', e, u)
        einsum('Ba', m); einsum('i , i ->', v, w); einsum('i,i', v, w, dtype='c16')
        einsum('i,i', v, f, optimize=True); einsum('ij', v); einsum('i,i', u, v); einsum('i->j', v)
        einsum('i->ii', v); einsum('i,j', v); einsum('...i->i', m); einsum('ii', m); einsum('i$', m)
        einsum('i,i', v, w, dtype='i1'); einsum(m, [0, 1], v, [1])
        einsum(t, [..., 1], v, [1], [1, ...]); einsum(m, [27, 3])
    """,
    "Indexing": """
        take(m, i, 1); take(m, j); take(t, j, axis=-2); take(v, 2); take(v, [0, -1]); take(v, [])
        take(v, k, mode='wrap'); take(v, k, mode='clip'); take(v, 4); take(v, f); take(v, i + 9)
        take(e, [0], 0); take(e, [0], 0, mode='wrap'); take(s, 0); take(v, mask[0]); take(e, i, 1)
        take_along_axis(m, j[:1], 0); take_along_axis(m, i[:3, None], 1)
        take_along_axis(m, i, None); take_along_axis(m, i, 0); take_along_axis(v, f, 0)
        take_along_axis(v, i + 9, 0); searchsorted(ascending, m)
        searchsorted(ascending, v, 'right'); searchsorted(ascending, 2); searchsorted(ascending, y)
        searchsorted(ascending[::-1], v, sorter=arange(5, -1, -1)); searchsorted(v[:0], w)
        searchsorted(m, v); searchsorted(ascending, v, side='up'); at(m)[i].add(v); at(m)[1].set(v)
        searchsorted(ascending, v, sorter=[0, 1])
        at(m)[:, 1:3].set(2); at(m)[::-2, ::3].set(n[:2, :2]); at(m)[..., -1].add(u)
        at(m)[1:, None, 2].multiply(2); at(m)[0, 0].min(s); at(m)[:].max(c)
        at(v)[i].set(ascending[:5]); at(v)[i].add(ascending[:5]); at(v)[i].multiply(2)
        at(m)[:, j].max(v); at(v)[i].min(ascending[1:]); at(m)[i, i].add(1); at(t)[:, i, 1].set(0)
        at(t)[0, :, i].add(u); at(m)[mask].set(0); at(m)[mask].add(s); at(m)[mask[:, 0]].set(v)
        at(t)[:, mask].multiply(2); at(m)[..., mask[0]].max(c)
        at(v)[np.array([True, False, True, True])].set(u); at(v)[[]].set(1)
        at(v)[[0, 0]].add([1, 2]); at(v)[1:1].set(1); at(s)[()].set(1); at(s)[...].add(s)
        at(v)[0].set(1.5); at(v)[i].add(0.5); at(v)[:].add(f); at(v)[0].set(300); at(v)[0].set(1j)
        at(v)[:].set(u); at(v)[4].set(0); at(v)[i + 9].add(1); at(v)[mask].set(0); at(v)[i].set(w)
        at(y)[i].max(y[1:6]); at(v)[:].set(w[None]); at(v)[True].set(1); at(v)[:2].set([1, 0])
        at(v)[i[0]].set(1); at(m)[i[1], ::-2].add(2); at(t)[1, i[0]].set(v); at(v)[i[0] + 9].set(0)
        dynamic_slice(m, (1, abs(i[0]) % 2), (2, 3)); dynamic_slice(v, [-3], [2])
        dynamic_slice(v, [abs(i[0]) % 2 - 3], [2]); dynamic_slice(v, [i[0] + 9], [2])
        dynamic_slice(v, [3], [2]); dynamic_slice(v, [0], [5]); dynamic_slice(m, [0], [1])
        dynamic_update_slice(m, n[:2, :2], (abs(i[0]) % 2, -2)); dynamic_update_slice(v, u, [1])
        dynamic_update_slice(v, u, [i[0] + 9]); dynamic_update_slice(v, v[:0], [4])
    """,
    "Fourier transforms": """
        fft.fft(m); fft.fft(t, 5, 1, 'ortho'); fft.fft(m, n=2, norm='forward'); fft.fft(e)
        fft.fft(e, 2, 0); fft.fft(e, axis=0); fft.fft(s); fft.fft(v, 0); fft.fft(v, norm='none')
        fft.ifft(m, axis=0); fft.ifft(v, 7, norm='forward'); fft.rfft(m); fft.rfft(c)
        fft.rfft(t, 7, -2, 'ortho'); fft.fftn(m, (2,), ())
        fft.irfft(m); fft.irfft(m, 7); fft.irfft(t, 4, 1, 'forward'); fft.irfft(c)
        fft.irfft(v, 1); fft.irfft(v, 12, norm='ortho'); fft.hfft(m); fft.hfft(v, 5, norm='forward')
        fft.ihfft(m); fft.ihfft(m, 5, 0, 'ortho'); fft.fft2(t); fft.fft2(v); fft.ifft2(t, (2, 5))
        fft.rfft2(t); fft.rfft2(t, axes=(2, 0)); fft.irfft2(t); fft.irfft2(m, (4, 5), norm='ortho')
        fft.fftn(t); fft.fftn(t, (3, -1), (0, 2)); fft.fftn(m, (2, 5), (1, 1))
        fft.fftn(stack([t, t])); fft.ifftn(t, norm='ortho'); fft.rfftn(t); fft.rfftn(m, axes=(1, 1))
        fft.rfftn(t, (5, 3), (1, 0), 'forward'); fft.irfftn(t); fft.irfftn(t, (-1, -1), (2, 1))
        fft.irfftn(t, (2, 5, 3), (1, 1, 0)); fft.fftfreq(5); fft.fftfreq(4, 0.1); fft.fftfreq(2.5)
        fft.fftfreq(3, d=f[0]); fft.rfftfreq(5); fft.rfftfreq(4, 1 / 4); fft.fftshift(m)
        fft.fftshift(t, 1); fft.fftshift(e); fft.ifftshift(m); fft.ifftshift(t, axes=(-2, 0))
    """,
    "Sorting and counting": """
        sort(m); sort(t, 1); sort(m, None); sort(y); sort(e); sort(s); sort(v, kind='stable')
        sort(v, kind='best'); sort(m, 0, descending=True); sort(y, descending=True)
        argsort(m, stable=True); argsort(t, 0, 'stable'); argsort(y, stable=True); argsort(s)
        argsort(m, None, descending=True); argsort(y, descending=True); argsort(e, 0)
        lexsort((v, w)); lexsort(t, 0); lexsort((u, v)); median(m); median(t, (0, 2), keepdims=True)
        median(m, 0); median(y); median(s); median(e, 0); median(e, 1); nanmedian(y)
        quantile(m, 0.3); quantile(t, [[0, 0.6, 1]], 1, keepdims=True); quantile(y, 0.5)
        quantile(v, 1.5); quantile(v, 1); quantile(m, abs(f) / 4, -1); quantile(v, f)
        quantile(m, 0.3, method='lower'); quantile(m, [0.3, 0.5], method='nearest')
        quantile(m, 0.3, 0, method='midpoint'); quantile(m, 0.3, method='hazen')
        quantile(v, 0.5, method='middle'); percentile(m, 30, 1); percentile(v, [25, 75])
        percentile(v, 101); nanquantile(y, 0.5); nanquantile(m, [0.2], 0); nanpercentile(y, 50)
        bincount(abs(k), length=9); bincount(abs(k), v, length=6); bincount(k, length=9)
        bincount(abs(i), minlength=4); bincount([], minlength=2); bincount([1, 3, 1])
        bincount(f, length=2); bincount(j, length=3); histogram(m.real, 3); histogram(y)
        histogram(m.real, 4, (-1, 2), weights=n); histogram(y, [-2, 0, 1.5])
        histogram(f, 2, density=True); histogram(f, [1, 0]); histogram(f, 0); histogram(s.real, 2)
        histogram(f, range=(1, 0)); histogram_bin_edges(m.real, 3); nonzero(m, size=12)
        nonzero(t, size=3); nonzero(mask, size=8, fill_value=(-1, 9)); nonzero(e, size=2)
        nonzero(s, size=1); where(mask, size=7); flatnonzero(m, size=13, fill_value=-1)
        argwhere(mask, size=8); argwhere(s, size=1); compress(mask[0], m, 1, size=3)
        compress([1, 0, 1], m, 0); compress([0, 0, 0, 1], u); compress(mask, m, size=1)
        extract(mask, m, size=9, fill_value=s); unique(m, size=12); unique(y, size=7, fill_value=9)
        unique(m, True, True, True, size=5); unique(j, True, True, True, 1, size=5)
        unique(e, size=1); unique(y, return_counts=True, equal_nan=False, size=8)
        unique_all(m, size=12); unique_counts(y, size=8); unique_inverse(t, size=4)
        unique_values(m, size=3); repeat(v, abs(k), total_repeat_length=17); histogram(e.real)
        nanmedian(m, 1); partition(m, 2); partition(v, 4); argpartition(m, (0, -1), 0)
        repeat(m, abs(k), 1, total_repeat_length=4); repeat(v, k, total_repeat_length=4)
    """,
}

#: These only combine what other sections test, so a slow compiler gets one call of each function.
COMPOSED = [
    "Patterns and grids",
    "Formulas",
    "Moments and missing values",
    "Sampled functions",
    "Methods of ufuncs",
]

#: What arrays do by themselves. On the eager JAX context that is up to JAX.
ARRAY_SECTIONS = {
    "Subscripts": """
        m[i]; m[1]; m[-1, 2]; m[1:, ::2]; m[::-1, 3:0:-2]; t[..., 1]; t[None, :, None, 0]; m[5:]
        s[()]; s[...]; s[None]; m[np.int8(1)]; m[-9:9]; m[:, i]; m[i, i]; m[j, 1:]; t[0, :, i]
        t[:, i, i]; t[[0, 1], :, [[1], [2]]]; t[:, 1, j]; t[[1], ..., 0]; t[:, [0], None, [1]]
        m[[]]; m[range(2)]; m[i[0]]; m[i.astype('i1')]; m[abs(i).astype('u8')]; m[np.array([2, 0])]
        e[:, i]; m[(0, 1), (1, 2)]; m[np.array([True, False, True])]; m[[True, False, True], [0, 1]]
        m[True]; m[False]; m[np.array(1)]; m[3]; m[0, -5]; m[0, 0, 0]; m[..., ...]; m[1.0]; m[f]
        m['a']; m[::0]; m[i, j]; m[[3]]; m[i + 9]; m[[True]]; e[0]; e[i]; m[1.5:]
        v[np.array([2**64 - 9], 'u8')]
    """,
    "Operators": """
        m + v; 2 - v; m * c; v / w; 7 // v; v % w; v**2; 2**abs(k); v**0.5; v**-1; m @ v; v & w
        1 | v; v ^ w; v << 1; 64 >> abs(k); -v; +v; abs(v); ~v; v == w; v != 2; v < w; 2 <= v; v > k
        v >= 2.5; np.float32(2) * v; np.array(2) + v; np.int8(2) < v; v + [1, 2, 3, 4]
        v.__divmod__(w); u + v; v + 'a'; v + None; y**0.5; v**np.float64(2); v**2.0
        v.copy().__iadd__(w); v.copy().__imul__(f); v.copy().__itruediv__(2); v.copy().__isub__(m)
    """,
    "Methods": """
        m.sum(0); m.prod(axis=1); m.max(); m.min(1, keepdims=True); m.mean(); m.var(ddof=1)
        m.std(0); m.all(); m.any(0); m.argmax(1); m.argmin(); m.cumsum(1); v.cumprod(); m.clip(1, 2)
        m.clip(max=2); m.round(1); m.diagonal(1); m.trace(); m.dot(v); ascending.searchsorted(v)
        m.ravel('F'); c.squeeze(); m.repeat(2, 0); m.take(i, 1); t.swapaxes(0, 2); m.astype('f4')
        m.conj(); m.conjugate(); m.copy(); m.flatten('F'); m.reshape(2, 6)
        m.reshape((6, -1), order='F'); t.transpose(); t.transpose(1, 0, 2); t.transpose((2, 0, 1))
        t.T; t.mT; m.real; m.imag; list(u); list(s); len(s); m.clip(1)
        (len(m), m.ndim, m.size, m.itemsize, m.nbytes, *m.shape); m.astype('f4', order='C')
        m.astype('f4', casting='safe'); m.argsort(0, stable=True); m.compress([1, 0, 1], 0)
    """,
    "NumPy's functions": """
        np.sin(f); np.add(v, 1); np.sum(m, axis=0); np.concatenate([v, w]); np.where(mask, m, 0)
        np.linalg.norm(v); np.einsum('ij,j', m, v); np.matmul(m, v); np.zeros_like(v); np.amax(m)
        np.clip(m, 1, 2); np.round(f); np.power(v, 2); np.divmod(v, w); np.real(v); np.transpose(m)
        np.fft.rfft(f); np.sort(v); np.median(m)
        np.add.reduce(m, axis=1); np.multiply.outer(u, v); np.maximum.accumulate(v); np.nansum(m)
        (*np.shape(m), np.ndim(m), np.size(m), np.iscomplexobj(m)); zeros(1, np.result_type(m, 1.0))
    """,
}

UFUNCS = [
    name
    for name in NAMES
    if name in ("erf", "erfc", "lgamma")
    or getattr(getattr(np, name, None), "__name__", "") in FUNCTIONS
    if name not in ("astype", "copy", "where", "real", "imag")
]


@functools.cache
def samples(dtype):
    """Small arrays by name. All but the last few have the dtype under test."""
    rng = np.random.default_rng(0)

    def sample(*shape):
        real, imag = rng.integers(0 if dtype.kind in "bu" else -5, 6, (2, *shape))
        values = {"b": real > 2, "f": real / 2, "c": real / 2 + 1j * imag}.get(dtype.kind, real)
        return np.array(values, dtype)

    shapes = {"s": (), "u": (3,), "v": (4,), "w": (4,), "c": (3, 1), "m": (3, 4), "n": (3, 4)}
    arrays = {name: sample(*shape) for name, shape in shapes.items()}
    special = np.array([1.5, -0.0, np.inf, np.nan, -2, -np.inf, np.nan])
    return arrays | {
        **{name: _regular(dtype, *shape) for name, shape in MATRICES.items()},
        "t": sample(2, 3, 4),
        "e": sample(0, 3),
        "ascending": np.sort(sample(6)),
        "y": special.astype(dtype if dtype.kind == "f" else "f8"),
        "f": np.array([0.5, -1.5, 2, 3], "f4"),
        "k": np.array([3, -7, 0, 5], "i1"),
        "i": np.array([2, 0, -1, 0, 1]),
        "j": np.array([[0, 2, 1, -3], [1, 1, 0, 2]], "i4"),
        "mask": np.arange(12).reshape(3, 4) % 5 < 2,
    }


MATRICES = {"A": (3, 3), "As": (2, 3, 3), "B": (4, 4)}


def _regular(dtype, *shape):
    """Matrices that are well conditioned, and need pivoting."""
    n = shape[-1]
    real, imag = np.random.default_rng(n).integers(1, 3, (2, *shape))
    peaks = np.roll(np.diag(np.arange(n) * 2 + 7), 1, 0)
    values = {"b": np.broadcast_to(peaks, shape), "c": real + peaks + 1j * imag}
    return np.array(values.get(dtype.kind, real + peaks), dtype)


def sources(section):
    """The expressions of a section."""
    text = (SECTIONS | ARRAY_SECTIONS)[section]
    return [each.strip() for each in re.split("[;\n]", text) if each.strip()]


def call_case(source, dtype):
    """An expression on the samples of *dtype*, which it may call ``T``.

    ``gram(x)`` is short for a positive definite matrix that is made of ``x``.
    """
    source = re.sub(r"(?<![\w.])T\b", dtype.name, source)
    source = re.sub(r"\bgram\((\w+)\)", r"(\1 @ \1.mT.conj())", source)
    used = compile(source, "<case>", "eval").co_names
    case = Case(source, {name: x for name, x in samples(dtype).items() if name in used})
    if {"fft", "cov"} & set(used):  # The error of each entry is relative to the greatest.
        case.atol = 1e-5 if dtype in ("f4", "c8") or "f" in used else 1e-13
    return case


@functools.cache
def special_values(dtype, tame):
    """The values at which functions go wrong. If *tame*, not those on which XLA differs."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
        values = {low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, bits - 1, bits, 100, high - 1, high}
        return np.array(sorted(each for each in values if each >= low), dtype)
    info = np.finfo(dtype)
    if dtype.kind == "f":
        sizes = [0, 1e-9, 0.1, 0.5, 1, 1.5, 2, 2.5, 7, 49, 80, 1e9, np.inf]
        sizes += [] if tame else [info.smallest_subnormal, info.tiny, info.max]
        return np.array([np.nan, *sizes, *(-np.array(sizes))], dtype)
    sizes = [0, 0.3, 1, 2.5] + ([] if tame else [np.inf])
    parts = [*sizes, *(-np.array(sizes))] + ([] if tame else [np.nan])
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


@functools.cache
def _operands(dtype, tame, count):
    grids = np.meshgrid(*[special_values(dtype, tame)] * count, indexing="ij")
    return {name: grid.ravel() for name, grid in zip("ab", grids, strict=False)}


def ufunc_case(name, dtype, tame=False):
    """A function of all special values of *dtype*, or of all pairs of them."""
    ufunc = getattr(np, name, np.cbrt)
    arrays = _operands(dtype, tame, ufunc.nin)
    source = f"{name}({', '.join(arrays)})"
    if ufunc is np.power and dtype.kind == "i":
        source = f"{name}(a, maximum(b, 0))"
    rounds_once = ufunc.__name__ in ("floor_divide", "remainder", "fmod") or (
        FUNCTIONS[ufunc.__name__].cost < FUNCTIONS["exp"].cost
    )
    real = dtype.kind != "c"
    # NumPy leaves open which of two equal zeros is the greater.
    signed_zeros = real and ufunc not in (np.maximum, np.minimum, np.fmax, np.fmin)
    flushed = np.finfo(dtype if dtype.kind in "fc" else "f4").tiny if tame else 0
    return Case(source, arrays, real and rounds_once, signed_zeros, atol=flushed)


def function_of(case):
    """The name of the function that *case* calls last, but for one that hides a vector's sign."""
    return re.split(r"[(\[]", case.source.replace("abs(linalg.", "linalg."))[0]


@functools.cache
def _rows(section, tame):
    """For each call of a section, a case for each dtype. Each keeps what NumPy gave for it."""
    if section == "Pointwise":
        return [[ufunc_case(name, dtype, tame) for dtype in SUPPORTED] for name in UFUNCS]
    return [[call_case(source, dtype) for dtype in SUPPORTED] for source in sources(section)]


def _with_one_cast(row, turn):
    """Of the integers that a function only casts to floats, keep one dtype."""
    casts = [
        case
        for case in row
        if case.arrays["a"].dtype.kind in "biu" and not case.is_refused
        if case.expected.dtype.kind == "f" and not case.exact
    ]
    spare = {id(case) for k, case in enumerate(casts) if k != turn % len(casts)}
    return [case for case in row if id(case) not in spare]


#: The eager contexts compile each call by itself. They run each function, and one in so many of
#: its other calls. Their lazy twins run all of those.
_SPACING = {"opencl": 8, "jax": 3}


def cases_for(section, backend):
    """The cases of a section that a context runs. The slower it compiles, the fewer they are."""
    rows = _rows(section, section == "Pointwise" and "jax" in backend)
    if (section, backend) == ("Pointwise", "lazy-jax"):
        rows = [_with_one_cast(row, turn) for turn, row in enumerate(rows)]
    if backend in ("numpy", "interpreter") or (section == "Pointwise" and "lazy" in backend):
        return [case for row in rows for case in row]
    cases, seen = [], set()
    for turn, row in enumerate(rows):
        accepted = [case for case in row if not case.is_refused] or row
        case = accepted[-1 - turn % len(accepted)]
        is_first = section in [*SECTIONS, "Pointwise"] and function_of(case) not in seen
        # For matrices, each eager context runs what a lazy one does.
        is_repeated = section == "Systems and factorisations" and "lazy" not in backend
        if is_repeated or (section in COMPOSED and backend != "lazy-cpu"):
            wanted = is_first and not case.is_refused
        else:
            wanted = case.is_refused or is_first or turn % _SPACING.get(backend, 1) == 0
        if wanted:
            cases.append(case)
            seen.add(function_of(case))
    return cases
