"""Jobs on a real dask.distributed cluster, all of it on loopback."""

import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rioxarray
import scenes
from distributed import Client, LocalCluster, Scheduler, SpecCluster
from loopback import Site

import geochange
from geochange.config.load import build_pipeline
from geochange.engine.progress import Observer
from geochange.workflow.pipeline import run_pipeline

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
RASTERS = ("mask", "difference", "probability", "delta")
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc/self, which no other process shares")


@pytest.fixture(scope="module")
def running():
    options = {"worker_dashboard_address": "127.0.0.1:0", "silence_logs": 50, **LOOPBACK}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running):
    running.wait_for_workers(2, timeout=60)
    return running


@pytest.fixture
def remote(client):
    return {"scheduler": client.scheduler.address, "chunk": 256}


@pytest.fixture
def empty():
    """A scheduler without workers."""
    with SpecCluster(scheduler={"cls": Scheduler, "options": LOOPBACK}, silence_logs=50) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    before, after, _ = scenes.optical(shape=(1500, 1100), bands=2)
    after[:, 240:300, 400:600] = 0
    return scenes.write_pair(tmp_path_factory.mktemp("pair"), before, after, tiled=True)


@pytest.fixture(scope="module")
def local(files):
    return geochange.detect(*files).mask.values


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


def test_every_output_is_the_local_one_to_the_bit(files, client, remote, tmp_path):
    told, before, summaries = Told(), tasks_run(client), []
    for name, compute in (("here", {}), ("there", remote)):
        outputs = {f"output.{key}": tmp_path / name / f"{key}.tif" for key in RASTERS[1:]}
        outputs |= {"output.polygons": tmp_path / name / "p.gpkg", "output.report": tmp_path / name / "r.html"}
        summary = run(files, tmp_path / name / "mask.tif", compute, told, min_area_m2=30_000, **outputs)
        summaries.append(summary.as_dict() | {"outputs": None})
    assert tasks_run(client) - before > 50
    assert summaries[0] == summaries[1]
    for key in RASTERS:
        np.testing.assert_array_equal(*(scenes.read(tmp_path / name / f"{key}.tif") for name in ("here", "there")))
    here, there = (sorted(pyogrio.raw.read(tmp_path / name / "p.gpkg")[3][0]) for name in ("here", "there"))
    assert here == there != []
    assert told.sentences == [f"Dashboard: {client.dashboard_link}"]
    assert told.stages["classify"] == (18, 18)


def test_a_scheduler_file_names_the_cluster(files, local, client, tmp_path):
    # As a scheduler writes it on starting. Client.write_scheduler_file adds the metrics of busy workers,
    # which JSON cannot always hold.
    (tmp_path / "scheduler.json").write_text(json.dumps(client.scheduler_info() | {"workers": {}}))
    before = tasks_run(client)
    run(files, tmp_path / "m.tif", {"scheduler": tmp_path / "scheduler.json"})
    assert tasks_run(client) > before
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)


@pytest.mark.parametrize("form", ["paths", "open_pair", "rioxarray", "persisted", "numpy"])
def test_the_library_uses_the_active_client(files, local, client, form, tmp_path):
    with Client(client.scheduler.address), warnings.catch_warnings():
        warnings.filterwarnings("error", module="distributed", category=UserWarning)
        dates = {
            "paths": lambda: files,
            "open_pair": lambda: geochange.open_pair(*files).values(),
            "rioxarray": lambda: map(rioxarray.open_rasterio, files),
            "persisted": lambda: [rioxarray.open_rasterio(path, chunks=700, lock=False).persist() for path in files],
            "numpy": lambda: [scenes.read(path).astype(float) for path in files],
        }[form]()
        before = tasks_run(client)
        result = geochange.detect(*dates)
        result.write(tmp_path / "m.tif")
        assert tasks_run(client) > before
        warnings.filterwarnings("ignore", "Sending large graph")  # this one is the caller's own compute
        np.testing.assert_array_equal(result.mask.values, local)
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)


def test_a_layer_is_computed_wherever_dask_is_active_by_then(files, local, client):
    fitted_here = geochange.detect(*files)
    with Client(client.scheduler.address):
        np.testing.assert_array_equal(fitted_here.mask.values, local)
        assert geochange.fit_mixture(fitted_here.difference).converged
        fitted_there = geochange.detect(*files)
    np.testing.assert_array_equal(fitted_there.mask.values, local)


