"""Real dask.distributed clusters, all on loopback, and jobs that are watched as they run on them."""

import sys

import dask
import pytest
from distributed import LocalCluster

from geochange.config.load import build_pipeline
from geochange.engine.progress import Observer
from geochange.workflow.pipeline import run_pipeline

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
if sys.platform == "linux":  # workers then import dask once between them
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc/self, which no other process shares")


def local_cluster(workers, threads=1):
    """The defaults bind every interface, and workers without processes ask the network for their address."""
    options = {"worker_dashboard_address": "127.0.0.1:0", "silence_logs": 50, **LOOPBACK}
    return LocalCluster(n_workers=workers, threads_per_worker=threads, processes=True, **options)


class Told(Observer):
    """Calls `act` once the first block of `stage` is in."""

    def __init__(self, stage=None, act=None):
        self.stage, self.act, self.sentences, self.stages = stage, act, [], {}

    def advanced(self, stage, done, total):
        self.stages[stage] = done, total
        if (stage, done) == (self.stage, 1):
            self.act()

    def said(self, sentence):
        self.sentences.append(sentence)


def run(files, mask, compute, observer=None, **keys):
    pipeline = build_pipeline({"before": files[0], "after": files[1], "output.mask": mask, "compute": compute, **keys})
    return run_pipeline(pipeline, observer or Observer(), overwrite=False)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
