"""Stacks of the kinds of matrices that LAPACK's own tests use, and the ratios that those bound.

A ratio is a residual over what rounding allows. LAPACK accepts up to 30 for linear systems and QR,
and up to 50 for eigenvalues and singular values.
"""

import numpy as np

ULP = np.finfo(float).eps


def noise(rng, shape, dtype):
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def adjoint(a):
    return a.conj().mT


def _unitary(rng, m, k, dtype):
    return np.linalg.qr(noise(rng, (m, k), np.result_type(dtype, float)))[0]


def spectra(k, condition):
    """Geometric, arithmetic, one large, one small, all equal, and two tight clusters."""
    place = np.arange(k) / max(k - 1, 1)
    return [
        condition**-place,
        1 - place * (1 - 1 / condition),
        np.where(place == 0, 1, 1 / condition),
        np.where(place == 1, 1 / condition, 1),
        np.ones(k),
        np.where(place < 0.5, 1, 0.5) + ULP * np.arange(k),
    ]


def with_extreme_scales(matrices, dtype):
    """Stack them, with copies of the last three that are nearly too small and too large."""
    info = np.finfo(dtype)
    small, large = float(info.tiny / info.eps) * 4, float(info.eps / info.tiny) / 4
    scales = small, large, small**0.5, large**0.5
    last = [x / (abs(x).max() or 1) for x in matrices[-3:]]
    return np.array([*matrices, *(x * scale for x in last for scale in scales)]).astype(dtype)


def regular(rng, n, dtype):
    """Up to a condition of 0.1 / eps, which the extreme scales are spared."""
    eps = float(np.finfo(dtype).eps)
    dense = noise(rng, (n, n), dtype) / (3 * n) + np.eye(n)
    conditioned = [
        _unitary(rng, n, n, dtype) * values @ _unitary(rng, n, n, dtype)
        for condition in (0.1 / eps, eps**-0.5, 2)
        for values in spectra(n, condition)
    ]
    shapes = [np.diag(np.diag(dense)), np.triu(dense), np.tril(dense), np.eye(n)[::-1], dense[::-1]]
    return with_extreme_scales([*shapes, *conditioned], dtype)


def definite(rng, n, dtype):
    eps = float(np.finfo(dtype).eps)
    matrices = [np.eye(n)]
    for condition in (0.1 / eps / n, eps**-0.5, 2):
        for values in spectra(n, condition):
            q = _unitary(rng, n, n, dtype)
            matrices.append(hermitian_part(q * values @ adjoint(q)))
    return with_extreme_scales(matrices, dtype)


def hermitian_part(a):
    return a / 2 + adjoint(a) / 2


def _structured(rng, m, n, dtype):
    dense = noise(rng, (m, n), np.result_type(dtype, float))
    rows, cols = np.ogrid[:m, :n]
    band = dense * (abs(rows - cols) <= 1)
    grades = np.geomspace(1, 1e-15, m)[:, None] * np.geomspace(1, 1e-15, n)
    wilkinson = (abs(rows - cols) == 1) + (rows == cols) * abs(rows - (m - 1) / 2)
    return [
        np.zeros((m, n)),
        np.ones((m, n)),
        np.eye(m, n),
        np.eye(m, n, 1),
        np.eye(m, n) + np.eye(m, n, -1),
        dense * (rows == cols),
        dense * (rng.random((m, n)) < 0.2),
        dense * (cols != n // 2) * (rows != m // 2),
        dense[:, :1] * dense[:1],
        band * (rows != cols),
        np.triu(band) * ULP ** rng.uniform(0, 2, (m, n)),
        dense * grades,
        dense * grades[::-1, ::-1],
        band * grades[::-1, ::-1],
        wilkinson,
        1 / (1 + rows + cols),
        dense,
    ]


def general(rng, m, n, dtype):
    k = min(m, n)
    conditioned = [
        _unitary(rng, m, k, dtype) * values @ adjoint(_unitary(rng, n, k, dtype))
        for values in spectra(k, 1 / ULP)
    ]
    return with_extreme_scales([*conditioned, *_structured(rng, m, n, dtype)], dtype)


def hermitian(rng, n, dtype):
    matrices = []
    for values in spectra(n, 1 / ULP):
        for signs in (1, rng.choice([-1, 1], n)):
            q = _unitary(rng, n, n, dtype)
            matrices.append(q * (values * signs) @ adjoint(q))
    matrices += _structured(rng, n, n, dtype)
    return with_extreme_scales([hermitian_part(x) for x in matrices], dtype)


def norm(a):
    return abs(a).sum(axis=-2).max(axis=-1)


def widened(*arrays):
    return [x.astype(np.result_type(x, float)) for x in arrays]


def unit_scale(a):
    """Return powers of two that bring each matrix near 1, so that no residual underflows."""
    return np.ldexp(1.0, -np.frexp(abs(a).max(axis=(-2, -1), keepdims=True))[1])


def assert_ratio(residual, size, count, dtype, limit):
    """For each matrix, residual <= limit * count * size * eps."""
    allowed = limit * count * size * float(np.finfo(dtype).eps) / 2
    faults = np.flatnonzero(~(norm(residual) <= allowed))
    assert not faults.size, f"matrices {faults}: {(norm(residual) / allowed * limit).flat[faults]}"


def assert_orthonormal(columns, limit):
    (q,) = widened(columns)
    residual = adjoint(q) @ q - np.eye(q.shape[-1])
    assert_ratio(residual, 1, q.shape[-2], columns.dtype, limit)
