"""What install() leaves to a NumPy whose BLAS has a matrix unit, with the CPU and BLAS mocked."""

import operator
import textwrap

import numpy as np
import pytest
from api_helpers import python
from numpy.testing import assert_allclose, assert_array_equal

import gemmkit as gk
from gemmkit import _native
from gemmkit._dropin import matrix_unit


@pytest.mark.parametrize(
    ("cpu", "isa", "has_accelerate", "user"),
    [
        ("Apple M1", "neondot", True, "numpy"),
        ("Apple M2 Max", "neoni8mm", True, "numpy"),
        ("Apple M1 (Virtual)", "neondot", True, "numpy"),
        ("Apple M4", "neoni8mm", True, "numpy"),  # Built by a compiler without SME.
        ("Apple M4", "sme", True, "gemmkit"),
        ("Apple M4", "sme", False, "gemmkit"),
        ("Apple M3", "neoni8mm", False, None),
        ("Intel(R) Core(TM) i9-9880H CPU @ 2.30GHz family 6 model 158", "avx2", True, None),
        ("implementer 0x41 part 0xd4f", "neoni8mm", False, None),
    ],
)
def test_who_uses_the_unit(cpu, isa, has_accelerate, user):
    assert matrix_unit.choose_user(cpu, isa, has_accelerate) == user


def set_blas(monkeypatch, **blas):
    monkeypatch.setitem(np.__config__.CONFIG["Build Dependencies"], "blas", blas)


@pytest.mark.parametrize("name", ["accelerate", "scipy-openblas", "mkl-sdl", None])
def test_the_blas_is_known_by_its_name(monkeypatch, name):
    set_blas(monkeypatch, **({"name": name} if name else {}))
    assert matrix_unit.numpy_has_accelerate() == (name == "accelerate")


@pytest.mark.parametrize("routine", ["appleblas_dgeadd", "openblas_get_config"])
def test_an_exchangeable_blas_is_known_by_its_routines(monkeypatch, routine):
    set_blas(monkeypatch, name="blas")
    monkeypatch.setattr(matrix_unit.ctypes, "CDLL", lambda path: type("Library", (), {routine: 1}))
    assert matrix_unit.numpy_has_accelerate() == (routine == "appleblas_dgeadd")


@pytest.fixture
def on_an_m1(monkeypatch):
    machine = {**_native.describe_machine(), "isa": "neondot"}
    monkeypatch.setattr(_native, "describe_machine", lambda: machine)
    monkeypatch.setattr(_native, "cpu_name", lambda: "Apple M1")
    set_blas(monkeypatch, name="accelerate")


def installed_call(function, operands):
    """Return the result under install(), and whether gemmkit computed any of it."""

    def count():
        return sum(_native.tally(name, False)[0] for name in _native.ENTRIES)

    with gk.install():
        before = count()
        return function(*operands), count() > before


def operands_of(shapes, types):
    rng = np.random.default_rng(0)
    codes = types * len(shapes) if len(types) == 1 else types
    return [(3 * rng.standard_normal(x)).astype(y) for x, y in zip(shapes, codes, strict=True)]


def einsum(subscripts, optimize=True):
    return lambda *operands: np.einsum(subscripts, *operands, optimize=optimize)


def definite(a):
    return np.eye(len(a)) * 10 * len(a) + a + a.T


