"""einsum against NumPy's, by a direct call and under install()."""

import itertools
import tracemalloc

import numpy as np
import pytest
from api_helpers import assert_same, normal, ones, outcome, refuses, repeated, small_integers
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import gemmkit as gk
from gemmkit import _native


def hooked(*arguments, **keywords):
    with gk.install():
        return np.einsum(*arguments, **keywords)


def scrambled(rng, array):
    """The same values in another order of axes, with gaps and reversals."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 1, -1, 2], array.ndim)
    memory = np.empty([array.shape[i] * abs(steps[i]) for i in order], array.dtype)
    view = memory.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = array
    return view


def random_sum(rng, sizes=(0, 1, 1, 2, 2, 3, 3, 4, 5, 9, 17), types="?bilfffddFD"):
    lengths = {letter: rng.choice(sizes) for letter in "abcdeZ"}
    stack = rng.choice([1, 2, 3], rng.integers(3)) if rng.random() < 0.3 else None
    terms, operands, common = [], [], rng.choice(list(types))
    for seed in range(rng.choice([2, 2, 2, 3, 4])):
        letters = rng.choice(list(lengths), rng.integers(5), replace=rng.random() < 0.2).tolist()
        ones_here = {letter for letter in letters if rng.random() < 0.05}
        shape = [1 if letter in ones_here else lengths[letter] for letter in letters]
        if stack is not None and rng.random() < 0.7:
            place = rng.integers(len(letters) + 1)
            letters.insert(place, "...")
            shape[place:place] = stack[rng.integers(len(stack) + 1) :]
        dtype = common if rng.random() < 0.8 else rng.choice(list(types))
        terms.append("".join(letters))
        operands.append(scrambled(rng, small_integers(*shape, dtype=dtype, seed=seed)))
    subscripts = ",".join(terms)
    if rng.random() < 0.8:
        used = rng.permutation([*sorted(set(subscripts) - set(",.")), "..."]).tolist()
        subscripts += "->" + "".join(x for x in used if x == "..." or rng.random() < 0.5)
    return subscripts, *operands


@pytest.mark.parametrize("seed", range(8))
def test_random_sums_have_numpys_values_type_and_layout(seed):
    rng = np.random.default_rng(seed)
    before = _native.tally("einsum", False)[0]
    cases = []
    for _ in range(250):
        arguments = random_sum(rng)
        keywords = {"order": rng.choice(list("KKKKCFA"))}
        if rng.random() < 0.15:
            keywords |= {"dtype": rng.choice(list("ldD")), "casting": "same_kind"}
        cases.append((arguments, keywords, outcome(np.einsum, *arguments, **keywords)))
    with gk.strict(seed % 2), gk.install():
        for (arguments, keywords, expected), ours in itertools.product(
            cases, (gk.einsum, np.einsum)
        ):
            assert_same(outcome(ours, *arguments, **keywords), expected)
    assert _native.tally("einsum", False)[0] > before + 100


@pytest.mark.parametrize("dtype", "iefdD")
@pytest.mark.parametrize(
    "subscripts",
    ["aibj,jcik->cakb", "ikjl,kl->ij", "ijk,kji->", "bij,bkj->bki", "abc,cd->bda", "ia,jb->jaib"],
)
def test_large_tensors_whose_axes_do_not_merge(subscripts, dtype):
    rng = np.random.default_rng(0)
    lengths = dict(zip("abcdijkl", (13, 21, 5, 70, 19, 23, 11, 7), strict=True))
    terms = subscripts.partition("-")[0].split(",")
    operands = [small_integers(*map(lengths.get, term), dtype=dtype) for term in terms]
    wide = [x.astype("d" if dtype == "e" else dtype) for x in operands]
    expected = np.einsum(subscripts, *wide).astype(dtype)
    for threads, strict in [(1, False), (3, False), (3, True)]:
        for arrays in (operands, [scrambled(rng, x) for x in operands]):
            got = gk.einsum(subscripts, *arrays, threads=threads, strict=strict)
            assert_array_equal(got, expected, strict=True)


def test_a_large_operand_is_not_copied():
    tensor, small = ones(40, 50, 60, 70), ones(50, 70, 3)
    workspace = gk.Workspace()
    tracemalloc.start()
    try:
        gk.einsum("aibj,ijk->abk", tensor, small, threads=1, workspace=workspace)
        gk.tensordot(tensor, small, ([1, 3], [0, 1]), threads=1, workspace=workspace)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak + workspace.nbytes < tensor.nbytes / 8


@pytest.mark.parametrize("ours", [gk.einsum, hooked])
def test_the_list_form_other_operands_and_bad_calls(ours):
    a, b = small_integers(3, 4), small_integers(4, 5)
    calls = [
        (a, [0, 1], b, [1, 2]),
        (a, [..., 30], b, [30, 2], [2, ...]),
        (a, [0, 1], b, [1, 52]),
        (b"ij, jk -> ki", a.tolist(), b),
        ("ij,,jk", a, 2, b),
        ("ij,jk", a.astype("O"), b),
        ("ij,jk", a.astype(">f4"), b),
        *(
            (text, a, b)
            for text in ("ij,ik", "ij,j", "ij,jk->ii", "ij,jk->z", "i.,jk", "i1,1k", "ij")
        ),
        (),
    ]
    for arguments in calls:
        assert_same(outcome(ours, *arguments), outcome(np.einsum, *arguments))
    assert np.shares_memory(ours("ij->ji", a), a)


@pytest.mark.parametrize("ours", [gk.einsum, hooked])
def test_out(ours):
    a = small_integers(9, 9)
    expected = np.einsum("ij,jk", a, a)
    for out in (ones(9, 9), ones(9, 18)[:, ::2].T, ones(9, 9, dtype="d"), ones(9, 9, dtype=">f4")):
        assert ours("ij,jk", a, a, out=out) is out
        assert_array_equal(out, expected)
    for bad in (ones(9, 8), ones(9), ones(9, 9, dtype="i"), repeated(9, 9), [0]):
        assert outcome(ours, "ij,jk", a, a, out=bad) is outcome(np.einsum, "ij,jk", a, a, out=bad)
    assert_array_equal(ours("ij,jk", a, a, out=a), expected)


def test_it_chooses_an_order_or_follows_a_path():
    # From the left this would take 10**12 multiplications, and 400 GB.
    tall = repeated(300_000, 4, dtype="d")
    assert (gk.einsum("ij,kj,k->i", tall, tall, tall[:, 0]) == 1_200_000).all()
    a, b, c = (normal(30, 30, seed=seed) for seed in range(3))
    with gk.strict():
        orders = {(0, 1): gk.matmul(gk.matmul(a, b), c), (1, 2): gk.matmul(a, gk.matmul(b, c))}
        for first, expected in orders.items():
            path = ["einsum_path", first, (0, 1)]
            assert_array_equal(gk.einsum("ij,jk,kl", a, b, c, optimize=path), expected)
        for optimize in (False, True, "optimal", ("greedy", 1e6), ["einsum_path", (0, 1, 2)]):
            assert_array_equal(gk.einsum("ij,jk,kl", a, b, c, optimize=optimize), orders[0, 1])
    with refuses(ValueError, "The path's step (0, 3) does not fit 3 operands."):
        gk.einsum("ij,jk,kl", a, b, c, optimize=["einsum_path", (0, 3)])
    with pytest.raises(TypeError):
        gk.einsum("ij,jk", a, b, optimize=[1, 2, 3])


def test_strict_bits_depend_on_no_layout_and_no_batch():
    rng = np.random.default_rng(0)
    a, b = normal(6, 37, 5, 41), normal(37, 41, 7)
    expected = gk.matmul(a.transpose(0, 2, 1, 3).reshape(6, 5, -1), b.reshape(-1, 7), strict=True)
    for _ in range(10):
        x, y = scrambled(rng, a), scrambled(rng, b)
        assert_array_equal(gk.einsum("aibj,ijk->abk", x, y, strict=True), expected)
        assert_array_equal(gk.einsum("aibj,ijk->abk", x[:1], y, strict=True), expected[:1])
        assert_array_equal(gk.tensordot(x, y, ([1, 3], [0, 1]), strict=True), expected)


def test_it_never_warns_and_refuses_a_view_out_of_bounds():
    large = np.full((9, 9), 1e300)
    with np.errstate(all="raise"):
        assert np.isinf(gk.einsum("ij,jk", large, large)).all()
    with pytest.raises(ValueError, match="operand 1 of shape"):
        gk.einsum("ij,jk", large, as_strided(ones(3), (9, 9), (36, 4)))
    with refuses(ValueError, f"threads must be between 1 and {_native.MAX_THREADS}, not 0."):
        gk.einsum("ij,jk", large, large, threads=0)


def test_only_a_direct_call_regroups_the_axes_of_a_large_result():
    q = small_integers(2, 128, 4, 64)
    expected = np.einsum("bqhd,bkhd->bhqk", q, q)
    assert_same(hooked("bqhd,bkhd->bhqk", q, q), expected)
    assert_same(gk.einsum("bqhd,bkhd->bhqk", q, q), np.ascontiguousarray(expected))
    a, b = (np.asfortranarray(small_integers(*shape)) for shape in ((64, 32, 64), (64, 64)))
    assert_same(gk.einsum("abk,kc", a, b), np.einsum("abk,kc", a, b))
