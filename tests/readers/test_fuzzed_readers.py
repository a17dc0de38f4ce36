"""A damaged file gives a value that works, or a short ValueError that names the file."""

import json
import os
import pickle
import random
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import gemmkit as gk
from gemmkit import _native, shapes
from gemmkit._profile import read_profile
from gemmkit._tuning.kernels.space import extended, read_space
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.recording import Recording
from gemmkit._tuning.report.document import render
from gemmkit._tuning.tables.table import format_table, read_table
from support.mutations import SEEDS, mutants

TESTS = Path(__file__).parents[1]


def stored(*patterns):
    found = [path.read_bytes() for pattern in patterns for path in sorted(TESTS.glob(pattern))]
    assert len(found) >= len(patterns)
    return found


def use_profile(path):
    values = read_profile(str(path)).by_name()
    settings = {"threads": min(values.pop("num_threads", 2), 8), "strict": values.pop("strict", 0)}
    with gk.tuning.override(**values):
        assert (gk.gemm(np.ones((33, 70)), np.ones((70, 41)), **settings) == 70).all()


def use_shapes(path):
    found = shapes.read_shapes(path)
    copy = path.with_name("copy.log")
    copy.write_text("gemmkit-log 1\n" + "".join(f"{x.record()} seconds=0\n" for x in found))
    assert shapes.read_shapes(copy) == found
    assert 0 < shapes.predict(found[0], top=1, hardware="graviton3")[0].seconds < np.inf


def use_hardware(path):
    hardware = shapes.find_hardware(path)
    assert (
        0 < shapes.predict(shapes.Shape(70, 90, 50), top=1, hardware=hardware)[0].seconds < np.inf
    )


def use_space(path):
    sections = read_space(path)
    copy = path.with_name("copy.space")
    copy.write_text(extended(None, sections))
    assert read_space(copy) == sections


def use_timings(path):
    assert all(render(Recording.read(path)).values())


def short_timings():
    both = stored("tune/fixtures/timings-v1.json", "tune/fixtures/timings-v2.json")
    return [
        json.dumps(x | {"rows": x["rows"][:2]}, indent=0).encode() for x in map(json.loads, both)
    ]


def use_table(path):
    entries = read_table(path)
    copy = path.with_name("copy.table")
    copy.write_text(format_table(entries, path.parent))
    assert [(x.shape, x.choices) for x in read_table(copy)] == [
        (x.shape, x.choices) for x in entries
    ]
    shapes.load_table(path)
    try:
        for entry in entries:
            shape = entry.shape
            if shape.flops + shape.lda + shape.ldb + shape.ldc < 10**6 and shape.threads < 9:
                operands = Operands(shape)
                assert operands.is_right(operands.call()), entry
    finally:
        shapes.load_table(None)


def local_table():
    return f"""gemmkit-table 1
cpu {_native.cpu_name()}
isa {gk.info()["isa"]}
m=19 n=70 k=90 layout=tnt threads=2 route=blocked form=chain kc=32 mc=12 nc=64 workers=2 top=8
m=1 n=50 k=300 lda=310 dtype_b=float16 beta=1 route=gemv form=chain kc=64 depth_step=16 top=all
m=5 n=9 k=40 batch_count=3 dtype_a=uint8 dtype_b=int8 dtype_c=int8 scale=col transposed=1
m=4 n=40 k=64 layout=tpt bits=4 group=32 bias=col activation=gelu rhs_lookahead=512 after_ns=7
cpu Another
isa neon
m=8 n=8 k=8 symmetric=1 layout=tnt library=a%20b.so kernel=k1
end
""".encode()


