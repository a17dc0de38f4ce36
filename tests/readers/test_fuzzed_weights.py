"""A damaged file of weights gives values that work, or a short ValueError that names the file."""

import json
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import gemmkit as gk
from support.gguf_files import ARRAY, Q8_0, STRING, array, gguf_file, number, tensor, text
from support.mutations import SEEDS, mutants

STORED = Path(__file__).parents[1] / "api" / "fixtures" / "weights-2.safetensors"
EDGES = [*range(42), 256, *(2**bits - less for bits in (16, 31, 32, 40, 63) for less in (0, 1))]


def use(value):
    if isinstance(value, list):
        for item in value:
            use(item)
    elif isinstance(value, gk.Packed):
        assert value.unpack().shape == value.shape
    else:
        assert type(value) is np.ndarray


def check_all(path, files):
    outcomes = set()
    for data in files:
        path.write_bytes(data)
        try:
            loaded = gk.load(path)
        except ValueError as error:
            message = str(error)
            assert message.startswith(f"Cannot load {path}: ")
            assert message.isprintable() and len(message) < len(str(path)) + 400
            outcomes.add(False)
        else:
            use(list(loaded.values()))
            outcomes.add(True)
    assert outcomes == {False, True}


def binary_mutants(original, header_bytes, seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        data = bytearray(original)
        for _ in range(rng.choice((1, 1, 2, 4))):
            at = rng.randrange(header_bytes)
            new = rng.choice((rng.randbytes(8), struct.pack("<Q", rng.choice(EDGES))))
            size = rng.choice((1, 1, 4, 8))
            data[at : at + rng.choice((size, size, size, 0))] = new[:size]
        yield data


@pytest.mark.parametrize("seed", SEEDS)
def test_gguf(tmp_path, seed):
    pytest.importorskip("gguf", reason="it is asked about unknown types")
    nested = struct.pack("<IQ", STRING, 1) + text("x")
    keys = [number("general.alignment", 32), array("a", ARRAY, 2, nested * 2), array("b", 0, 0)]
    shapes = [(3,), (2, 256), (2, 1, 32), (0, 32), (32,)]
    tensors = [tensor(f"t{i}", x, Q8_0 if i else 0, 1024 * i) for i, x in enumerate(shapes)]
    data = bytes(random.Random(seed).choices(range(60), k=5120))
    second = gguf_file([number("split.no", 1), number("split.count", 2)], [tensor("z", (0,))])
    (tmp_path / "m-00002-of-00002.gguf").write_bytes(second)
    first = gguf_file([*keys, number("split.no", 0), number("split.count", 2)], tensors, data)
    for original in (gguf_file(keys, tensors, data), first):
        files = binary_mutants(original, len(original) - len(data), seed, 100)
        check_all(tmp_path / "m-00001-of-00002.gguf", files)


def split_safetensors(data):
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), data[end:]


def join_safetensors(header, tensors):
    return len(header).to_bytes(8, "little") + header + tensors


@pytest.mark.parametrize("seed", SEEDS)
def test_safetensors(tmp_path, seed):
    whole = STORED.read_bytes()
    header, tensors = split_safetensors(whole)
    del header["__metadata__"]
    headers = mutants([json.dumps(header, indent=0).encode()], seed, 100)
    files = [join_safetensors(changed, tensors) for changed in headers]
    check_all(tmp_path / "w", [whole, *files, *binary_mutants(whole, 16, seed, 30)])


@pytest.mark.parametrize("seed", SEEDS)
def test_descriptions_with_a_right_checksum(tmp_path, seed):
    header, tensors = split_safetensors(STORED.read_bytes())
    description = json.loads(header["__metadata__"]["gemmkit"])

    def files():
        for changed in mutants([json.dumps(description["entries"], indent=0).encode()], seed, 200):
            try:
                entries = json.loads(changed)
            except (ValueError, RecursionError):
                continue
            fields = {"entries": entries, "crc32": zlib.crc32(json.dumps(entries).encode())}
            header["__metadata__"]["gemmkit"] = json.dumps(description | fields)
            yield join_safetensors(json.dumps(header).encode(), tensors)

    check_all(tmp_path / "w", files())


@pytest.mark.parametrize("seed", SEEDS)
def test_indices_of_shards(tmp_path, seed):
    for name in "ab":
        gk.save(tmp_path / f"{name}.st", {name: np.ones(2)})
    index = {"metadata": {"total_size": 32}, "weight_map": {"a": "a.st", "b": "b.st"}}
    whole = json.dumps(index, indent=0).encode()
    check_all(tmp_path / "index.json", [whole, *mutants([whole], seed, 100)])