def test_the_library_can_be_called_inside_a_task(files, local, client):
    def mask(*dates):
        from distributed import get_client

        get_client()  # which makes it the worker's default
        return geochange.detect(*dates).summary.pixels["changed"]

    tasks = [client.submit(mask, *files, pure=False) for _ in range(2)]
    assert [task.result(timeout=120) for task in tasks] == [(local == 1).sum()] * 2


@contextmanager
def private(folder):
    """A path to `folder` that leads nowhere in any other process."""
    descriptor = os.open(folder, os.O_RDONLY)
    yield f"/proc/self/fd/{os.dup2(descriptor, 900)}"
    os.close(descriptor)
    os.close(900)


@only_on_linux
def test_workers_need_not_see_the_output_folder(files, local, client, remote, tmp_path):
    with private(tmp_path) as folder:
        assert not any(client.run(os.path.exists, folder).values())
        run(files, f"{folder}/m.tif", remote, **{"output.polygons": f"{folder}/p.gpkg"})
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)


@only_on_linux
def test_an_input_that_workers_cannot_see_is_named(remote, tmp_path):
    scenes.write_pair(tmp_path, *scenes.optical()[:2])
    with private(tmp_path) as folder, pytest.raises(geochange.InputError, match=r"(?s)worker.*900/before\.tif.*read"):
        run([f"{folder}/before.tif", f"{folder}/after.tif"], tmp_path / "m.tif", remote)


def test_gdal_settings_reach_the_workers(remote, tmp_path):
    """GDAL opens this kind of VRT only with a setting, which the workers were not started with."""
    before, after, truth = scenes.optical(bands=1)
    for name, values in (("before", before), ("after", after)):
        (tmp_path / f"{name}.vrt").write_text(
            '<VRTDataset rasterXSize="200" rasterYSize="160">'
            '<VRTRasterBand dataType="UInt16" band="1" subClass="VRTDerivedRasterBand">'
            "<PixelFunctionType>same</PixelFunctionType><PixelFunctionLanguage>Python</PixelFunctionLanguage>"
            "<PixelFunctionCode>def same(inputs, out, *args, **keys): out[:] = inputs[0]</PixelFunctionCode>"
            f"<SimpleSource><SourceFilename>{scenes.write(tmp_path / f'{name}.tif', values)}</SourceFilename>"
            "</SimpleSource></VRTRasterBand></VRTDataset>"
        )
    dates = tmp_path / "before.vrt", tmp_path / "after.vrt"
    with pytest.raises(geochange.InputError):
        run(dates, tmp_path / "m.tif", remote)
    with rasterio.Env(GDAL_VRT_ENABLE_PYTHON="YES"):
        run(dates, tmp_path / "m.tif", remote)
    assert scenes.kappa(scenes.read(tmp_path / "m.tif"), truth) > 0.8


@pytest.mark.parametrize("stage", ["difference", "classify"])
def test_a_killed_worker_costs_no_pixel(files, local, client, remote, tmp_path, stage):
    victim = min(client.run(os.getpid).values())
    run(files, tmp_path / "m.tif", remote, Told(stage, lambda: os.kill(victim, signal.SIGKILL)))
    assert victim not in client.run(os.getpid).values()
    np.testing.assert_array_equal(scenes.read(tmp_path / "m.tif"), local)


def test_only_a_few_finished_blocks_wait_on_the_cluster_at_once(files, client, remote, tmp_path):
    class Counting(Observer):
        most = 0

        def advanced(self, stage, done, total):
            keys = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))
            self.most = max(self.most, sum(key[0].startswith("classify-facts") for key in keys))

    run(files, tmp_path / "m.tif", remote, counting := Counting())
    assert 0 < counting.most < 18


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


def test_a_batch_runs_on_the_cluster_past_a_bad_pair(files, local, client, tmp_path):
    pairs = [{"name": "large", "before": files[0], "after": files[1]}, {"name": "absent"}]
    for seed in range(4):
        scenes.write_pair(tmp_path / str(seed), *scenes.optical(seed)[:2])
        pairs.append({"name": str(seed)})
    keys = {"before": "{name}/before.tif", "after": "{name}/after.tif", "output": {"mask": "{name}.tif"}}
    (tmp_path / "batch.yaml").write_text(json.dumps(keys | {"pairs": pairs}))
    before = tasks_run(client)
    outcomes = geochange.run(tmp_path / "batch.yaml", set=f"compute.scheduler={client.scheduler.address}")
    assert [outcome.status for outcome in outcomes] == ["done", "failed", *["done"] * 4]
    assert tasks_run(client) - before >= 10
    np.testing.assert_array_equal(scenes.read(tmp_path / "large.tif"), local)