CSV = b"""m,n,k,batch_count,layout,dtype,lda,beta,bias,activation,count
64,3072,768,1,tnt,f32,800,1,col,gelu,12
3,3,3,1000,nnn,bf16,,0,,,1
"""
JSON = b"""[{"m": 1, "n": 768, "k": 3072, "layout": "tpt", "bits": 4, "group": 64, "threads": 2},
 {"m": 9, "n": 8, "k": 7, "dtype_a": "u8", "dtype_b": "i8", "dtype_c": "i8", "scale": "col"}]
"""
READERS = {
    "profile": (use_profile, lambda: stored("tune/fixtures/profile-v*.env")),
    "shapes": (use_shapes, lambda: [CSV, JSON, *stored("shapes/fixtures/log-*")]),
    "table": (use_table, lambda: [local_table()] * 3 + stored("shapes/fixtures/table-*")),
    "space": (use_space, lambda: stored("shapes/fixtures/space-*")),
    "timings": (use_timings, short_timings),
    "hardware": (use_hardware, lambda: [shapes.find_hardware("graviton3").to_json().encode()]),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("reader", READERS)
def test_damaged_files(reader, seed, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gemmkit._tuning.report.charts", None)  # Slow to draw.
    (use, originals), path, outcomes = READERS[reader], tmp_path / "damaged", set()
    for data in mutants(originals(), seed, 100):
        path.write_bytes(data)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            try:
                use(path)
                messages = []
            except ValueError as error:
                messages = [str(error)]
        outcomes.add(bool(messages))
        for message in messages + [str(warning.message) for warning in caught]:
            assert str(path) in message
            assert len(message) < len(str(path)) + 500
            assert message.isprintable()
    assert outcomes == {False, True}


def test_counts_that_add_up_to_too_much_stop_at_the_limit(tmp_path):
    (tmp_path / "list").write_text("m,n,k,count\n" + f"2,3,4,{2**64}\n" * 2)
    assert [shape.count for shape in shapes.read_shapes(tmp_path / "list")] == [2**64]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/zero and a limit on memory")
def test_files_past_the_size_limit_are_refused_at_once(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(1 << 36)
    code = """if True:
        import resource, sys
        from pathlib import Path
        from gemmkit import shapes, tuning
        from gemmkit._tuning.kernels.space import read_space
        from gemmkit._tuning.recording import Recording
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
        readers = tuning.load, shapes.read_shapes, shapes.load_table, shapes.find_hardware
        for read in (*readers, read_space, lambda x: Recording.read(Path(x))):
            for path in sys.argv[1:]:
                try:
                    read(path)
                except Exception as error:
                    print(error)
    """
    command = [sys.executable, "-c", code, tmp_path / "sparse", "/dev/zero"]
    lines = subprocess.check_output(command, text=True, timeout=300).splitlines()
    assert len(lines) == 12
    assert all("larger than" in line for line in lines), lines


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_a_program_runs_in_any_environment(seed, tmp_path):
    """tests/native/unit/environment_fuzz_test.cpp tries far more values, but only on the parser."""
    names = [*gk.tuning.knob_env_names(), "GEMMKIT_STRICT", "GEMMKIT_ONLINE_TUNING"]
    names += ["GEMMKIT_PROFILE", "GEMMKIT_TUNING_TABLE", "OMP_NUM_THREADS"]
    values = (x.replace(b"\0", b"") for x in mutants([b"1", b"0", b"64"], seed, len(names)))
    environment = {**os.environb, **dict(zip(map(os.fsencode, names), values, strict=True))}
    code = "import numpy, gemmkit; a = numpy.ones((99, 99)); print(gemmkit.gemm(a, a + 1).mean())"
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stdout.strip()) == (0, b"198.0"), done.stderr
    assert done.stderr.count(b"gemmkit: ") == len(done.stderr.splitlines()) > 0


class Damaged:
    def __init__(self, restore, state):
        self.reduced = restore, (state,)

    def __reduce__(self):
        return self.reduced


SIZES = [
    0,
    1,
    -1,
    3,
    4,
    8,
    9,
    -9,
    -3,
    27,
    2**31,
    2**58,
    2**62,
    2**63,
    2**64,
    10**5000,
    9.0,
    True,
    None,
]
ODD_VALUES = [
    *(*SIZES, b"", b"1", "", "lhs", "left", "x" * 108, [], {}, (), (9,), (9, 3, 1), np.ones(108)),
    *("O", "V4", "U1", "f4,f4", ">f4", "2f2", "i4", "float16", "uint8", "S0", "M8[s]", np.float32),
]


def damage(state, rng):
    key = rng.choice(list(state))
    value, choice = state.pop(key), rng.randrange(8)
    if choice > 2 and isinstance(value, bytes):
        state[key] = rng.randbytes(rng.choice((0, len(value) + 1, *[len(value)] * 3)))
    elif choice > 2 and key == "shape":
        state[key] = rng.choice(SIZES), rng.choice(SIZES)
    elif choice > 0:
        state[key] = rng.choice(ODD_VALUES)


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_pickles(seed):
    rng, outcomes = random.Random(seed), set()
    originals = [*pickle.loads(*stored("api/format_1.pickle")), gk.quantize(np.ones((0, 3)))]
    originals.append(gk.pack_rhs(np.ones((0, 3))))
    for _ in range(500):
        restore, (state,) = rng.choice(originals).__reduce__()
        for _ in range(rng.choice((1, 1, 2))):
            damage(state, rng)
        try:
            packed = pickle.loads(pickle.dumps(Damaged(restore, state if rng.randrange(99) else 1)))
        except ValueError as error:
            assert str(error).startswith(("This stored operand", "This packed", "Cannot pack"))
            assert len(str(error)) < 300
            outcomes.add(False)
            continue
        outcomes.add(True)
        stored_again = packed.__reduce__()[1][0]
        if state["version"] == 1:  # It lacks some fields, and is stored again as format 2.
            continue
        assert stored_again.keys() >= state.keys()
        for key in state.keys() - {"codes"}:  # Half of the last row's bits may be spare.
            assert stored_again[key] == state[key], key
        if max(packed.shape) < 100:
            other = np.ones(packed.shape[::-1], packed.dtype)
            with np.errstate(all="ignore"):
                c = packed @ other if packed.side == "lhs" else other @ packed
            assert c.shape == (packed.shape[packed.side == "rhs"],) * 2
    assert outcomes == {False, True}
