"""Clusters as people deploy them: growing with the job, started by a queue, and on separate hosts."""

import shutil
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scenes
from clusters import LOOPBACK, Told, local_cluster, run
from distributed import Client

import geochange


def test_an_adaptive_cluster_grows_with_the_job(files, local, tmp_path):
    def once_there_is_help(chunk):
        """The first worker is held up until a second has computed a chunk, as if the job were long."""
        import os
        import time

        (tmp_path / f"{os.getpid()}.worker").touch()
        deadline = time.monotonic() + 1
        while len(list(tmp_path.glob("*.worker"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        return chunk

    arrays = map(scenes.read, files)
    dates = (da.from_array(d, (2, 256, 512)).map_blocks(once_there_is_help, meta=d[:0, :0, :0]) for d in arrays)
    with local_cluster(0) as cluster, Client(cluster):
        cluster.adapt(maximum=2, wait_count=300)
        geochange.detect(*dates).write(tmp_path / "m.tif")
    assert len(list(tmp_path.glob("*.worker"))) > 1
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)


def test_the_scheduler_counts_blocks_that_the_sample_touched_as_work_to_grow_for(files, tmp_path):
    """It counts no task that still waits for another, and here every block takes a part of the sample's tiles."""
    states = []

    def look():
        states.extend(task.state for task in list(cluster.scheduler.tasks.values()) if is_a_block(task.key[0]))

    def is_a_block(name):
        return name.startswith("planes") and "facts" not in name

    with local_cluster(1) as cluster:
        run(files, tmp_path / "m.tif", {"scheduler": cluster.scheduler_address, "chunk": 256}, Told("difference", look))
    assert states and "waiting" not in states


def test_the_recipe_for_dask_jobqueue(files, local, tmp_path):
    import dask_jobqueue.local

    job = {"cores": 1, "memory": "2GB", "nanny": False, "local_directory": tmp_path}
    job["worker_extra_args"] = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with dask_jobqueue.local.LocalCluster(scheduler_options=LOOPBACK, **job) as cluster, Client(cluster) as client:
        cluster.adapt(maximum_jobs=2, wait_count=300)
        geochange.detect(*files).write(tmp_path / "m.tif")
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 5
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)


def can_make_hosts():
    trial = "unshare --net --mount sh -ec 'mount -t tmpfs none /run; ip link add type veth; ip link add type bridge'"
    return shutil.which("unshare") and not subprocess.run(trial, shell=True, capture_output=True).returncode


def test_a_scheduler_and_workers_on_hosts_that_cannot_see_the_output(files, local, tmp_path):
    if not can_make_hosts():
        pytest.skip("needs iproute2, and the right to make network namespaces")
    script = Path(__file__).with_name("separate_hosts.py")
    command = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", sys.executable, script]
    done = subprocess.run([*command, *files, tmp_path], capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)
