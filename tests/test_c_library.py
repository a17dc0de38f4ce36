"""The shared library in the wheel: its symbols, and BLAS's rules for gemm."""

import ctypes
import itertools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gemmkit
from support.definition import float_mode

COMPILER = shlex.split(os.environ.get("CC", "cc"))
ROW_MAJOR, COL_MAJOR = 101, 102
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
OPERATIONS = {111: lambda x: x, 112: lambda x: x.T, 113: lambda x: x.T.conj(), 114: np.conj}
ROUTINES = {
    "sdcz": "gemm gemmt gemmtr symm syrk syr2k trmm trsm gemv",
    "sd": "ger symv",
    "cz": "hemm herk her2k geru gerc hemv",
}
BLAS_SYMBOLS = {f"cblas_{x}gemm_batch_strided" for x in TYPES} | {
    symbol
    for letters, names in ROUTINES.items()
    for x in letters
    for name in names.split()
    for symbol in (f"cblas_{x}{name}", f"{x}{name}_")
}
C_SYMBOLS = {
    "gemmkit_gemm",
    "gemmkit_gemm_list",
    "gemmkit_gemm_unchecked",
    "gemmkit_get_num_threads",
    "gemmkit_get_strict",
    "gemmkit_isa",
    "gemmkit_pack",
    "gemmkit_predict",
    "gemmkit_set_num_threads",
    "gemmkit_set_strict",
    "gemmkit_status_message",
    "gemmkit_version",
    "gemmkit_workspace_bytes",
}
needs_elf = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("nm"), reason="needs Linux and nm"
)


@pytest.fixture(scope="module")
def library():
    return ctypes.CDLL(gemmkit.get_library())


def pointer(array):
    return None if array is None else ctypes.c_void_p(array.ctypes.data)


def cblas_gemm(library, letter, flags, sizes, alpha, a, lda, b, ldb, beta, c, ldc):
    scalars = [np.array(value, TYPES[letter]) for value in (alpha, beta)]
    by_value = {"s": ctypes.c_float, "d": ctypes.c_double}.get(letter)
    alpha, beta = (by_value(x.item()) if by_value else pointer(x) for x in scalars)
    function = getattr(library, f"cblas_{letter}gemm")
    function(*flags, *sizes, alpha, pointer(a), lda, pointer(b), ldb, beta, pointer(c), ldc)


def padded(rng, shape, dtype, order):
    """Return small whole numbers in a view with a leading dimension to spare, and that."""
    parent = np.full((shape[0] + 3, shape[1] + 3), np.nan, dtype, order=order)
    view = parent[: shape[0], : shape[1]]
    view[...] = rng.integers(-4, 5, shape)
    if view.dtype.kind == "c":
        view.imag = rng.integers(-4, 5, shape)
    return view, max(view.strides) // view.itemsize


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize("order", [ROW_MAJOR, COL_MAJOR])
@pytest.mark.parametrize("sizes", [(1, 9, 5), (7, 1, 1), (70, 131, 300)])
def test_cblas_gemm(library, letter, order, sizes):
    rng = np.random.default_rng(0)
    m, n, k = sizes
    dtype, layout = TYPES[letter], "C" if order == ROW_MAJOR else "F"
    alpha, beta = (2 - 1j, 3j) if letter in "cz" else (2, -3)
    for flag_a, on_a in OPERATIONS.items():
        for flag_b, on_b in OPERATIONS.items():
            a, lda = padded(rng, on_a(np.empty((m, k))).shape, dtype, layout)
            b, ldb = padded(rng, on_b(np.empty((k, n))).shape, dtype, layout)
            c, ldc = padded(rng, (m, n), dtype, layout)
            expected = alpha * (on_a(a) @ on_b(b)) + beta * c
            flags = order, flag_a, flag_b
            cblas_gemm(library, letter, flags, sizes, alpha, a, lda, b, ldb, beta, c, ldc)
            np.testing.assert_array_equal(c, expected)
            assert np.isnan(c.base).sum() == c.base.size - c.size


