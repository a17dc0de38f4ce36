"""The BLAS entries against their definitions. tools/test_blas.sh runs netlib's own testers."""

import ctypes
import itertools

import numpy as np
import pytest

import gemmkit
from support import definition
from support.compare import assert_same_bits

TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
ORDERS = {"C": 101, "F": 102}
PLAIN, TRANSPOSE, ADJOINT, UPPER, LOWER, NON_UNIT, UNIT, LEFT, RIGHT = (
    111,
    112,
    113,
    121,
    122,
    131,
    132,
    141,
    142,
)
OPERATIONS = {PLAIN: lambda x: x, TRANSPOSE: lambda x: x.T, ADJOINT: lambda x: x.T.conj()}
pytestmark = pytest.mark.parametrize("letter", TYPES)


class Blas:
    """Calls CBLAS. An array stands for its address and its leading dimension or step."""

    def __init__(self, letter):
        self.library, self.letter = ctypes.CDLL(gemmkit.get_library()), letter
        self.dtype, self.rng = np.dtype(TYPES[letter]), np.random.default_rng(0)
        self.is_complex = letter in "cz"
        self.alpha, self.beta = (0.7 - 0.2j, 1.3j) if self.is_complex else (0.7, -1.3)

    def draw(self, *shape, order="C"):
        x = self.rng.standard_normal((2, *shape))
        return np.array(x[0] + 1j * x[1] if self.is_complex else x[0], self.dtype, order=order)

    def __call__(self, name, order, *arguments):
        kept, passed = [], [ORDERS[order]]
        for x in arguments:
            if isinstance(x, np.ndarray):
                step = (
                    x.strides[0]
                    if x.ndim == 1
                    else x.shape[-1 if order == "C" else -2] * x.itemsize
                )
                first = x[::-1] if step < 0 else x
                passed += [ctypes.c_void_p(first.ctypes.data), step // x.itemsize]
            elif isinstance(x, complex):
                kept.append(np.array(x, self.dtype))
                passed.append(ctypes.c_void_p(kept[-1].ctypes.data))
            elif isinstance(x, float):
                passed.append((ctypes.c_float if self.letter in "sc" else ctypes.c_double)(x))
            else:
                passed.append(x)
        getattr(self.library, f"cblas_{self.letter}{name}")(*passed)


@pytest.fixture
def blas(letter):
    made = Blas(letter)
    made.library.gemmkit_set_strict(1)
    made.library.gemmkit_set_num_threads(3)
    yield made
    made.library.gemmkit_set_strict(0)


def stored(uplo, size):
    return np.tri(size, dtype=bool) if uplo == LOWER else np.tri(size, dtype=bool).T


def only(part, x):
    """A copy in the same order, with NaN in what must not be read."""
    copy = x.copy("K")
    copy[~part] = np.nan
    return copy


def test_updates_of_a_triangle_are_products_that_leave_the_other_alone(blas):
    n, k = 21, 260
    for order, uplo, hermitian in itertools.product("CF", (UPPER, LOWER), {False, blas.is_complex}):
        a, b, c = (blas.draw(*shape, order=order) for shape in ((n, k), (n, k), (n, n)))
        part, name = stored(uplo, n), "her" if hermitian else "syr"
        alpha, beta = blas.alpha, 0.4 if hermitian else blas.beta

        def product(x, y, old, alpha, beta, conj=hermitian):
            return definition.floating(x, y.T, old, alpha=alpha, beta=beta, conj_b=conj)

        def check(expected, *call, c=c, part=part, order=order, hermitian=hermitian):
            result = only(part, c)
            blas(call[0], order, *call[1:], result)
            if hermitian and call[0] != "gemmt":
                np.fill_diagonal(expected.imag, 0)
            assert_same_bits(result, only(part, expected))

        own = 0.9 if hermitian else alpha
        check(product(a, a, c, own, beta), f"{name}k", uplo, PLAIN, n, k, own, a, beta)
        both = product(
            b, a, product(a, b, c, alpha, beta), np.conj(alpha) if hermitian else alpha, 1
        )
        check(both, f"{name}2k", uplo, PLAIN, n, k, alpha, a, b, beta)
        flag = ADJOINT if hermitian else TRANSPOSE
        check(
            product(a, b, c, alpha, blas.beta),
            "gemmt",
            uplo,
            PLAIN,
            flag,
            n,
            k,
            alpha,
            a,
            b,
            blas.beta,
        )


def test_a_symmetric_factor_gives_the_product_with_the_whole_matrix(blas):
    for size, order, uplo, side in [
        (5, "C", UPPER, LEFT),
        (40, "F", LOWER, RIGHT),
        (275, "F", UPPER, LEFT),
        (275, "C", LOWER, RIGHT),
    ]:
        for hermitian in {False, blas.is_complex}:
            shape = (size, 2) if side == LEFT else (2, size)
            a, b, c = (blas.draw(*x, order=order) for x in ((size, size), shape, shape))
            whole = np.where(stored(uplo, size), a, a.T.conj() if hermitian else a.T)
            if hermitian:
                np.fill_diagonal(whole.imag, 0)
            factors = (whole, b) if side == LEFT else (b, whole)
            expected = definition.floating(*factors, c, alpha=blas.alpha, beta=blas.beta)
            given = only(stored(uplo, size), a)
            blas(
                "hemm" if hermitian else "symm",
                order,
                side,
                uplo,
                *shape,
                blas.alpha,
                given,
                b,
                blas.beta,
                c,
            )
            assert_same_bits(c, expected)


def substitute(t, b, is_unit):
    """The definition for a real lower triangle of up to 64 rows."""
    for i in range(len(b)):
        b[i] -= definition.floating(t[i : i + 1, :i], b[:i], b[:1])[0]
        b[i] /= 1 if is_unit else t[i, i]


def test_triangles_multiply_and_solve_in_every_arrangement(blas):
    flags = itertools.product((LEFT, RIGHT), (UPPER, LOWER), OPERATIONS, (NON_UNIT, UNIT))
    for trial, (side, uplo, operation, diagonal) in enumerate(flags):
        size, order = (3, 67, 29, 131, 14)[trial % 5], "CF"[trial // 3 % 2]
        shape = (size, 1 + 150 // size)[:: 1 if side == LEFT else -1]
        a, b = blas.draw(size, size, order=order) / size, blas.draw(*shape, order=order)
        np.fill_diagonal(a, 1 if diagonal == UNIT else 2 + blas.draw(size) / 4)
        t = OPERATIONS[operation](np.where(stored(uplo, size), a, 0))
        given = only(stored(uplo, size) & ~(np.eye(size, dtype=bool) & (diagonal == UNIT)), a)
        x, tolerance = b.copy("K"), 100 * np.finfo(blas.dtype).eps
        blas("trmm", order, side, uplo, operation, diagonal, *shape, blas.alpha, given, x)
        np.testing.assert_allclose(
            x, blas.alpha * (t @ b if side == LEFT else b @ t), atol=tolerance
        )
        blas("trsm", order, side, uplo, operation, diagonal, *shape, 1 / blas.alpha, given, x)
        np.testing.assert_allclose(x, b, atol=tolerance)


def test_a_column_of_a_triangular_routine_does_not_depend_on_the_others(blas):
    """The sizes reach every height of strip, width of panel and way of copying."""
    cases = itertools.product(("trmm", "trsm"), "CF", (1, 3, 7, 12, 21, 64))
    for trial, (name, order, size) in enumerate(cases):
        uplo, n = (UPPER, LOWER)[trial // 2 % 2], (208, 61, 13, 30, 7)[trial % 5]
        t, b = blas.draw(size, size, order=order) / size, blas.draw(size, n, order=order)
        np.fill_diagonal(t, 2)
        memory = np.zeros(b.size + 2, blas.dtype)
        whole = memory[1:-1].reshape(b.shape, order=order)
        whole[...] = b
        blas(name, order, LEFT, uplo, PLAIN, NON_UNIT, size, n, blas.alpha, t, whole)
        for column in b.T:
            alone = column[:, None].copy(order)
            blas(name, order, LEFT, uplo, PLAIN, NON_UNIT, size, 1, blas.alpha, t, alone)
            column[:] = alone[:, 0]
        assert_same_bits(whole, b)
        assert memory[0] == memory[-1] == 0


def test_a_solve_is_backward_stable_on_an_ill_conditioned_triangle(blas):
    t, b = np.tril(blas.draw(100, 100), -1) / 2, blas.draw(100, 3)
    np.fill_diagonal(t, 0.6)
    assert np.linalg.cond(t) > 1e6
    x = b.copy()
    blas("trsm", "C", LEFT, LOWER, PLAIN, NON_UNIT, 100, 3, blas.alpha**0, t, x)
    residual = abs(t.astype(np.clongdouble) @ x - b)
    assert (residual <= 100 * np.finfo(blas.dtype).eps * (abs(t) @ abs(x))).all()
    if not blas.is_complex:
        substitute(t[:64, :64], b[:64], False)
        b[64:] = definition.floating(t[64:, :64], b[:64], b[64:], alpha=-1, beta=1)
        substitute(t[64:, 64:], b[64:], False)
        assert_same_bits(x, b)


def test_a_solve_divides_by_a_diagonal_at_either_end_of_the_range(blas):
    limits = np.finfo(blas.dtype)
    sizes = [limits.smallest_subnormal * 4, limits.tiny / 8, limits.tiny, 1, limits.max * 0.9]
    for turn in (1, -1j, 1 + 1j, 0.5 - 1j) if blas.is_complex else (1, -1):
        t = np.diag(np.array(sizes, blas.dtype) * blas.dtype.type(turn))
        for side, operation in itertools.product((LEFT, RIGHT), (PLAIN, ADJOINT)):
            x = OPERATIONS[operation](t).copy()
            blas("trsm", "C", side, LOWER, operation, NON_UNIT, 5, 5, blas.alpha**0, t, x)
            np.testing.assert_allclose(x, np.eye(5), atol=4 * limits.eps)


def test_level_2(blas):
    for order, n, step in [("F", 7, 1), ("C", 38, -2), ("F", 270, 2), ("C", 301, 1)]:
        a, x, y = (
            blas.draw(n, n, order=order),
            blas.draw(2 * n)[::step][:n],
            blas.draw(2 * n)[::-step][:n],
        )
        scalars = {"alpha": blas.alpha, "beta": blas.beta}
        for flag, operation in OPERATIONS.items():
            expected = definition.floating(operation(a), x[:, None], y[:, None], **scalars)
            blas("gemv", order, flag, n, n, blas.alpha, a, x, blas.beta, y)
            assert_same_bits(y, expected[:, 0])
        for uplo in (UPPER, LOWER):
            whole = np.where(stored(uplo, n), a, a.T.conj())
            np.fill_diagonal(whole, whole.diagonal().real)
            expected = blas.alpha * whole @ x + blas.beta * y
            blas(
                "hemv" if blas.is_complex else "symv",
                order,
                uplo,
                n,
                blas.alpha,
                only(stored(uplo, n), a),
                x,
                blas.beta,
                y,
            )
            np.testing.assert_allclose(y, expected, atol=20 * n * np.finfo(blas.dtype).eps)
        for name in ("geru", "gerc") if blas.is_complex else ("ger",):
            expected = definition.floating(
                x[:, None], y[None], a, alpha=blas.alpha, beta=1, conj_b=name == "gerc"
            )
            blas(name, order, n, n, blas.alpha, x, y, a)
            assert_same_bits(a, expected)


def test_a_strided_batch(blas):
    a, b, c = blas.draw(4, 3, 5), blas.draw(5, 2), blas.draw(4, 3, 2)
    expected = definition.floating(a, b, c, alpha=blas.alpha, beta=blas.beta)
    by_rows, by_cols = c.copy(), c.copy()
    blas(
        "gemm_batch_strided",
        "C",
        PLAIN,
        PLAIN,
        3,
        2,
        5,
        blas.alpha,
        a,
        15,
        b,
        0,
        blas.beta,
        by_rows,
        6,
        4,
    )
    blas(
        "gemm_batch_strided",
        "F",
        PLAIN,
        PLAIN,
        2,
        3,
        5,
        blas.alpha,
        b.T,
        0,
        a.mT,
        15,
        blas.beta,
        by_cols.mT,
        6,
        4,
    )
    assert_same_bits(by_rows, expected)
    assert_same_bits(by_cols, expected)


def test_default_bits_do_not_depend_on_the_threads(blas):
    blas.library.gemmkit_set_strict(0)
    a, b = blas.draw(530, 530) / 530, blas.draw(530, 40)
    np.fill_diagonal(a, 2)
    results = set()
    for threads in (1, 2, 7):
        blas.library.gemmkit_set_num_threads(threads)
        x, c = b.copy(), b.copy()
        blas("trsm", "C", LEFT, LOWER, TRANSPOSE, NON_UNIT, 530, 40, blas.alpha, a, x)
        blas("symm", "C", LEFT, UPPER, 530, 40, blas.alpha, a, x, blas.beta, c)
        blas(
            "hemv" if blas.is_complex else "symv",
            "C",
            LOWER,
            530,
            blas.alpha,
            a,
            x[:, 0],
            blas.beta,
            c[:, 1],
        )
        results.add(c.tobytes())
    assert len(results) == 1
