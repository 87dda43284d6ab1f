"""A cluster, and a pair of several blocks with the mask that threads make of it."""

import dask
import pytest
import scenes
from clusters import local_cluster
from distributed import Client

import geochange


@pytest.fixture(scope="module")
def running():
    patience = dask.config.set({"distributed.comm.timeouts.connect": "10s"})  # with a worker that a test killed
    with patience, local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(running):
    running.wait_for_workers(2, timeout=120)
    return running


@pytest.fixture
def remote(client):
    return {"scheduler": client.scheduler.address, "chunk": 256}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    before, after, _ = scenes.optical(shape=(1500, 1100), bands=2)
    after[:, 240:300, 400:600] = 0
    return scenes.write_pair(tmp_path_factory.mktemp("pair"), before, after, tiled=True)


@pytest.fixture(scope="session")
def local(files):
    return geochange.detect(*files).mask.values