def test_a_repeated_tiny_call_follows_its_scalars_its_operands_and_the_settings(library):
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 5, 5)).astype(float)
    for order, alpha, beta, other in itertools.product((101, 102), (2, 0, 3), (0, 1, 0), (b, a, b)):
        c = np.full((5, 5), 1.0 if beta else np.nan)
        cblas_gemm(library, "d", (order, 111, 111), (5, 5, 5), alpha, a, 5, other, 5, beta, c, 5)
        product = a @ other if order == ROW_MAJOR else other @ a
        np.testing.assert_array_equal(c, alpha * product + beta)
    x, c = np.array([1, 2.0**-20], np.float32), np.empty(1, np.float32)
    with float_mode("up"):
        for strict in (0, 0, 1, 1, 0):
            library.gemmkit_set_strict(strict)
            cblas_gemm(library, "s", (101, 111, 111), (1, 1, 2), 1, x, 2, x, 1, 0, c, 1)
            assert (c[0] == 1) == strict


def test_fortran_gemm_takes_lower_case_and_ignores_c_when_beta_is_zero(library):
    a, c = np.arange(6.0).reshape(2, 3), np.full((2, 2), np.nan)
    two, three, one, zero = np.array(2, "i4"), np.array(3, "i4"), np.array(1.0), np.array(0.0)
    library.dgemm_(
        b"t", b"n", *map(pointer, (two, two, three, one, a, three, a, three, zero, c, two))
    )
    np.testing.assert_array_equal(c, a @ a.T)


def test_quick_returns_read_no_operand(library):
    flags = ROW_MAJOR, 111, 111
    for sizes, alpha in [((0, 2, 2), 1), ((2, 0, 2), 1), ((2, 2, 0), 1), ((2, 2, 2), 0)]:
        cblas_gemm(library, "s", flags, sizes, alpha, None, 2, None, 2, 1, None, 2)
    for sizes, alpha in [((2, 2, 0), np.nan), ((2, 2, 2), 0)]:
        c = np.ones((2, 2), np.float32)
        cblas_gemm(library, "s", flags, sizes, alpha, None, 2, None, 2, 3, c, 2)
        assert (c == 3).all()


@pytest.mark.parametrize("order", [ROW_MAJOR, COL_MAJOR])
def test_an_empty_operand_may_have_a_leading_dimension_of_0(library, order):
    beta = ctypes.c_double(3)
    for op_a, op_b in itertools.product((111, 112), repeat=2):
        lda = 0 if (order == ROW_MAJOR) == (op_a == 111) else 2
        ldb = 2 if (order == ROW_MAJOR) == (op_b == 111) else 0
        c = np.ones((2, 2))
        cblas_gemm(library, "d", (order, op_a, op_b), (2, 2, 0), 1, None, lda, None, ldb, 3, c, 2)
        assert (c == 3).all()
        result = beta, pointer(c), 2
        library.cblas_dgemmtr(order, 121, op_a, op_b, 2, 0, beta, None, lda, None, ldb, *result)
        library.cblas_dsyrk(order, 121, op_a, 2, 0, beta, None, lda, *result)
        library.cblas_dsyr2k(order, 121, op_a, 2, 0, beta, None, lda, None, lda, *result)
        assert (c if order == ROW_MAJOR else c.T).tolist() == [[81, 81], [3, 81]]


def test_fortran_gemmtr_writes_one_triangle_and_r_conjugates(library):
    a, c = np.asfortranarray([[1 + 2j, 3j], [2, 1 - 1j]]), np.full((2, 2), 7j, order="F")
    two, one, zero = map(pointer, kept := (np.array(2, "i4"), np.array(1 + 0j), np.array(0j)))
    operands = pointer(a), two, pointer(a), two, zero, pointer(c), two
    library.zgemmtr_(b"L", b"R", b"T", two, two, one, *operands)
    np.testing.assert_array_equal(c, np.where(np.tri(len(a)), kept[1] * a.conj() @ a.T, 7j))