PAIR = [(40, 300), (300, 50)]
# The function, the shapes of its operands, and their types.
LEFT = {
    **{f"@ {code}": (operator.matmul, PAIR, code) for code in "fdFD"},
    "@ mixed": (operator.matmul, PAIR, "if"),
    "@ stack": (operator.matmul, [(3, 32, 32), (32, 32)], "f"),
    "@ thin": (operator.matmul, [(8, 512), (512, 8)], "f"),
    "@ transposed": (lambda a, b: b.T @ a.T, PAIR, "f"),
    "@=": (lambda a, b: operator.imatmul(a.copy(), b), [(64, 64)] * 2, "d"),
    "matmul": (np.matmul, PAIR, "d"),
    "dot": (np.dot, PAIR, "f"),
    "dot strided": (lambda a, b: np.dot(a[:, ::2], b[::2]), PAIR, "f"),
    "ndarray.dot": (lambda a, b: a.dot(b), PAIR, "d"),
    "inner": (np.inner, [(40, 300), (50, 300)], "f"),
    "tensordot": (lambda a, b: np.tensordot(a, b, ([0, 2], [2, 0])), [(20, 40, 20)] * 2, "d"),
    "einsum pair": (einsum("ikl,kjl->ij"), [(256, 16, 16), (16, 256, 16)], "f"),
    "einsum chain": (einsum("ij,jk,kl->il"), [(210, 210)] * 3, "d"),
    "solve": (np.linalg.solve, [(128, 128), (128,)], "d"),
    "solve many sides": (np.linalg.solve, [(64, 64), (64, 512)], "d"),
    "inv": (np.linalg.inv, [(128, 128)], "f"),
    "inv of a list": (lambda a: np.linalg.inv(a.tolist()), [(128, 128)], "d"),
    "slogdet": (lambda a: np.linalg.slogdet(a)[1], [(2, 128, 128)], "D"),
    "cholesky": (lambda a: np.linalg.cholesky(definite(a)), [(128, 128)], "d"),
    "qr": (lambda a: np.linalg.qr(a).Q, [(600, 64)], "d"),
}
KEPT = {
    **{f"@ {code}": (operator.matmul, PAIR, code) for code in "eil"},
    "@ small": (operator.matmul, [(31, 32), (32, 32)], "f"),
    "@ stack": (operator.matmul, [(500, 16, 16)] * 2, "f"),
    "@ thin": (operator.matmul, [(7, 512), (512, 512)], "f"),
    "@ shallow": (operator.matmul, [(512, 7), (7, 512)], "f"),
    "@ vector": (operator.matmul, [(512, 512), (512,)], "f"),
    "matmul half": (np.matmul, PAIR, "e"),
    "dot of a stack": (np.dot, [(2, 40, 300), (300, 50)], "f"),
    "inner thin": (np.inner, [(300, 300), (4, 300)], "f"),
    "vdot": (np.vdot, [(200, 200)] * 2, "d"),
    "einsum unoptimised": (einsum("ij,jk", optimize=False), [(256, 256)] * 2, "f"),
    "einsum integer": (einsum("ij,jk"), [(256, 256)] * 2, "i"),
    "einsum brief": (einsum("ij,jk"), [(64, 64)] * 2, "f"),
    "einsum tiny stack": (einsum("sij,sjk->sik"), [(5000, 16, 16)] * 2, "f"),
    "einsum thin chain": (einsum("ij,jk,k->i"), [(300, 300), (300, 300), (300,)], "d"),
    "solve": (np.linalg.solve, [(127, 127), (127,)], "d"),
    "inv stack": (np.linalg.inv, [(100, 32, 32)], "d"),
}


@pytest.mark.parametrize("name", LEFT)
def test_large_floating_point_calls_get_numpys_bits(on_an_m1, name):
    function, shapes, types = LEFT[name]
    operands = operands_of(shapes, types)
    result, ran_on_gemmkit = installed_call(function, operands)
    assert not ran_on_gemmkit
    assert_array_equal(result, function(*operands), strict=True)


@pytest.mark.parametrize("name", LEFT)
def test_strict_mode_keeps_them(on_an_m1, name):
    function, shapes, types = LEFT[name]
    with gk.strict():
        assert installed_call(function, operands_of(shapes, types))[1]


@pytest.mark.parametrize("name", LEFT)
def test_another_blas_keeps_them(on_an_m1, monkeypatch, name):
    set_blas(monkeypatch, name="scipy-openblas")
    function, shapes, types = LEFT[name]
    assert installed_call(function, operands_of(shapes, types))[1]


@pytest.mark.parametrize("name", KEPT)
def test_other_calls_stay_on_gemmkit(on_an_m1, name):
    function, shapes, types = KEPT[name]
    assert installed_call(function, operands_of(shapes, types))[1]


def test_strided_matmul_is_left_only_to_a_numpy_that_copies_it_for_its_blas(on_an_m1):
    a, b = operands_of(PAIR, "d")
    result, ran_on_gemmkit = installed_call(operator.matmul, [a[:, ::2], b[::2]])
    assert ran_on_gemmkit == (np.lib.NumpyVersion(np.__version__) < "2.3.0")
    assert_allclose(result, a[:, ::2] @ b[::2], atol=1e-9)


def test_gemmkits_own_functions_are_not_affected(on_an_m1):
    a, b = operands_of([(256, 256)] * 2, "f")

    def compute():
        return [gk.matmul(a, b), gk.dot(a, b), gk.einsum("ij,jk", a, b), gk.linalg.inv(a)]

    assert_array_equal(installed_call(compute, [])[0], compute())


@pytest.mark.parametrize(
    ("isa", "products", "words"),
    [("neondot", "0 products", "are left to NumPy"), ("sme", "1 product ", "through SME")],
)
def test_the_report_says_who_uses_the_unit(isa, products, words):
    # The launcher installs gemmkit at the import, before the program can mock anything.
    program = f"""
        import numpy as np, gemmkit
        from gemmkit import _native
        from gemmkit._dropin import matrix_unit
        machine = _native.describe_machine() | {{"isa": "{isa}"}}
        _native.describe_machine = lambda: machine
        _native.cpu_name = lambda: "Apple M4"
        matrix_unit.numpy_has_accelerate = lambda: True
        gemmkit.uninstall()
        gemmkit.install()
        np.ones((64, 64)) @ np.ones((64, 64))
        """
    report = python("-m", "gemmkit", "run", "--report", "-c", textwrap.dedent(program)).stderr
    assert report.startswith(f"gemmkit: {products}")
    assert words in report
    assert ("1 call in" in report) == (isa != "sme")
