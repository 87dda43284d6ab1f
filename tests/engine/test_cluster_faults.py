"""Clusters that fail: workers that die or differ, schedulers that are wrong or lost, and Ctrl-C."""

import functools
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import scenes
from clusters import LOOPBACK, Told, local_cluster, run
from distributed import Scheduler, SpecCluster

import geochange


@pytest.fixture
def empty():
    """A scheduler without workers."""
    with SpecCluster(scheduler={"cls": Scheduler, "options": LOOPBACK}, silence_logs=50) as cluster:
        yield cluster


@pytest.mark.parametrize("stage", ["difference", "classify"])
def test_a_killed_worker_costs_no_pixel(files, local, client, remote, tmp_path, stage):
    victim = min(client.run(os.getpid).values())
    run(files, tmp_path / "m.tif", remote, Told(stage, lambda: os.kill(victim, signal.SIGKILL)))
    assert victim not in client.run(os.getpid, on_error="ignore").values()
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)


def test_ctrl_c_leaves_no_file_and_a_cluster_that_works(files, client, remote, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(files, tmp_path / "m.tif", remote, Told("classify", functools.partial(signal.raise_signal, signal.SIGINT)))
    assert not list(tmp_path.iterdir())
    assert client.submit(abs, -1).result() == 1


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ("import geochange; geochange.__version__ = '0.0.1'", r"has geochange 0\.0\.1, but this is"),
        ("import sys; sys.modules['geochange'] = None", "has no working geochange"),
        ("import sys; sys.modules['geochange.engine.classifying'] = None", "has no working geochange"),
    ],
)
def test_a_worker_with_another_geochange_or_none_is_named(files, client, remote, tmp_path, spoil, words):
    worker = min(client.nthreads())
    keep = "import sys, geochange; sys.kept = dict(sys.modules), geochange.__version__"
    restore = (
        "import sys; [sys.modules.pop(k) for k, v in list(sys.modules.items()) if v is None];"
        "sys.modules.update(sys.kept[0]); sys.modules['geochange'].__version__ = sys.kept[1]"
    )
    client.run(lambda: exec(f"{keep}; {spoil}", {}), workers=[worker])
    try:
        with pytest.raises(geochange.ClusterError, match=f"{worker} {words}"):
            run(files, tmp_path / "m.tif", remote)
    finally:
        client.run(lambda: exec(restore, {}), workers=[worker])


@pytest.mark.parametrize("text", [None, "", "[]", '{"type": "Scheduler"}'])
def test_a_bad_scheduler_file_is_named(files, tmp_path, text):
    if text is not None:
        (tmp_path / "scheduler.json").write_text(text)
    with pytest.raises(geochange.ClusterError, match=r"scheduler\.json"):
        run(files, tmp_path / "m.tif", {"scheduler": tmp_path / "scheduler.json"})


def test_an_address_where_no_scheduler_answers_is_named(files, tmp_path, monkeypatch):
    monkeypatch.setattr("geochange.engine.cluster._CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(geochange.ClusterError, match=address):
            run(files, tmp_path / "m.tif", {"scheduler": address})


def command(files, folder, address):
    flags = ["-o", folder / "m.tif", "--scheduler", address]
    arguments = [sys.executable, "-m", "geochange", "detect", *files, *flags]
    job = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    watchdog = threading.Timer(120, job.kill)
    watchdog.daemon = True
    watchdog.start()
    assert "Dashboard: http://127.0.0.1" in job.stderr.readline()
    assert "no workers" in job.stderr.readline()
    return job


def test_a_job_says_that_it_waits_for_workers_and_can_be_interrupted(files, empty, tmp_path):
    with command(files, tmp_path, empty.scheduler_address) as job:
        job.send_signal(signal.SIGINT)
        assert job.stderr.read().strip() == "Interrupted. No output was left half written."
    assert job.returncode == 130


def test_a_lost_scheduler_is_named_in_one_line(files, empty, tmp_path):
    address = empty.scheduler_address
    with command(files, tmp_path, address) as job:
        empty.close()
        (line,) = job.stderr.read().splitlines()
    assert f"Lost the scheduler at {address}" in line
    assert (job.returncode, list(tmp_path.iterdir())) == (1, [])


def test_a_job_whose_results_died_with_the_last_worker_says_so_and_can_be_stopped(files, tmp_path):
    with local_cluster(1) as cluster:

        def lose_the_worker():
            while any(
                task.state in ("waiting", "queued", "processing") for task in list(cluster.scheduler.tasks.values())
            ):
                time.sleep(0.01)
            time.sleep(0.1)  # for the news to reach the client
            cluster.sync(cluster.workers[0].close)

        class Impatient(Told):
            def said(self, sentence):
                if "no workers" in sentence:
                    raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            run(
                files,
                tmp_path / "m.tif",
                {"scheduler": cluster.scheduler_address},
                Impatient("sample", lose_the_worker),
            )
