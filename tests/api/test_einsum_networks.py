"""einsum in several steps: its order, its memory, and its strict bits."""

import math
import string
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce

import numpy as np
import pytest
from api_helpers import normal, ones, small_integers
from numpy.testing import assert_array_equal

import gemmkit as gk
from gemmkit import _native, shapes
from gemmkit._dropin import hooks
from support.systems import SMALL_STACK


def hooked(*arguments, **keywords):
    with gk.install():
        return np.einsum(*arguments, **keywords)


optimized = partial(hooked, optimize=True)


def operands_of(subscripts, lengths, make, **options):
    terms = subscripts.partition("-")[0].split(",")
    return [make(*map(lengths.get, x), seed=i, **options) for i, x in enumerate(terms)]


def with_peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def multiplications_of(call, log):
    with shapes.capture(log):
        call()
    counts = [x.m * x.n * x.k * x.batch_count * x.count for x in shapes.read_shapes(log)]
    log.unlink()
    return sum(counts)


# In any order, each has an intermediate many times the size of its operands and its result.
LARGE_INTERMEDIATES = [
    ("bi,bj,ijk->bk", {"b": 20_001, "i": 13, "j": 15, "k": 14}),
    ("bi,bj,bk,ijk->b", {"b": 9001, "i": 20, "j": 19, "k": 21}),
    ("ar,br,cr,abc->", {"a": 30, "b": 31, "c": 29, "r": 3001}),
    ("ab,ac,ad,bc,bd,cd->", {"a": 101, "b": 110, "c": 120, "d": 130}),
    ("ab,ac,ad,bc,bd,cd->d", {"a": 130, "b": 110, "c": 120, "d": 101}),
    ("ix,xa,ja,ib,jb,ic,jc->", {"i": 1100, "j": 1300, "a": 3, "b": 4, "c": 5, "x": 2}),
]

# The result's indices are a stack, rows and columns, in that order.
MISALIGNED = [
    ("iajb,ibja->", {"i": 5, "a": 21, "j": 6, "b": 19}),
    ("ij,ji->", {"i": 30_001, "j": 3}),
    ("abcdef,badcfe->", {"a": 5, "b": 6, "c": 7, "d": 3, "e": 4, "f": 5}),
    ("bij,bji->b", {"b": 3001, "i": 3, "j": 5}),
    ("abij,abji->ab", {"a": 7, "b": 301, "i": 4, "j": 5}),
    ("bqik,bqjk->bij", {"b": 701, "q": 3, "i": 5, "j": 4, "k": 6}),
    ("ikjl,kl->ij", {"i": 23, "j": 29, "k": 31, "l": 13}),
    ("ikjl,lkm->ijm", {"i": 23, "j": 9, "k": 31, "l": 13, "m": 3}),
    ("ijb,jib->b", {"b": 9, "i": 40, "j": 41}),
    ("bij,bji->b", {"b": 3, "i": 40, "j": 41}),
    ("ijk,kj->i", {"i": 40, "j": 1100, "k": 2}),
    ("ijk,kj->i", {"i": 40, "j": 2, "k": 1100}),
    ("aibjc,cbak->ijk", {"a": 70, "b": 3, "c": 2, "i": 41, "j": 3, "k": 50}),
]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("subscripts", "lengths"), LARGE_INTERMEDIATES)
def test_large_intermediates_are_taken_in_slices(subscripts, lengths, strict):
    arrays = operands_of(subscripts, lengths, small_integers, dtype="d")
    expected = np.einsum(subscripts, *arrays, optimize=("greedy", 1e8))
    allowed = 2 * (sum(x.nbytes for x in arrays) + expected.nbytes) + 3 * 8 * 2**18
    with gk.strict(strict), gk.install():
        for ours in (gk.einsum, np.einsum, partial(np.einsum, optimize=True)):
            got, peak = with_peak(partial(ours, subscripts, *arrays))
            assert_array_equal(got, expected)
            assert peak < allowed


@pytest.mark.parametrize("dtype", "?bhIqefF")
def test_a_sum_is_continued_from_slice_to_slice_in_every_type(dtype):
    rng = np.random.default_rng(0)
    x, y, z = (rng.random((3, 700, 700)) < 0.02).astype(dtype)
    path = ["einsum_path", (0, 1), (0, 2), (0, 1)]
    # The first pair is an outer product, whose slices all add to each element of the result.
    arguments = "i,j,kij,k->k", x[0], y[0], np.broadcast_to(z, (3, 700, 700)), ones(3, dtype=dtype)
    expected = np.full(3, x[0].real.astype("d") @ z.real @ y[0].real).astype(dtype)
    for strict in (False, True):
        assert_array_equal(gk.einsum(*arguments, optimize=path, strict=strict), expected)
    wide = (x.real.astype("d") @ y.real * z.real).sum()
    total = gk.einsum("ij,jk,ik->", x, y, z, strict=True)
    assert total == np.array(int(wide)).astype(dtype)


