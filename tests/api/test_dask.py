"""gemmkit.dask, in this process and on a cluster of processes."""

import itertools
import logging
import os
import signal
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from api_helpers import normal, ones, refuses, small_integers
from distributed import Client, LocalCluster
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import gemmkit as gk
from gemmkit.dask import matmul
from support.systems import not_under


@pytest.fixture(autouse=True)
def _restore_environment():
    """A cluster sets OMP_NUM_THREADS and the like in its parent too."""
    with mock.patch.dict(os.environ):
        yield


def compute(product):
    return product.compute(scheduler="synchronous")


@pytest.mark.parametrize("dtypes", ["ff", "dF", "ee", "bb", "??", "if", (bfloat16, bfloat16)])
def test_shapes_and_types_are_those_of_matmul(dtypes):
    for shapes in [((9, 50), (50, 7)), ((50,), (50, 7)), ((50,), (50,)), ((3, 0), (0, 2))]:
        a, b = (small_integers(*s, dtype=t) for s, t in zip(shapes, dtypes, strict=True))
        product = matmul(da.from_array(a, 6), da.from_array(b, 20))
        assert (product.shape, product.dtype) == ((a @ b).shape, (a @ b).dtype)
        assert_array_equal(compute(product), a @ b, strict=True)


@pytest.mark.parametrize("dtype", "fdeF")
def test_strict_mode_has_the_bits_of_one_machine_whatever_the_chunks(dtype):
    a, b = normal(20, 1500, dtype=dtype), normal(1500, 30, dtype=dtype)
    for chunk in (100, 512, 700):
        product = matmul(da.from_array(a, (8, chunk)), da.from_array(b, 333), strict=True)
        assert_array_equal(compute(product), gk.matmul(a, b, strict=True))


def test_refusals():
    a = da.ones((4, 4), chunks=2)
    with refuses(ValueError, "a must be a matrix or a vector, not of shape (1, 4, 4)."):
        matmul(a[None], a)
    with refuses(ValueError, "b has unknown chunk sizes. Call its compute_chunk_sizes()."):
        matmul(a, a[0][a[0] > 0])
    with pytest.raises(ValueError, match="a has 4 columns but b has 3 rows"):
        matmul(a, ones(3, 2))


@pytest.mark.parametrize("strict", [False, True])
def test_empty_operands_and_empty_chunks(strict):
    for rows, depth, columns in itertools.product([(0,), (0, 0), (2, 0, 1)], repeat=3):
        a, b = small_integers(sum(rows), sum(depth)), small_integers(sum(depth), sum(columns))
        left, right = da.from_array(a, (rows, depth)), da.from_array(b, (depth[::-1], columns))
        assert_array_equal(compute(matmul(left, right, strict=strict)), a @ b, strict=True)
    nothing = da.from_array(ones(0), ((0, 0),))
    assert_array_equal(compute(matmul(nothing, nothing)), np.float32(0), strict=True)


class WithUnits(np.ndarray):
    def __array_ufunc__(self, *arguments, **keywords):
        return NotImplemented


@pytest.mark.parametrize(
    "convert",
    [
        np.ma.masked_array,
        scipy.sparse.csr_array,
        scipy.sparse.csr_matrix,
        lambda x: x.view(WithUnits),
    ],
)
def test_chunks_that_are_more_than_dense_values_are_refused(convert):
    dense, special = da.ones((4, 4), chunks=2), convert(ones(2, 2))
    message = f"has chunks of type {type(special).__name__}, but gemmkit.dask multiplies only"
    with pytest.raises(TypeError, match=f"^a {message}"):
        matmul(dense.map_blocks(convert, meta=special), dense)
    with pytest.raises(TypeError, match=f"^b {message}"):
        matmul(ones(2, 2), special)
    for strict in (False, True):
        misreported = dense.map_blocks(convert, meta=ones(0, 0))
        with pytest.raises(TypeError, match=f"^b {message}"):
            compute(matmul(dense, misreported, strict=strict))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@not_under("wine", "hangs in the start of a Dask cluster")
@not_under("qemu", "is too slow for the timeouts of a Dask cluster")
def test_the_bits_survive_a_cluster_and_the_death_of_a_worker(tmp_path):
    marker = tmp_path / "died"

    def die_once_midway(block, block_id=None):
        if block_id == (1, 3) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    def pool_size():
        import gemmkit

        return gemmkit._native.pool_thread_count()

    a, b = normal(300, 1800), normal(200, 1800).T
    left, right = da.from_array(a, (150, 300)), da.from_array(b, (300, 100))
    doomed = left.map_blocks(die_once_midway, meta=a[:0, :0])
    with gk.strict(False):
        expected, product = compute(matmul(left, right)), matmul(doomed, right)
    with gk.strict():
        expected_strict, strict_product = gk.matmul(a, b), matmul(left, right)

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.CRITICAL,
        local_directory=tmp_path,
        env={"GEMMKIT_NUM_THREADS": "4", "GEMMKIT_KC": "32", "GEMMKIT_STRICT": "0"},
    )
    with cluster, Client(cluster, timeout=600) as client:
        assert_array_equal(strict_product.compute(), expected_strict)
        assert set(client.run(pool_size).values()) == {0}
        assert_array_equal(product.compute(), expected)
    assert marker.exists()
