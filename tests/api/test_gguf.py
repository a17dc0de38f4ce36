"""GGUF files, against the gguf package's own writer and values."""

import contextlib
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_helpers import normal
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import gemmkit as gk
from gemmkit import _ggml_blocks
from support.compare import assert_same_bits
from support.gguf_files import ARRAY, Q8_0, STRING, array, gguf_file, number, tensor, text
from support.memory import peak_beyond_result

gguf = pytest.importorskip("gguf")
Type = gguf.GGMLQuantizationType


def quantized_types():
    for kind, (weights, size) in gguf.GGML_QUANT_SIZES.items():
        with contextlib.suppress(NotImplementedError):
            if weights > 1 and gguf.dequantize(np.zeros(size, np.uint8), kind).size:
                yield kind


def random_blocks(kind, *shape):
    """Any bytes that give finite weights of this shape."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    rng = np.random.default_rng(0)
    pool = rng.integers(0, 256, (2000, size), np.uint8)
    with np.errstate(all="ignore"):
        pool = pool[np.isfinite(gguf.dequantize(pool, kind)).all(axis=1)]
    pool[::50] = 0
    return rng.choice(pool, (*shape[:-1], shape[-1] // weights)).reshape(*shape[:-1], -1)


def write(path, tensors, *, alignment=None, **options):
    """A value is an array, or blocks with their type."""
    writer = gguf.GGUFWriter(path, "test", **options)
    writer.add_token_list(["a", "bc", "ü"])
    writer.add_token_scores([1.0, 2.0, 3.0])
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, value in tensors.items():
        data, kind = value if isinstance(value, tuple) else (value, None)
        writer.add_tensor(name, data.copy(), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("kind", list(quantized_types()), ids=lambda kind: kind.name)
def test_every_quantized_type_has_the_packages_values(tmp_path, kind):
    shapes = {"matrix": (7, 512), "wide": (600, 512), "vector": (768,), "experts": (2, 3, 5, 256)}
    blocks = {name: random_blocks(kind, *shape) for name, shape in shapes.items()}
    expected = {name: gguf.dequantize(data, kind) for name, data in blocks.items()}
    path = write(tmp_path / "w.gguf", {name: (data, kind) for name, data in blocks.items()})
    for activations in (None, "int8"):
        loaded = gk.load(path, activations=activations)
        assert_array_equal(loaded["vector"], expected["vector"], strict=True)
        assert loaded["matrix"].activations == loaded["experts"][1][2].activations == activations
        for name in ("matrix", "wide"):
            assert_same_bits(loaded[name].dequantize(), expected[name].T)
        experts = [[w.dequantize() for w in row] for row in loaded["experts"]]
        assert_array_equal(experts, expected["experts"].mT)


def test_a_type_that_only_the_package_knows_becomes_an_array(tmp_path, monkeypatch):
    monkeypatch.delitem(_ggml_blocks.BLOCK_TYPES, Type.Q5_1)
    blocks = random_blocks(Type.Q5_1, 2, 300, 512)
    loaded = gk.load(write(tmp_path / "w.gguf", {"w": (blocks, Type.Q5_1)}))
    assert_array_equal(loaded["w"], gguf.dequantize(blocks, Type.Q5_1).mT, strict=True)


def test_every_matrix_is_ready_for_a_product_however_it_is_stored(tmp_path):
    w = normal(2, 700, 512).astype("f")
    x = normal(3, 512).astype("f")
    stored = {code: w.astype(code) for code in "efd"}
    stored |= {kind.name: (gguf.quantize(w, kind), kind) for kind in (Type.BF16, Type.Q8_0)}
    for name, value in list(stored.items()):
        stored[f"{name} alone"] = (value[0][1], value[1]) if isinstance(value, tuple) else value[1]
    loaded = gk.load(write(tmp_path / "w.gguf", stored))
    assert loaded["BF16"].dtype == bfloat16
    gk.save(tmp_path / "copy", loaded)
    for model in (loaded, gk.load(tmp_path / "copy")):
        for name, value in model.items():
            matrix = value if name.endswith("alone") else value[1]
            assert_allclose(x @ matrix, x @ w[1].T, atol=1, err_msg=name)


@pytest.mark.parametrize(
    "options", [{"alignment": 8}, {"alignment": 4096}, {"endianess": gguf.GGUFEndian.BIG}]
)
def test_plain_tensors_in_any_alignment_and_byte_order(tmp_path, options):
    stored = {code: np.arange(15).reshape(3, 5).astype(code) for code in "bhiqefd"}
    stored |= {"vector": np.arange(3, dtype="f"), "empty": np.zeros((0, 3), "f")}
    loaded = gk.load(write(tmp_path / "w.gguf", stored, **options))
    assert list(loaded) == list(stored)
    for name, value in stored.items():
        assert_array_equal(loaded[name], value.T, strict=True)
        assert loaded[name].flags.writeable


def test_big_endian_blocks_are_refused_since_writers_differ(tmp_path):
    stored = {"w": (random_blocks(Type.Q8_0, 2, 32), Type.Q8_0)}
    with pytest.raises(ValueError, match="'w' is Q8_0, which is read only from little-endian"):
        gk.load(write(tmp_path / "w.gguf", stored, endianess=gguf.GGUFEndian.BIG))


@pytest.mark.parametrize("kind", [Type.Q2_K, Type.Q5_0, Type.IQ4_XS])
def test_loading_needs_less_than_a_tensor_beyond_its_result(tmp_path, kind):
    blocks = random_blocks(kind, 4096, 2048)
    path = write(tmp_path / "w.gguf", {"w": (blocks, kind)})
    assert peak_beyond_result(lambda: gk.load(path)) < blocks.nbytes


def write_split(folder, stem="m", layers=5, **options):
    stored = {f"layer.{i}": np.full((2, 3), i, "f") for i in range(layers)}
    write(folder / f"{stem}.gguf", stored, split_max_tensors=2, **options)
    return stored, sorted(folder.glob(f"{stem}-*"))


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_shard_gives_the_whole_model(tmp_path, small_first_shard):
    stored, shards = write_split(tmp_path, small_first_shard=small_first_shard)
    assert len(shards) == 3 + small_first_shard
    with ThreadPoolExecutor(2) as pool:
        for loaded in pool.map(gk.load, shards):
            assert list(loaded) == list(stored)
            assert_array_equal([w.T for w in loaded.values()], list(stored.values()))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shard: shard.unlink(), "Its shard 'm-00002-of-00003.gguf' is missing"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:-9]), "In 'm-00002.*past its end"),
        (lambda shard: shard.write_text("<html>"), "In 'm-00002.*not a GGUF file"),
        (lambda shard: shutil.copy(max(shard.parent.iterdir()), shard), "It is not shard 2"),
        (
            lambda shard: shutil.copy(write_split(shard.parent, "n", 6)[1][1], shard),
            "another model",
        ),
        (
            lambda shard: shard.write_bytes(shard.read_bytes().replace(b"layer.2", b"layer.0")),
            "'layer.0' is there twice",
        ),
    ],
)
def test_a_wrong_shard_is_named(tmp_path, damage, message):
    shards = write_split(tmp_path)[1]
    damage(shards[1])
    with pytest.raises(ValueError, match=message):
        gk.load(shards[0])


def test_a_renamed_shard_is_not_taken_for_the_model(tmp_path):
    renamed = write_split(tmp_path)[1][0].rename(tmp_path / "model.gguf")
    with pytest.raises(ValueError, match=r"one of 3 shards.* ends in -00001-of-00003\.gguf"):
        gk.load(renamed)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    whole = write(tmp_path / "w.gguf", {"w": np.ones((2, 8), "f")}).read_bytes()
    for length in range(4, len(whole)):
        (tmp_path / "cut.gguf").write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cut\.gguf: It is a damaged GGUF file"):
            gk.load(tmp_path / "cut.gguf")


WRONG_FILES = {
    "version 1, but": gguf_file(version=1),
    "tensors, and the limit is 1048576": gguf_file(counts=(2**40, 0)),
    "metadata, and the limit is 65536": gguf_file(counts=(0, 2**40)),
    "strings and arrays, and the limit is 8388608": gguf_file([array("a", STRING, 2**40)]),
    "levels of arrays, and the limit is 8": gguf_file(
        [array("a", ARRAY, 1, struct.pack("<IQ", ARRAY, 1) * 2000)]
    ),
    "for a name, and the limit is 65535": gguf_file([struct.pack("<Q", 2**63)]),
    "axes, and the limit is 8": gguf_file([], [tensor("w", (1,) * 9)]),
    "header goes past its end": gguf_file([array("a", 5, 2**64 - 1)]),
    "unknown type 13": gguf_file([array("a", 13, 1)]),
    "its alignment is 0": gguf_file([number("general.alignment", 0)]),
    "split.count is not one integer": gguf_file([array("split.count", STRING, 1, text("2"))]),
    "'w' goes past its end": gguf_file([], [tensor("w", (1,), offset=2**63)], bytes(32)),
    "'w' is not aligned": gguf_file([], [tensor("w", (1,), offset=4)], bytes(32)),
    "'b' overlaps": gguf_file([], [tensor("a", (1,)), tensor("b", (1,))], bytes(32)),
    "not whole blocks of Q8_0": gguf_file([], [tensor("w", (32, 1), Q8_0)], bytes(64)),
    "shape that no array can have": gguf_file([], [tensor("w", (2**62, 0, 32), Q8_0)]),
    "type number 999, which neither": gguf_file([], [tensor("w", (1,), 999)]),
    "type Q8_K, which neither": gguf_file([], [tensor("w", (256,), Type.Q8_K)], bytes(292)),
    "'w' is damaged: .* not finite": gguf_file([], [tensor("w", (1, 32), Q8_0)], b"\xff" * 34),
}


@pytest.mark.parametrize("message", WRONG_FILES)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, message):
    (tmp_path / "w.gguf").write_bytes(WRONG_FILES[message])
    with pytest.raises(ValueError, match=message):
        gk.load(tmp_path / "w.gguf")


def test_a_stack_of_too_many_matrices_is_refused(tmp_path):
    with (tmp_path / "w.gguf").open("wb") as file:
        file.write(gguf_file([], [tensor("w", (2**20 + 1, 1, 32), Q8_0)]))
        file.truncate(35 << 20)
    with pytest.raises(ValueError, match="1048577 matrices, and the limit is 1048576"):
        gk.load(tmp_path / "w.gguf")
