"""A user's own ops on a cluster of two processes, with more data than they have memory."""

import os

import dask.array as da
import distributed
import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import ops

WORKER_MEMORY = 600 << 20
DEFINITIONS = """
soft_energy:
  inputs: [x]
  attrs: {axis: null, limit: 1.0}
  forward: mean(square(x) / (1 + square(x / limit)))
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        n_workers=2,
        threads_per_worker=2,
        memory_limit=WORKER_MEMORY,
        local_directory=tmp_path_factory.mktemp("workers"),
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def test_an_array_larger_than_memory_goes_through_a_loaded_op(client, tmp_path):
    (tmp_path / "own.yaml").write_text(DEFINITIONS)
    own = opsmith.load(tmp_path / "own.yaml")
    (tmp_path / "own.yaml").unlink()  # Workers get the package from the graph alone.
    row = np.linspace(-3, 3, 1 << 10)
    x = da.ones((160 << 10, 1), chunks=1 << 10) * row
    assert x.nbytes > 2 * WORKER_MEMORY
    workers = client.run(os.getpid)

    energy, pullback = own.soft_energy.vjp(x, limit=2.0)
    (gradient,) = pullback(1.0)
    assert gradient.chunks == x.chunks
    found, slopes = da.compute(energy, ops.sum(gradient, axis=0))

    assert_allclose(found, np.mean(row**2 / (1 + row**2 / 4)))
    assert_allclose(slopes, 2 * row / (1 + row**2 / 4) ** 2 / row.size)
    # No worker ran out of memory and was replaced.
    assert client.run(os.getpid) == workers and len({os.getpid(), *workers.values()}) == 3
