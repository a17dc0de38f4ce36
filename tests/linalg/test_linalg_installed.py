"""install() puts np.linalg on gemmkit.linalg, and uninstall() takes it back."""

import numpy as np
import pytest

import gemmkit as gk
from gemmkit import _native, linalg
from gemmkit._dropin import hooks, linalg_hooks
from support.hard_matrices import adjoint, noise

NAMES = linalg.__all__
SPECTRAL = ("eigh", "eigvalsh", "svd", "svdvals")
CALLS = [
    *((name, {}) for name in NAMES),
    ("cholesky", {"upper": True}),
    *(("qr", {"mode": mode}) for mode in ("complete", "r", "raw")),
    ("eigh", {"UPLO": "U"}),
    ("eigvalsh", {"UPLO": "U"}),
    ("svd", {"full_matrices": False}),
]


class Subclass(np.ndarray):
    """It takes NumPy's Python code and the replaced loops, where a plain array skips both."""


def definite(*shape, dtype="d"):
    a = noise(np.random.default_rng(0), shape, dtype)
    return a @ adjoint(a) + np.eye(shape[-1], dtype=dtype)


def call(module, name, a, **keywords):
    return getattr(module, name)(*([a, a] if name == "solve" else [a]), **keywords)


def matrices_taken(name, a, **keywords):
    before = _native.tally(f"linalg.{name}", False)[0]
    call(np.linalg, name, a, **keywords)
    return _native.tally(f"linalg.{name}", False)[0] - before


@pytest.mark.parametrize("dtype", "fdD")
@pytest.mark.parametrize(("name", "keywords"), CALLS)
def test_strict_mode_gives_the_bits_of_gemmkit_linalg(name, keywords, dtype):
    inputs = [definite(3, 3, dtype=dtype), definite(3, 5, 4, 4, dtype=dtype).swapaxes(0, 1)[::2]]
    inputs.append(definite(2, 40, 40, dtype=dtype) / 40)
    if name in ("qr", "svd", "svdvals"):
        inputs += [inputs[2][..., :3], inputs[2][:, :3], inputs[2][..., :33]]
    with gk.install(), gk.strict():
        for a in inputs:
            expected = call(linalg, name, a, **keywords)
            for given in (a, a.view(Subclass)):
                np.testing.assert_equal(call(np.linalg, name, given, **keywords), expected)
                assert matrices_taken(name, given, **keywords) == a[..., 0, 0].size


@pytest.mark.parametrize("name", NAMES)
def test_stacks_are_reached_until_uninstall(name):
    a = definite(50, 3, 3)
    before = call(np.linalg, name, a)
    with gk.install():
        assert f"linalg.{name}" in gk.info()["installed"]
        assert matrices_taken(name, a) == matrices_taken(name, a.tolist()) == 50
    assert matrices_taken(name, a) == matrices_taken(name, a.tolist()) == 0
    np.testing.assert_equal(call(np.linalg, name, a), before)


@pytest.mark.parametrize("name", SPECTRAL)
def test_one_matrix_and_large_ones_keep_numpys_signs(name):
    inputs = [definite(5, 5), definite(1, 5, 5), definite(9, 65, 65)]
    expected = [call(np.linalg, name, a) for a in inputs]
    with gk.install():
        np.testing.assert_equal([call(np.linalg, name, a) for a in inputs], expected)
        with gk.strict():
            np.testing.assert_equal(call(np.linalg, name, inputs[2]), expected[2])


def test_seeded_samples_stay():
    def sample():
        return np.random.default_rng(0).multivariate_normal(np.zeros(4), definite(4, 4), 10)

    expected = sample()
    with gk.install():
        np.testing.assert_allclose(sample(), expected, rtol=1e-12)


@pytest.mark.parametrize("kind", [np.ndarray, Subclass])
@pytest.mark.parametrize("n", [3, 40])
def test_errors_and_warnings_are_numpys(n, kind):
    a = definite(2, 9, n, n).swapaxes(0, 1).view(kind)
    a[0, 0] = 0  # NumPy's later calls of the loop must not hide this failure.
    with gk.install(), np.errstate(all="raise"):
        for name, message in [("inv", "Singular"), ("solve", "Singular"), ("cholesky", "definite")]:
            with pytest.raises(np.linalg.LinAlgError, match=message):
                call(np.linalg, name, a)
        assert np.linalg.slogdet(a).logabsdet[0, 0] == -np.inf
        assert np.isinf(np.linalg.cond(a, 1)).ravel().tolist() == [True] + [False] * 17
        with pytest.raises(FloatingPointError, match="overflow encountered in det"):
            np.linalg.det(a * 1e200)
        a[0, 0] = np.nan
        for name in SPECTRAL:
            with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
                call(np.linalg, name, a)


def test_a_hook_that_fails_leaves_only_its_function_to_numpy(monkeypatch):
    target_of = linalg_hooks.target_of

    def with_another_signature(entry):
        code, ufuncs = target_of(entry)
        return code, ufuncs | {"cholesky_up": ufuncs["det"]}

    monkeypatch.setattr(hooks, "_proven", set())
    monkeypatch.setattr(linalg_hooks, "target_of", with_another_signature)
    monkeypatch.setattr(linalg, "inv", lambda a: linalg.solve(a, a))
    a = definite(9, 3, 3)
    with gk.install():
        assert [matrices_taken(name, a.tolist()) for name in ("cholesky", "inv", "det")] == [
            0,
            0,
            9,
        ]
