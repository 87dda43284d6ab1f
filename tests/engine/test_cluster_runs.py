"""A cluster gives what threads give, by every way of using it, and wastes no work."""

import json
import sys
import warnings

import numpy as np
import pyogrio.raw
import pytest
import rioxarray
import scenes
from clusters import Told, run, tasks_run
from distributed import Client

import geochange
from geochange.engine.progress import Observer

RASTERS = ("mask", "difference", "probability", "delta")


@pytest.mark.usefixtures("narrow_cells")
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
    assert told.stages["classify"] == (9, 9)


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


def test_only_a_few_finished_blocks_wait_on_the_cluster_at_once(files, client, remote, tmp_path):
    class Counting(Observer):
        most = 0

        def advanced(self, stage, done, total):
            keys = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))
            self.most = max(self.most, sum(key[0].startswith("classify-facts") for key in keys))

    run(files, tmp_path / "m.tif", remote, counting := Counting())
    assert 0 < counting.most < 18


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


def test_examples_teach_a_cluster_what_they_teach_threads(tmp_path, files, local, remote):
    places = ((*np.argwhere(local == label)[step], 1 - label) for label in (0, 1) for step in (5000, 90_000))
    rows = ["{},{},{}".format(*scenes.TRANSFORM @ (col + 0.5, row + 0.5), label) for row, col, label in places]
    (examples := tmp_path / "examples.csv").write_text("\n".join(["x,y,reference", *rows]))
    taught = geochange.detect(*files, examples=examples).mask.values
    assert not np.array_equal(taught, local)
    assert np.array_equal(geochange.detect(*files, examples=examples, compute=remote).mask.values, taught)
