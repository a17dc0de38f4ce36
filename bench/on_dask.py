"""Time a product larger than the workers' memory on gemmkit.dask.matmul and dask.array.matmul.

The workers make the operands' blocks, and reduce the result to its row sums, which are checked.
"""

import argparse
import asyncio
import logging
import time
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, KilledWorker, LocalCluster

import gemmkit.dask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shape", type=int, nargs=3, default=[2048, 2048, 65536], metavar=("M", "N", "K")
    )
    parser.add_argument("--chunk", type=int, default=1024)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=int, default=400, help="each worker's limit in MB")
    parser.add_argument("--patience", type=float, default=120, help="seconds for each product")
    options = parser.parse_args()
    m, n, k = options.shape
    rng = da.random.default_rng(0)
    a, b = (rng.random(shape, np.float32, chunks=options.chunk) for shape in ((m, k), (k, n)))
    print(
        f"float32 {m} x {n} x {k}: {(a.nbytes + b.nbytes) / 1e6:.0f} MB of operands, "
        f"{options.workers} workers of {options.memory} MB"
    )
    products: dict[str, Any] = {"gemmkit.dask": gemmkit.dask.matmul, "dask.array": da.matmul}
    for name, matmul in products.items():
        cluster = LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.memory * 10**6,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        )
        with cluster, Client(cluster) as client:
            expected = (a * b.sum(axis=1, dtype=float).compute()).sum(axis=1).compute()
            start = time.perf_counter()
            try:
                sums = client.compute(matmul(a, b).sum(axis=1, dtype=float)).result(
                    options.patience
                )
            except (KilledWorker, asyncio.TimeoutError) as error:
                print(f"{name:14}did not finish: {type(error).__name__}")
                continue
            seconds = time.perf_counter() - start
        verdict = "ok" if np.allclose(sums, expected, rtol=1e-4) else "WRONG"
        print(f"{name:14}{seconds:6.1f} s{2e-9 * m * n * k / seconds:6.0f} GFLOP/s  {verdict}")


if __name__ == "__main__":
    main()
