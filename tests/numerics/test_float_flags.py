"""np.errstate hears of what the data causes, and of nothing that spare lanes compute."""

import itertools

import numpy as np
import pytest

import gemmkit
from support.cases import KINDS, Case
from support.paths import cases

PLAIN = ["f32", "f64", "f16", "c64", "c128"]
LAYOUTS = [("rows",) * 3, ("rows", "cols", "rows"), ("cols",) * 3, ("spread",) * 3]


def products(kind):
    for packed in ("", "a", "b") if kind in PLAIN else ("",):
        yield from (case for case in cases(kind, packed=packed) if case.a.size)
    for size, layouts in itertools.product(range(1, 10), LAYOUTS):
        yield Case(kind, (size,) * 3, layouts, stacks=((3,), () if KINDS[kind].bits else (3,)))
        yield Case(kind, (size + 3, size, 1), layouts)


def multiply(case):
    case.repack()
    with case.steered(), np.errstate(all="raise"):
        return gemmkit.matmul(*case.operands, threads=2)


@pytest.mark.parametrize("kind", [*PLAIN, "bf16_to_f32", "f32_f16", "f32_f64", "q8", "q4"])
def test_an_infinity_raises_nothing_even_beside_a_quiet_nan(kind):
    """With a NaN in the result, no look at the result could tell a false alarm from a true one."""
    for case in products(kind):
        for infinite in (case.a,) if case.kind.bits else (case.a, case.b):
            case.a[...] = case.b[...] = 1 + 1j if case.kind.is_complex else 1
            infinite[...] = np.inf
            case.a[..., 0, 0] = complex(np.nan, np.nan) if case.kind.is_complex else np.nan
            try:
                c = multiply(case)
            except FloatingPointError:
                pytest.fail(case.description)
            assert np.isnan(c[..., 0, :]).all()
            assert (c[..., 1:, :].real == np.inf).all()


@pytest.mark.parametrize("kind", PLAIN)
def test_an_error_in_the_last_term_alone_is_reported(kind):
    for case in products(kind):
        for x, y, error in (np.inf, 0, "invalid"), (np.finfo(case.a.dtype).max, 4, "overflow"):
            case.a[...] = case.b[...] = 1
            case.a[..., -1, -1], case.b[..., -1, -1] = x, y
            with pytest.raises(FloatingPointError, match=error):
                multiply(case)


def errors_of(a, b, dtype, strict):
    """The errors that one inner product reports, the same alone and repeated over a matrix."""
    reports = []
    for size in 1, 19:
        x, y = np.zeros((size, len(a)), dtype), np.zeros((len(b), size), dtype)
        x[:], y.T[:] = a, b
        errors = set()
        with np.errstate(all="call", call=lambda error, _, errors=errors: errors.add(error)):
            gemmkit.matmul(x, y, strict=strict)
        reports.append(errors)
    assert reports[0] == reports[1]
    return reports[0]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex64, np.complex128])
def test_every_backend_reports_the_same_errors(dtype, strict):
    info = np.finfo(dtype)
    huge, tiny, least = info.max, info.smallest_normal, info.smallest_subnormal
    for a, b, expected in [
        ([1, huge], [1, huge], {"overflow"}),
        ([huge, huge], [1, 1], {"overflow"}),  # In the sum, and in neither product.
        ([huge, 1], [1, 1], set()),
        ([least, least], [1, 0.25], {"underflow"}),
        ([tiny, tiny], [0.25, 0.25], set()),  # A subnormal result that is exact.
        ([0, 0], [1, 1], set()),
        ([np.inf, np.inf], [1, -1], {"invalid value"}),
    ]:
        assert errors_of(a, b, dtype, strict) == expected, (a, b)


@pytest.mark.parametrize("kind", ["bool", "int8", "int32", "int64"])
def test_integers_raise_nothing_when_they_wrap(kind):
    for case in cases(kind):
        assert np.array_equal(multiply(case), case.defined())
