"""from_codes, save and load."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from api_helpers import ones, refuses
from ml_dtypes import bfloat16

import gemmkit as gk
from support.compare import assert_same_bits
from support.memory import peak_beyond_result
from support.systems import needs_posix, not_under

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def safetensors():
    return pytest.importorskip("safetensors.numpy", exc_type=ImportError)  # As under wine.


def contents():
    """What the fixtures hold."""
    values = np.arange(21 * 5).reshape(21, 5)
    factors = np.arange(1, 16, dtype="f").reshape(3, 5) / 8
    from_codes = gk.Quantized.from_codes
    return {
        "symmetric": from_codes(values % 16 - 8, factors, bits=4, group=8),
        "affine": from_codes((values % 16).astype("B"), factors, -factors, bits=4, group=8),
        "activations": from_codes(values - 50, factors, bits=8, group=8, activations="int8"),
        "lhs": gk.pack_lhs(values.astype(bfloat16)),
        "rhs": gk.pack_rhs(values * 1j),
        "layer.0/bias ü": values[::-2, 1].astype("e"),
        "columns": values.astype("i").T,
        "scalar": np.array(True),
        "empty": np.empty((0, 3), "F"),
    }


def assert_same_contents(loaded, expected):
    assert list(loaded) == list(expected)
    for name, x in expected.items():
        y = loaded[name]
        assert type(y) is type(x)
        if isinstance(x, list):
            assert_same_contents(dict(enumerate(y)), dict(enumerate(x)))
            continue
        if isinstance(x, gk.Packed):
            assert repr(y) == repr(x)
            x, y = x.unpack(), y.unpack()
        assert_same_bits(y, x, name)


def test_what_was_stored_comes_back(tmp_path):
    gk.save(tmp_path / "w", contents())
    assert_same_contents(gk.load(str(tmp_path / "w")), contents())
    assert_same_contents(pickle.loads(pickle.dumps(contents())), contents())
    loaded = gk.load(tmp_path / "w", activations="int8")
    assert loaded["symmetric"].activations == loaded["affine"].activations == "int8"
    assert_same_bits(loaded["affine"].dequantize(), contents()["affine"].dequantize())
    assert loaded["columns"].flags.writeable


def test_stored_files_of_each_version_load():
    assert_same_contents(gk.load(FIXTURES / "weights-1.safetensors"), contents())
    stored = pickle.loads((FIXTURES / "quantized-2.pickle").read_bytes())
    assert_same_contents(stored, {name: contents()[name] for name in ("affine", "activations")})


def test_the_safetensors_library_reads_what_was_saved(tmp_path, safetensors):
    gk.save(tmp_path / "w", contents())
    theirs = safetensors.load_file(tmp_path / "w")
    old = safetensors.load_file(FIXTURES / "weights-1.safetensors")
    assert_same_contents(dict(sorted(theirs.items())), dict(sorted(old.items())))
    assert_same_bits(theirs["columns"], contents()["columns"])


def test_any_other_safetensors_file_gives_its_arrays(tmp_path, safetensors):
    dtypes = sorted(map(np.dtype, [*"?bBhHiIqQefd", bfloat16]), key=str)
    arrays = {str(dtype): np.arange(6).reshape(2, 3).astype(dtype) for dtype in dtypes}
    arrays |= {"with no axes": np.array(1.5), "with no elements": ones(0, 3)}
    safetensors.save_file(arrays, tmp_path / "plain")
    loaded = gk.load(tmp_path / "plain")
    assert_same_contents(loaded, arrays)
    assert all(array.flags.writeable and array.flags.aligned for array in loaded.values())


def test_a_damaged_file_is_named(tmp_path):
    whole, path = (FIXTURES / "weights-1.safetensors").read_bytes(), tmp_path / "damaged"
    intact = pickle.dumps(sorted(gk.load(FIXTURES / "weights-1.safetensors").items()))
    rng = np.random.default_rng(0)
    flips = [
        whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in rng.integers(0, len(whole), 300)
    ]
    for damaged in [b"", b"GGUF", whole[:-1], whole[:100], whole + b"x", *flips]:
        path.write_bytes(damaged)
        try:
            loaded = pickle.dumps(sorted(gk.load(path).items()))
        except ValueError as error:
            assert str(error).startswith(f"Cannot load {path}: ")
        else:  # The damage hit a note for other readers.
            assert len(damaged) == len(whole) and loaded == intact


def test_a_later_format_is_refused(tmp_path):
    path = tmp_path / "later"
    metadata = {"gemmkit": json.dumps({"version": 3})}
    path.write_bytes(with_header(json.dumps({"__metadata__": metadata})))
    with refuses(
        ValueError,
        f"Cannot load {path}: It has format 3, but this gemmkit reads only formats 1 to 2.",
    ):
        gk.load(path)


def test_a_refused_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "w"
    path.write_text("old")
    clashing = {"w": gk.quantize(ones(8, 2)), "w.codes": ones(1)}
    for mapping, error in [
        (clashing, ValueError),
        ({"x": [1]}, TypeError),
        ({1: ones(1)}, TypeError),
        ({"\ud800": ones(1)}, ValueError),
        ({"w": [ones(1)], "w.0": ones(1)}, ValueError),
    ]:
        with pytest.raises(error):
            gk.save(path, mapping)
    assert path.read_text() == "old"


def test_lists_come_back_and_have_a_stored_file(tmp_path):
    expected = {"experts": [[contents()["affine"], contents()["symmetric"]], []], **contents()}
    gk.save(tmp_path / "w", expected)
    assert_same_contents(gk.load(tmp_path / "w"), expected)
    assert_same_contents(gk.load(FIXTURES / "weights-2.safetensors"), expected)


def test_large_arrays_of_any_strides_come_back(tmp_path):
    values = np.arange(3 * 70_001 * 2, dtype="i").reshape(3, -1, 2)
    views = values, values.T, values[::-1, ::3], np.broadcast_to(values[0, 0], (99_999, 2))
    expected = {str(place): view for place, view in enumerate(views)}
    gk.save(tmp_path / "w", expected)
    assert_same_contents(gk.load(tmp_path / "w"), expected)


def test_a_file_loads_though_a_thread_changed_the_array_meanwhile(tmp_path):
    values = np.zeros(1 << 20, "f")
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(gk.save, tmp_path / "w", {"w": values})
        while not saving.done():
            values += 1
    saving.result()
    assert gk.load(tmp_path / "w")["w"].max() <= values.max()


@pytest.mark.parametrize(
    "make",
    [np.asarray, np.transpose, gk.pack_rhs, lambda w: gk.quantize(w, bits=4, group=32)],
    ids=["array", "transposed", "packed", "quantized"],
)
def test_saving_and_loading_need_little_beyond_their_result(tmp_path, make):
    value = make(np.ones((2048, 1024), "f"))
    model = dict.fromkeys("abcd", value)
    assert peak_beyond_result(lambda: gk.save(tmp_path / "w", model)) < 1.5 * value.nbytes
    assert peak_beyond_result(lambda: gk.load(tmp_path / "w")) < 1.5 * value.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
@not_under("qemu", "ignores a limit on memory")
def test_a_shortage_of_memory_raises(tmp_path):
    code = """if True:
        import resource, sys, numpy, gemmkit
        array = numpy.ones((4096, 2048), "f")
        packed = gemmkit.pack_rhs(array)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (12 << 20),) * 2)
        gemmkit.save(path := sys.argv[1], {"w": array})
        for call in (lambda: gemmkit.save(path, {"p": packed}), lambda: gemmkit.load(path)):
            try:
                call()
            except MemoryError:
                print("MemoryError")
    """
    said = subprocess.check_output([sys.executable, "-c", code, tmp_path / "w"], text=True)
    assert said.split() == ["MemoryError"] * 2
    assert list(gk.load(tmp_path / "w")) == ["w"]


def write_shards(folder, weight_map, encoding="utf-8"):
    gk.save(folder / "one", {"a": ones(2), "packed": gk.pack_rhs(ones(2, 2))})
    gk.save(folder / "two", {"b": ones(3), "a": ones(4)})
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2), encoding)
    return index


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_index_gives_every_shard_and_chooses_among_copies(tmp_path, encoding):
    loaded = gk.load(write_shards(tmp_path, {"a": "one", "b": "./two"}, encoding))
    assert_same_contents(loaded, {"a": ones(2), "packed": gk.pack_rhs(ones(2, 2)), "b": ones(3)})


@needs_posix
def test_shards_may_be_symbolic_links_as_in_a_hubs_cache(tmp_path):
    (tmp_path / "snapshot").mkdir()
    write_shards(tmp_path, {"a": "one", "b": "two"})
    for blob, name in enumerate(["one", "two", "model.safetensors.index.json"]):
        (tmp_path / "snapshot" / name).symlink_to((tmp_path / name).rename(tmp_path / str(blob)))
    assert len(gk.load(tmp_path / "snapshot" / "model.safetensors.index.json")) == 3


@pytest.mark.parametrize(
    ("weight_map", "message"),
    [
        ({"a": "one", "b": "three"}, "Its shard 'three' is missing"),
        ({"a": "."}, "Its shard '.' is missing"),
        ({"a": "one", "c": "two"}, "'c' is missing from 'two'"),
        ({"packed": "one", "b": "two"}, "'a' is in another shard too"),
        ({"a": "model.safetensors.index.json"}, "In 'model.safetensors.index.json': It is damaged"),
        *[({"a": x}, "outside its folder") for x in ("../one", "/one", "x\\..\\..\\one", "C:one")],
        *[(x, "has no weight_map") for x in (None, ["one"], {"a": 1})],
    ],
)
def test_a_wrong_index_is_refused(tmp_path, weight_map, message):
    with pytest.raises(ValueError, match=message):
        gk.load(write_shards(tmp_path, weight_map))


def with_header(text, data=b""):
    return len(text).to_bytes(8, "little") + text.encode() + data


BYTE = '{"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}'
WRONG_FILES = {
    "at most 100000000 bytes": (2**63).to_bytes(8, "little"),
    "neither safetensors nor GGUF": bytes(100),
    "cut short within its header": with_header("{}")[:-1],
    "nested too deeply|not an object": with_header("[" * 200_000 + "]" * 200_000),
    "'a' is there twice": with_header(f'{{"a": {BYTE}, "a": {BYTE}}}', b"1"),
    "'b' does not begin where": with_header(f'{{"a": {BYTE}, "b": {BYTE}}}', b"1"),
    "It is cut short: it has": with_header(f'{{"a": {BYTE}}}'),
    "do not fit its shape": with_header(f'{{"a": {BYTE.replace("[1]", str([2**60]))}}}', b"1"),
    "'F8_E4M3', which NumPy lacks": with_header(f'{{"a": {BYTE.replace("U8", "F8_E4M3")}}}', b"1"),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("message", WRONG_FILES)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, message):
    (tmp_path / "w").write_bytes(WRONG_FILES[message])
    with pytest.raises(ValueError, match=message):
        gk.load(tmp_path / "w")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"codes": np.full((9, 2), 8)}, r"codes\[0, 0\] is 8, but .* between -8 and 7"),
        ({"codes": np.full((9, 2), 16, "B")}, "between 0 and 15"),
        ({"scales": ones(1, 2)}, r"scales has shape \(1, 2\), but must have shape \(2, 2\)"),
        ({"offsets": np.full((2, 2), 1e300)}, r"offsets\[0, 0\] is 1e\+300, but must be finite"),
        ({"activations": "int4"}, "activations must be None or 'int8', not 'int4'"),
        ({"activations": "int8", "group": 65544}, "group must be at most 65536"),
    ],
)
def test_from_codes_names_what_is_wrong(change, message):
    valid = {"codes": np.zeros((9, 2), "b"), "scales": ones(2, 2), "bits": 4, "group": 8}
    with pytest.raises(ValueError, match=message):
        gk.Quantized.from_codes(**valid | change)
