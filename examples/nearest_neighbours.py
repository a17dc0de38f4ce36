"""Find the nearest embeddings by cosine similarity, stored as float32, float16 and int8.

The embeddings are random, and each query is a noisy copy of one, so the right answer is known.
NumPy has no fast product for the narrow types, so it widens them block by block, as people do.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmkit
from stopwatch import check, compare

Array = NDArray[Any]


def normalised(vectors: Array) -> Array:
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def search_on_numpy(queries: Array, database: Array, block: int = 4096) -> Array:
    wide = queries.astype(np.float32)
    scores = np.empty((len(queries), len(database)), np.float32)
    for start in range(0, len(database), block):
        rows = database[start : start + block].astype(np.float32, copy=False)
        np.matmul(wide, rows.T, out=scores[:, start : start + block])
    return np.asarray(scores.argmax(axis=1))


def search_on_gemmkit(queries: Array, database: Array) -> Array:
    product = gemmkit.gemm_i8 if database.dtype == np.int8 else gemmkit.gemm
    return np.asarray(product(queries, database.T).argmax(axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="embeddings in the database")
    parser.add_argument("--queries", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    database = normalised(rng.standard_normal((options.count, 384), np.float32))
    sources = rng.integers(options.count, size=options.queries)
    noise = normalised(rng.standard_normal((options.queries, 384), np.float32))
    queries = normalised(database[sources] + noise)

    scale = 127 / max(abs(database).max(), abs(queries).max())
    formats = {
        "float32": (queries, database),
        "float16": (queries, database.astype(np.float16)),
        "int8": tuple(np.rint(x * scale).astype(np.int8) for x in (queries, database)),
    }
    for name, operands in formats.items():
        expected, found = compare(
            f"{name}, {operands[1].nbytes / 1e6:.0f} MB",
            partial(search_on_numpy, *operands),
            partial(search_on_gemmkit, *operands),
            options.rounds,
        )
        right = np.array_equal(found, sources) and np.array_equal(found, expected)
        check(right, "every query finds its source, as on NumPy")


if __name__ == "__main__":
    main()