@pytest.mark.parametrize("text", [None, "", "[]", '{"type": "Scheduler"}'])
def test_a_bad_scheduler_file_is_named(files, tmp_path, text):
    if text is not None:
        (tmp_path / "scheduler.json").write_text(text)
    with pytest.raises(geochange.ClusterError, match=r"scheduler\.json"):
        run(files, tmp_path / "m.tif", {"scheduler": tmp_path / "scheduler.json"})


def test_an_address_where_no_scheduler_answers_is_named(files, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(geochange.ClusterError, match=address):
            run(files, tmp_path / "m.tif", {"scheduler": address})


def command(files, folder, address):
    flags = ["-o", folder / "m.tif", "--scheduler", address]
    arguments = [sys.executable, "-m", "geochange", "detect", *files, *flags]
    default_sigint = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    job = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=default_sigint)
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
    options = {"worker_dashboard_address": "127.0.0.1:0", "silence_logs": 50, **LOOPBACK}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=True, **options) as cluster:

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


def test_each_tile_is_decoded_once_on_the_whole_cluster(files, client, remote, tmp_path):
    def watch(dask_worker):
        from geochange.sources.raster import Raster

        dask_worker.decoded, dask_worker.read_into = [], Raster.read_into

        def read_into(raster, out, dataset, indexes, window):
            dask_worker.decoded += [(raster.path, tile) for tile in window.split(*raster.tile)]
            dask_worker.read_into(raster, out, dataset, indexes, window)

        Raster.read_into = read_into

    def unwatch(dask_worker):
        sys.modules["geochange.sources.raster"].Raster.read_into = dask_worker.read_into
        return dask_worker.decoded

    client.run(watch)
    try:
        run(files, tmp_path / "m.tif", remote, min_area_m2=1000, **{"output.delta": tmp_path / "d.tif"})
    finally:
        decoded = [tile for tiles in client.run(unwatch).values() for tile in tiles]
    assert len(decoded) == len(set(decoded)) == 2 * 6 * 5


@only_on_linux
@pytest.mark.parametrize("is_true_copy", [True, False])
def test_a_worker_must_have_the_version_that_the_job_was_planned_on(
    client, remote, tmp_path, monkeypatch, is_true_copy
):
    before, after = scenes.write_pair(tmp_path, *scenes.optical()[:2])
    (tmp_path / "theirs").mkdir()
    copy = shutil.copy(after if is_true_copy else before, tmp_path / "theirs/after.tif")
    os.utime(
        copy, (0, int(Path(after).stat().st_mtime) - (0 if is_true_copy else 5))
    )  # as tar keeps it: in whole seconds
    monkeypatch.chdir(tmp_path)
    client.run(os.chdir, tmp_path / "theirs")
    job = functools.partial(run, (before, "/proc/self/cwd/after.tif"), tmp_path / "m.tif", remote)
    if is_true_copy:
        assert job().verdict == "change"
    else:
        with pytest.raises(geochange.InputError, match=r"after\.tif is another version"):
            job()


def test_a_worker_forgets_the_earlier_version_of_a_url(remote, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "site").mkdir()
    with Site(tmp_path / "site") as site:
        for seed in (1, 2):
            paths = scenes.write_pair(site.folder, *scenes.optical(seed)[:2], tiled=True)
            run([f"{site.url}/{Path(path).name}" for path in paths], tmp_path / f"{seed}.tif", remote)
            np.testing.assert_array_equal(scenes.read(tmp_path / f"{seed}.tif"), geochange.detect(*paths).mask)


def test_examples_teach_a_cluster_what_they_teach_threads(tmp_path, files, local, remote):
    places = ((*np.argwhere(local == label)[step], 1 - label) for label in (0, 1) for step in (5000, 90_000))
    rows = ["{},{},{}".format(*scenes.TRANSFORM @ (col + 0.5, row + 0.5), label) for row, col, label in places]
    (examples := tmp_path / "examples.csv").write_text("\n".join(["x,y,reference", *rows]))
    taught = geochange.detect(*files, examples=examples).mask.values
    assert not np.array_equal(taught, local)
    assert np.array_equal(geochange.detect(*files, examples=examples, compute=remote).mask.values, taught)