@pytest.mark.parametrize("seed", range(4))
def test_random_networks_in_random_orders(seed):
    rng = np.random.default_rng(seed)
    for _ in range(6):
        lengths = dict(zip("abcde", rng.permutation([2, 7, 33, 41, 67]).tolist(), strict=True))
        terms = ["".join(rng.permutation([*lengths])[: rng.integers(1, 4)]) for _ in range(6)]
        kept = rng.permutation(sorted(set("".join(terms))))[: rng.integers(3)]
        subscripts = ",".join(terms) + "->" + "".join(kept)
        arrays = operands_of(subscripts, lengths, small_integers, dtype="d")
        expected = np.einsum(subscripts, *arrays, optimize=("greedy", 1e8))
        path = ["einsum_path", *(rng.permutation(left)[:2] for left in range(6, 1, -1))]
        for optimize in (False, path):
            got = gk.einsum(subscripts, *arrays, optimize=optimize, strict=bool(seed % 2))
            assert_array_equal(got, expected, err_msg=f"{subscripts} {lengths} {optimize}")


def test_a_long_chain_needs_room_for_two_intermediates():
    letters = string.ascii_letters[:21]
    subscripts = ",".join([f"Z{letters[0]}", *map(str.__add__, letters, letters[1:])])
    x, eye = ones(100_000, 4), np.eye(4, dtype="f")
    path = ["einsum_path", (0, 1), *((0, left - 1) for left in range(20, 1, -1))]
    got, peak = with_peak(lambda: gk.einsum(subscripts, x, *[eye] * 20, optimize=path))
    assert_array_equal(got, x)
    assert peak < 3.1 * x.nbytes


def fewest_multiplications(sides):
    """Of a chain of matrices, by the textbook's dynamic programme."""
    count = len(sides) - 1
    cost = {(i, i + 1): 0 for i in range(count)}
    for span in range(2, count + 1):
        for i in range(count - span + 1):
            j = i + span
            splits = range(i + 1, j)
            cost[i, j] = min(
                cost[i, k] + cost[k, j] + sides[i] * sides[k] * sides[j] for k in splits
            )
    return cost[0, count]


@pytest.mark.parametrize("count", [3, 6, 9, 15, 40])
def test_a_chain_of_matrices_gets_nearly_the_best_order(count, tmp_path):
    rng = np.random.default_rng(count)
    for _ in range(5):
        sides = rng.choice([20, 50, 100, 200, 400], count + 1).tolist()
        sides[-1] = int(rng.choice([1, sides[-1]]))
        arguments = []
        for i in rng.permutation(count).tolist():
            arguments += [np.zeros(sides[i : i + 2], "f"), [i, i + 1]]
        done = multiplications_of(partial(gk.einsum, *arguments), tmp_path / "log")
        assert fewest_multiplications(sides) <= done < 1.5 * fewest_multiplications(sides)


def test_a_strict_order_follows_the_summed_lengths(tmp_path):
    for rank, points in [(4, 3000), (3000, 4)]:
        arrays = ones(500, rank), ones(points, rank), ones(points, 500)
        call = partial(gk.einsum, "ir,jr,jb->ib", *arrays, strict=True)
        assert multiplications_of(call, tmp_path / "log") == 500 * 4 * 3500