@pytest.mark.skipif(sys.platform != "linux", reason="relies on a mapping that takes no memory")
def test_offsets_beyond_32_bits(library):
    import mmap

    lda, no_reserve = 2**30 + 16, 0x4000
    pages = mmap.mmap(-1, 4 * (2 * lda + 5), flags=mmap.MAP_PRIVATE | no_reserve)
    a = np.ndarray((3, 5), np.float32, pages, strides=(4 * lda, 4))
    a[...] = np.arange(15).reshape(3, 5)
    x, y = np.ones(5, np.float32), np.zeros(3, np.float32)
    cblas_gemm(library, "s", (ROW_MAJOR, 111, 111), (3, 1, 5), 1, a, lda, x, 1, 0, y, 1)
    assert y.tolist() == [10, 35, 60]


def run_with_library(code, **variables):
    prelude = f"import ctypes; library = ctypes.CDLL({gemmkit.get_library()!r})\n"
    command = [sys.executable, "-S", "-c", prelude + code]
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)


def test_a_bad_argument_is_named_when_the_program_has_no_xerbla():
    result = run_with_library(
        "library.cblas_zgemm(101, 111, 111, 2, 3, 4, None, None, 3, None, 3, None, None, 3)"
    )
    assert result.returncode == 0
    assert result.stderr == "gemmkit: argument 9 of cblas_zgemm is invalid.\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({}, 4),
        ({"OPENBLAS_NUM_THREADS": "1"}, 1),
        ({"MKL_NUM_THREADS": "2"}, 2),
        ({"MKL_NUM_THREADS": "2", "GEMMKIT_NUM_THREADS": "3"}, 3),
    ],
)
def test_blas_entries_obey_a_blas_thread_variable(variables, threads):
    unset = dict.fromkeys((name for name in os.environ if name.endswith("_THREADS")), "")
    result = run_with_library(
        "import os\n"
        "a, b, c = ((ctypes.c_float * 300**2)() for _ in range(3))\n"
        "one = ctypes.c_float(1)\n"
        "library.cblas_sgemm(101, 111, 111, 300, 300, 300, one, a, 300, b, 300, one, c, 300)\n"
        "print(len(os.listdir('/proc/self/task')))",
        **unset | {"OMP_NUM_THREADS": "4", "GEMMKIT_PAR_MNK_PER_WORKER": "1"} | variables,
    )
    assert int(result.stdout) == threads


@pytest.fixture(scope="module")
def call_badly(tmp_path_factory):
    """Run a program that gives cblas_dgemm one bad argument, with gemmkit in front of a BLAS."""
    folder = tmp_path_factory.mktemp("bad_argument")

    def run(blas, handler, order, position):
        libraries = list(Path("/usr/lib").glob(f"*/{blas}/libblas.so.3"))
        if not libraries or not shutil.which(COMPILER[0]):
            pytest.skip(f"needs a C compiler and Debian's {blas}/libblas.so.3")
        program = folder / f"{blas}-{handler}"
        if not program.exists():
            source = Path(__file__).parent / "native/consumer/bad_argument.c"
            flags = [f"-D{handler}", "-rdynamic", f"-Wl,-rpath,{libraries[0].parent}"]
            subprocess.run([*COMPILER, *flags, source, libraries[0], "-o", program], check=True)
        variables = {"LD_PRELOAD": gemmkit.get_library(), "OPENBLAS_NUM_THREADS": "1"}
        command = [program, str(order), str(position)]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("order", [ROW_MAJOR, COL_MAJOR])
@pytest.mark.parametrize("position", [1, 2, 3, 4, 5, 6, 9, 11, 14])
def test_a_bad_argument_has_its_own_position_in_front_of_a_real_blas(call_badly, order, position):
    netlib = call_badly("blas", "NO_HANDLER", order, position)
    assert netlib.stderr == f"Parameter {position} to routine cblas_dgemm was incorrect\n"
    assert netlib.returncode == 255  # As without gemmkit.
    openblas = call_badly("openblas-pthread", "NO_HANDLER", order, position)
    assert openblas.stderr == f"gemmkit: argument {position} of cblas_dgemm is invalid.\n"
    assert openblas.stdout == "went on\n"
    own = call_badly("openblas-pthread", "OWN_CBLAS_XERBLA", order, position)
    assert own.stdout == f"cblas_dgemm {position}\nwent on\n"


