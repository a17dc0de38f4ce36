"""from_codes, save and load."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from api_helpers import normal, ones, refuses
from ml_dtypes import bfloat16

import gemmkit as gk
from support.compare import assert_same_bits

safetensors = pytest.importorskip("safetensors.numpy", exc_type=ImportError)  # As under wine.
gguf = pytest.importorskip("gguf")
FIXTURES = Path(__file__).with_name("fixtures")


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
        if isinstance(x, gk.Packed):
            assert repr(y) == repr(x)
            x, y = x.unpack(), y.unpack()
        assert_same_bits(y, x, name)


def test_what_was_stored_comes_back(tmp_path):
    gk.save(tmp_path / "w", contents())
    assert_same_contents(gk.load(str(tmp_path / "w")), contents())
    assert_same_contents(pickle.loads(pickle.dumps(contents())), contents())
    assert_same_bits(safetensors.load_file(tmp_path / "w")["columns"], contents()["columns"])
    loaded = gk.load(tmp_path / "w", activations="int8")
    assert loaded["symmetric"].activations == loaded["affine"].activations == "int8"
    assert_same_bits(loaded["affine"].dequantize(), contents()["affine"].dequantize())
    assert loaded["columns"].flags.writeable


def test_stored_files_of_each_version_load():
    assert_same_contents(gk.load(FIXTURES / "weights-1.safetensors"), contents())
    stored = pickle.loads((FIXTURES / "quantized-2.pickle").read_bytes())
    assert_same_contents(stored, {name: contents()[name] for name in ("affine", "activations")})


def test_any_other_safetensors_file_gives_its_arrays(tmp_path):
    safetensors.save_file({"x": ones(2, 3)}, tmp_path / "plain")
    assert_same_contents(gk.load(tmp_path / "plain"), {"x": ones(2, 3)})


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
    safetensors.save_file({}, path, {"gemmkit": json.dumps({"version": 2})})
    with refuses(
        ValueError, f"Cannot load {path}: It has format 2, but this gemmkit reads only format 1."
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
    ]:
        with pytest.raises(error):
            gk.save(path, mapping)
    assert path.read_text() == "old"


def write_gguf(path, kind, data):
    writer = gguf.GGUFWriter(path, "test")
    writer.add_tensor("w", data, raw_dtype=kind)
    writer.add_tensor("norm", np.arange(4, dtype="e"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q8_0", "Q4_K", "Q6_K"])
def test_gguf_weights_are_those_of_its_own_package(tmp_path, name):
    kind = gguf.GGMLQuantizationType[name]
    block, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 256, (7 * 512 // block, size), np.uint8)
    for high_byte in {"Q6_K": [209], "Q4_1": [1, 3], "Q4_K": [1, 3]}.get(name, [1]):
        blocks[:, high_byte] &= 0xBF  # Keeps the float16 finite.
    data = blocks.reshape(7, -1)
    write_gguf(tmp_path / "w.gguf", kind, data)
    for activations in (None, "int8"):
        loaded = gk.load(tmp_path / "w.gguf", activations=activations)
        assert loaded["w"].activations == activations
        assert_same_bits(loaded["w"].dequantize(), gguf.dequantize(data, kind).T)
        assert_same_bits(loaded["norm"], np.arange(4, dtype="e"))


def test_other_gguf_types_and_cut_files_are_refused(tmp_path):
    path, kind = tmp_path / "w.gguf", gguf.GGMLQuantizationType.Q5_0
    write_gguf(path, kind, gguf.quantize(normal(2, 32), kind))
    with pytest.raises(ValueError, match=r"w\.gguf: 'w' has the type Q5_0, but .* Q4_K or Q6_K"):
        gk.load(path)
    for length in (8, 30, 100, 170):
        (cut := tmp_path / f"cut{length}.gguf").write_bytes(path.read_bytes()[:length])
        with pytest.raises(ValueError, match=r"cut\d+\.gguf: It is a damaged GGUF file"):
            gk.load(cut)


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