@pytest.mark.parametrize("ours", [gk.einsum, hooked, optimized])
@pytest.mark.parametrize(
    ("subscripts", "lengths"),
    [
        ("bi,bj,ijk->bk", {"b": 9000, "i": 3, "j": 17, "k": 70}),
        ("bi,bj,ijk->bk", {"b": 9000, "i": 30, "j": 17, "k": 7}),
        ("bi,ij,jk,kl->bl", {"b": 900, "i": 20, "j": 300, "k": 20, "l": 3}),
        ("bi,bj,ij,ij->b", {"b": 9, "i": 700, "j": 900}),
        ("bi,bj->b", {"b": 90, "i": 70, "j": 50}),
        ("ba,ja,bc,jc,j->b", {"b": 600, "j": 1000, "a": 300, "c": 300}),
    ],
)
def test_a_strict_row_is_the_same_in_any_batch(ours, subscripts, lengths):
    arrays = operands_of(subscripts, lengths, normal)
    has_batch = [term[0] == "b" for term in subscripts.split(",")]

    def rows(part, text):
        parts = (x[part] if cut else x for x, cut in zip(arrays, has_batch, strict=True))
        return ours(text, *parts)

    with gk.strict():
        for text in (subscripts, subscripts.replace("b", "...")):
            whole = rows(slice(None), text)
            for part in (slice(1), slice(2, 7), slice(-1, None), *[3] * ("." in text)):
                assert_array_equal(rows(part, text), whole[part])


def test_strict_slices_have_the_bits_that_the_manual_defines():
    path = ["einsum_path", (0, 1), (0, 1)]
    with gk.strict():
        # Slices of one summed index end where chunks do.
        u, v, w = normal(700, 4), normal(3000, 4, seed=1), normal(3000, 5, seed=2)
        expected = gk.matmul(gk.matmul(u, v.T), w)
        assert_array_equal(gk.einsum("ir,jr,jb->ib", u, v, w, optimize=path), expected)
        # A sum of 700 x 900 terms goes in runs of 256 x 900.
        v, w = v[:900], normal(700, 900, seed=2)
        pair, total = gk.matmul(u, v.T), np.zeros((1, 1), "f")
        for i in range(0, 700, 256):
            gk.gemm(pair[i : i + 256].reshape(1, -1), w[i : i + 256].reshape(-1, 1), total, beta=1)
        assert gk.einsum("ir,jr,ij->", u, v, w, optimize=path) == total[0, 0]


@pytest.mark.parametrize(("subscripts", "lengths"), [*LARGE_INTERMEDIATES[:3], *MISALIGNED[:8]])
def test_slices_have_the_same_bits_on_any_threads(subscripts, lengths):
    call = partial(gk.einsum, subscripts, *operands_of(subscripts, lengths, normal))
    with ThreadPoolExecutor(2) as callers:
        assert len(set(callers.map(lambda n: call(threads=n).tobytes(), [1, 2, 3, 4]))) == 1


@pytest.mark.parametrize("dtype", "?bqefD")
@pytest.mark.parametrize(("subscripts", "lengths"), MISALIGNED)
def test_summed_indices_that_do_not_line_up(subscripts, lengths, dtype):
    a, b = operands_of(subscripts, lengths, small_integers, dtype=dtype)
    if dtype == "?":
        a &= small_integers(*a.shape, seed=9) == 3
    wide = "d" if dtype == "e" else dtype
    expected = np.einsum(subscripts, a.astype(wide), b.astype(wide)).astype(dtype)
    terms, _, kept = subscripts.partition("->")
    for strict in (False, True):
        for x in (a, np.flip(np.flip(a).copy()), np.asfortranarray(a)):
            assert_array_equal(gk.einsum(subscripts, x, b, strict=strict), expected, strict=True)
        left, right = terms.split(",")
        if not set(left) & set(right) & set(kept):
            axes = [[term.index(i) for i in left if i in right] for term in (left, right)]
            assert_array_equal(gk.tensordot(a, b, axes, strict=strict), expected, strict=True)


@pytest.mark.parametrize(("subscripts", "lengths"), MISALIGNED)
def test_rearranged_sums_keep_their_strict_bits(subscripts, lengths):
    a, b = operands_of(subscripts, lengths, normal)
    left, right, kept = subscripts.replace("->", ",").split(",")
    summed = "".join(i for i in left if i not in kept)
    stack = "".join(i for i in kept if i in left and i in right)

    def matrices(term, array):
        lines = "".join(i for i in term if i not in stack + summed)
        sizes = [math.prod(map(lengths.get, group)) for group in (stack, lines, summed)]
        return np.einsum(f"{term}->{stack}{lines}{summed}", array).reshape(sizes)

    expected = gk.matmul(matrices(left, a), matrices(right, b).swapaxes(1, 2), strict=True)
    assert_array_equal(np.ravel(gk.einsum(subscripts, a, b, strict=True)), expected.ravel())