def test_a_program_goes_on_in_front_of_blis(call_badly):
    result = call_badly("blis-pthread", "NO_HANDLER", ROW_MAJOR, 9)
    assert result.stderr == "gemmkit: argument 9 of cblas_dgemm is invalid.\n"
    assert result.stdout == "went on\n"


@pytest.mark.parametrize("blas", ["blas", "openblas-pthread"])
@pytest.mark.parametrize(("order", "fortran_position"), [(COL_MAJOR, 8), (ROW_MAJOR, 10)])
def test_a_program_goes_on_through_its_own_xerbla(call_badly, blas, order, fortran_position):
    result = call_badly(blas, "OWN_XERBLA", order, 9)
    assert result.stdout == f"DGEMM {fortran_position}\nwent on\n"


@pytest.mark.skipif(sys.platform != "linux", reason="relies on RLIMIT_AS")
def test_blas_entries_give_the_same_bits_when_no_memory_can_be_had():
    result = run_with_library(
        """if True:
        import resource, zlib
        n, real = 600, ctypes.c_double
        a, b, c = ((real * n**2)() for _ in range(3))
        a[:] = b[:] = [1 / (3 + i % 101) for i in range(n * n)]
        a[:: n + 1] = [real(n)] * n
        statm = open("/proc/self/statm")
        for limit in (int(statm.read().split()[0]) * resource.getpagesize(), -1):
            resource.setrlimit(resource.RLIMIT_AS, (limit, -1))
            library.cblas_dgemm(101, 112, 112, n, n, n, real(1), a, n, b, n, real(0), c, n)
            library.cblas_dsymm(101, 141, 121, n, n, real(1), a, n, b, n, real(1), c, n)
            library.cblas_dtrsm(102, 141, 121, 111, 131, n, n, real(1), a, n, c, n)
            print(zlib.crc32(c))
        """
    )
    assert result.returncode == 0, result.stderr
    short, plenty = result.stdout.split()
    assert short == plenty


def test_an_unknown_isa_is_a_status():
    result = run_with_library(
        "status = library.gemmkit_gemm(None, None, None, None)\n"
        "library.gemmkit_status_message.restype = ctypes.c_char_p\n"
        "print(status, library.gemmkit_status_message(status).decode())",
        GEMMKIT_REQUIRE_ISA="vax",
    )
    assert result.stdout.startswith("9 GEMMKIT_REQUIRE_ISA='vax' is not an ISA of this build")


def exported(path):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


@needs_elf
def test_the_library_exports_its_interface_and_nothing_else():
    assert exported(gemmkit.get_library()) == C_SYMBOLS | BLAS_SYMBOLS


@needs_elf
def test_importing_the_package_takes_over_no_blas_symbol():
    assert not exported(gemmkit._native.__file__) & BLAS_SYMBOLS
    code = "import gemmkit; print(open('/proc/self/maps').read())"
    assert "libgemmkit" not in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.skipif(
    os.name != "posix" or not shutil.which(COMPILER[0]), reason="needs a Unix C compiler"
)
def test_a_c_program_builds_against_the_package(tmp_path):
    source = Path(__file__).parent / "native/consumer/c_api_test.c"
    library, program = Path(gemmkit.get_library()), tmp_path / "c_api_test"
    flags = ["-DHOSTED", f"-I{gemmkit.get_include()}", f"-Wl,-rpath,{library.parent}"]
    subprocess.run([*COMPILER, *flags, source, library, "-lm", "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True)
    isa = gemmkit.info()["isa"]
    assert result.stdout == f"gemmkit {gemmkit.__version__} on {isa}: 0 failures\n"
