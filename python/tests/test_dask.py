"""frit's arrays as the chunks of Dask's, on a cluster of two worker processes."""

import os
import signal
import time

import frit
import numpy as np
import pytest

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

MEMORY_LIMIT = 500 << 20


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path_factory.mktemp("dask"))}
    environment = {"FRIT_DEVICE": "host", "FRIT_THREADS": "1", "PYTHONWARNINGS": "error::UserWarning"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=MEMORY_LIMIT, env=environment, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def chunked(x, chunks):
    return da.from_array(x, chunks).map_blocks(frit.asarray)


def test_a_task_is_fused_and_holds_evaluated_data(client):
    x = da.arange(4 * 10**6, chunks=10**6, dtype="f8").map_blocks(frit.asarray).persist()
    distributed.wait(x)
    stats = lambda name: sum(client.run(lambda: getattr(frit.Device().stats(), name)).values())  # noqa: E731
    launches, live = stats("launches"), stats("live_bytes")
    y = (np.sqrt(x * x + 1) * 2).persist()
    distributed.wait(y)
    assert (stats("launches") - launches, stats("live_bytes") - live) == (4, y.nbytes)
    assert sum(client.nbytes([future.key for future in distributed.futures_of(y)], summary=False).values()) == y.nbytes
    assert type(y[:2].compute()) is frit.ndarray


def test_a_reduction_over_more_data_than_the_workers_hold(client):
    count, workers = 160 * 10**6, set(client.run(os.getpid).values())
    x = (da.arange(count, chunks=2 * 10**6).map_blocks(frit.asarray) % 1000).persist()
    distributed.wait(x)
    assert x.nbytes > 2 * MEMORY_LIMIT
    assert (
        sum(client.run(lambda dask_worker: dask_worker.data.spilled_total.memory).values())
        > x.nbytes - 2 * MEMORY_LIMIT
    )
    total, spread = dask.compute(x.sum(), x.std())
    assert (int(total), float(spread)) == (499_500 * count // 1000, pytest.approx(np.arange(1000).std()))
    assert set(client.run(os.getpid).values()) == workers


def test_a_stencil_with_overlap(client):
    def step(u):
        return 0.25 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1))

    start = np.random.default_rng(0).random((600, 500))
    result = chunked(start, 250).map_overlap(step, depth=1, boundary="periodic").compute()
    assert np.array_equal(result.to_numpy(), step(start))


def test_the_usual_operations_keep_frits_chunks(client):
    start = np.random.default_rng(1).random((60, 40))

    def program(x):
        return (
            (x - x.mean(0)) / x.std(0),
            x.T @ x,
            x.argmax(1),
            x[::-2, [3, 1]],
            x.cumsum(1),
            np.where(x > 0.5, x, 0).max(1),
            x.reshape(-1),
        )

    for ours, theirs in zip(dask.compute(*program(chunked(start, 25))), program(start), strict=True):
        np.testing.assert_allclose(ours.to_numpy(), theirs, rtol=1e-10)


def test_a_worker_that_is_killed_midway(client, tmp_path):
    def halting(chunk, block_id=None):
        if block_id == (11,) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(60)
        return np.sin(chunk)

    start = np.arange(2e6)
    x = chunked(start, 10**5).map_blocks(halting, dtype=float)
    assert float((x - x.mean()).max().compute()) == pytest.approx((np.sin(start) - np.sin(start).mean()).max())
    assert (tmp_path / "killed").exists()