def test_a_stack_of_64_kib_is_enough():
    calls = [partial(gk.einsum, x, *operands_of(x, sides, normal)) for x, sides in MISALIGNED]
    calls += [partial(call, strict=True) for call in calls]
    chain = [x for i in range(50) for x in (np.eye(99, dtype="f"), [i, i + 1])]
    calls.append(partial(gk.einsum, *chain[:-2], ones(99), [49]))
    before = threading.stack_size(SMALL_STACK)
    try:
        with ThreadPoolExecutor(1) as executor:
            for call in calls:
                assert_array_equal(executor.submit(call).result(), call())
    finally:
        threading.stack_size(before)


def test_parts_of_a_batch_report_overflow_and_take_a_workspace():
    x, w = ones(20_000, 8), ones(8, 8, 8)
    workspace = gk.Workspace()
    got, peak = with_peak(lambda: gk.einsum("bi,bj,ijk->bk", x, x, w, workspace=workspace))
    assert (got == 64).all()
    assert workspace.nbytes > 0 and peak < 1.1 * got.nbytes
    x[-1] = 1e30
    with np.errstate(over="raise"):
        assert np.isinf(gk.einsum("bi,bj,ijk->bk", x, x, w)[-1]).all()
        if hooks._dot_warns():
            with pytest.raises(FloatingPointError):
                optimized("bi,bj,ijk->bk", x, x, w)


@pytest.mark.parametrize("ours", [gk.einsum, hooked, optimized])
def test_an_empty_sum_is_zero_beside_an_infinity(ours):
    assert_array_equal(ours("ij,j,i->i", ones(2, 0), ones(0), np.full(2, np.inf)), [0, 0])
    assert_array_equal(ours("ij,ik->i", ones(2, 0), np.full((2, 3), np.inf)), [0, 0])


def test_optimize_reads_its_operands_in_place():
    tensor, matrix = small_integers(30, 30, 30, 30), small_integers(30, 30)
    expected = np.einsum("prqs,rs->pq", tensor, matrix)
    with gk.install():
        for optimize in (True, None, "optimal", ("greedy", 1e6), ["einsum_path", (0, 1)]):
            call = partial(np.einsum, "prqs,rs->pq", tensor, matrix, optimize=optimize, out=None)
            got, peak = with_peak(call)
            assert_array_equal(got, expected)
            assert peak < tensor.nbytes / 8


def test_optimize_lays_a_result_out_as_matrices_unless_it_is_given_an_order():
    a, b = small_integers(3, 4, 5), small_integers(5, 6)
    expected = np.einsum("ijk,kl->ilj", a, b)
    for ours in (optimized, partial(gk.einsum, optimize=True)):
        got = ours("ijk,kl->ilj", a, b)
        assert_array_equal(got, expected)
        assert got.transpose(0, 2, 1).flags.c_contiguous
        assert ours("ijk,kl->ilj", a, b, order="C").flags.c_contiguous


def test_optimize_follows_a_path():
    a, b, c = (normal(30, 30, seed=seed) for seed in range(3))
    with gk.strict():
        got = hooked("ij,jk,kl", a, b, c, optimize=["einsum_path", (2, 1), (0, 1)])
        assert_array_equal(got, gk.matmul(a, gk.matmul(b, c)))
        assert_array_equal(optimized("ij,jk,kl", a, b, c), reduce(gk.matmul, (a, b, c)))


def test_optimize_keeps_numpys_errors_classes_and_warnings():
    class Subclass(np.ndarray):
        pass

    def attempt(function, arrays, keywords):
        try:
            return repr(function("ij,jk,kl", *arrays, **keywords))
        except Exception as error:
            return type(error)

    a = small_integers(3, 3)
    calls = [
        *(((a, a, a), {"optimize": x}) for x in ("best", 3, [1, 2], ["einsum_path", (0, 3)])),
        ((a, a, a), {"optimize": ["einsum_path", (0, 1)]}),
        ((a, a, a), {"optimize": True, "colour": 1}),
        ((a, a, a), {"optimize": True, "out": ones(4, 4)}),
        ((a, a, ones(4, 4)), {"optimize": True}),
        ((a, a, a.view(Subclass)), {"optimize": True}),
        ((a, a, a.astype("O")), {"optimize": True}),
        ([np.full((3, 3), 1e200)] * 3, {"optimize": True}),
    ]
    for arrays, keywords in calls:
        with np.errstate(over="raise"):
            assert attempt(hooked, arrays, keywords) == attempt(np.einsum, arrays, keywords)
    before = _native.tally("einsum(optimize)", False)[0]
    np.einsum("ij,jk", a, a, optimize=True)
    assert _native.tally("einsum(optimize)", False)[0] == before
