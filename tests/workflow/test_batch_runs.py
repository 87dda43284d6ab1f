"""Many pairs in one run."""

import csv
import json
import os
import signal
import threading

import numpy as np
import psutil
import pytest
import scenes
from pausing import paused_after

import geochange
from geochange.cli.display import show_outcome
from geochange.config.load import load_pipeline
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner
from geochange.workflow import batch, shared_fit
from geochange.workflow.pipeline import check_pipeline, run_pipeline


class Tiles:
    """A folder of pairs, and a pipeline for them."""

    def __init__(self, folder):
        self.folder, self.names, self.truths = folder, [], {}

    def add(self, name, seed=None, scene=None, **options):
        scene = scene or scenes.optical(len(self.names) if seed is None else seed, **options)
        self.names += [name] * (name not in self.names)
        self.truths[name] = scene.truth
        return scenes.write_pair(self.folder / name, scene.before, scene.after)

    def pipeline(self, **keys):
        paths = {"before": "{name}/before.tif", "after": "{name}/after.tif", "output": {"mask": "out/{name}.tif"}}
        (self.folder / "batch.yaml").write_text(
            json.dumps({**paths, "pairs": [{"name": n} for n in self.names], **keys})
        )
        return self.folder / "batch.yaml"

    def run(self, overwrite=False, **keys):
        self.outcomes = geochange.run(self.pipeline(**keys), overwrite=overwrite)
        return [outcome.status for outcome in self.outcomes]

    def mask(self, name):
        return scenes.read(self.folder / "out" / f"{name}.tif")

    def table(self):
        with (self.folder / "out/batch_results.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    @property
    def thresholds(self):
        return {outcome.threshold for outcome in self.outcomes if outcome.status != "failed"}


@pytest.fixture
def tiles(tmp_path):
    tiles = Tiles(tmp_path)
    for name in "abc":
        tiles.add(name)
    return tiles


def fail_for(monkeypatch, module, name, error):
    measure = module.measure

    def failing(plan, *arguments, **keys):
        if plan.job.name == name:
            raise error
        return measure(plan, *arguments, **keys)

    monkeypatch.setattr(module, "measure", failing)


def test_each_pair_gets_the_mask_it_would_get_alone_and_a_row(tiles):
    (tiles.folder / "pairs.csv").write_text("name;bands\nc;\na;1,2\nb;\n")
    assert tiles.run(pairs="pairs.csv") == ["done"] * 3
    for row, (name, bands) in zip(tiles.table(), [("c", None), ("a", [1, 2]), ("b", None)], strict=True):
        alone = geochange.detect(*(tiles.folder / name / f"{date}.tif" for date in ("before", "after")), bands=bands)
        np.testing.assert_array_equal(tiles.mask(name), alone.mask.values)
        assert (row["name"], int(row["changed_pixels"])) == (name, (alone.mask == 1).sum())


def test_a_second_run_does_what_is_missing_and_with_overwrite_what_is_stale(tiles):
    tiles.run()
    (tiles.folder / "out/a.tif").unlink()
    old = tiles.mask("b")
    tiles.add("b", seed=9)
    assert tiles.run() == ["done", "failed", "up_to_date"]
    assert "--overwrite" in tiles.table()[1]["error"]
    np.testing.assert_array_equal(tiles.mask("b"), old)
    assert tiles.run(overwrite=True) == ["up_to_date", "done", "up_to_date"]
    assert scenes.kappa(tiles.mask("b"), tiles.truths["b"]) > 0.9
    assert all(int(row["changed_pixels"]) for row in tiles.table())


@pytest.mark.parametrize(
    ("error", "words"), [(MemoryError(), "not enough memory"), (ZeroDivisionError("by zero"), "ZeroDivisionError")]
)
def test_any_error_fails_one_pair_only(tiles, monkeypatch, error, words):
    fail_for(monkeypatch, batch, "b", error)
    assert tiles.run() == ["done", "failed", "done"]
    assert words in tiles.outcomes[1].error


def test_names_stay_text_in_the_table(tmp_path):
    tiles = Tiles(tmp_path)
    for name in ("=1+1", "@x", "-3", "007", 'São "Zé", 北'):
        tiles.add(name)
    tiles.run()
    assert [row["name"] for row in tiles.table()] == ["'=1+1", "'@x", "'-3", "007", 'São "Zé", 北']


def test_a_file_of_the_user_s_is_not_taken_for_the_table(tiles):
    (tiles.folder / "out").mkdir()
    (tiles.folder / "out/batch_results.csv").write_text("my,notes\n")
    with pytest.raises(geochange.OutputError, match="--overwrite"):
        tiles.run()
    assert [path.name for path in (tiles.folder / "out").iterdir()] == ["batch_results.csv"]


def test_one_pair_s_output_may_not_be_another_s_input(tiles):
    with pytest.raises(geochange.OutputError, match="is an input"):
        tiles.run(overwrite=True, pairs=[{"name": "a", "output": {"mask": "b/after.tif"}}, {"name": "b"}])


def test_small_pairs_run_side_by_side(tiles, monkeypatch):
    meeting, measure = threading.Barrier(3, timeout=60), batch.measure
    monkeypatch.setattr(batch, "measure", lambda *arguments: (meeting.wait(), measure(*arguments))[1])
    assert tiles.run(compute={"workers": 3}) == ["done"] * 3


def test_ctrl_c_keeps_the_finished_pairs_and_starts_no_more(tiles, monkeypatch):
    for name in "defghijk":
        tiles.add(name)
    stopped, stop = threading.Event(), Runner.stop
    monkeypatch.setattr(Runner, "stop", lambda runner: (stop(runner), stopped.set()))

    class Interrupting(Observer):
        def advanced(self, stage, done, total):
            if (stage, done) == ("pairs", 2):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            if stage == "pairs" and done >= 2:  # however long the main thread takes to hear of it
                assert stopped.wait(120)

    with pytest.raises(KeyboardInterrupt):
        run_pipeline(load_pipeline(tiles.pipeline(compute={"workers": 2})), Interrupting(), overwrite=False)
    assert not list((tiles.folder / "out").glob(".*"))
    statuses = tiles.run()
    assert statuses.count("up_to_date") >= 2
    assert statuses[-3:] == ["done"] * 3


def test_a_shared_fit_is_that_of_the_whole(tmp_path):
    tiles, (before, after, truth) = Tiles(tmp_path), scenes.optical(shape=(200, 600))
    for left in (0, 200, 400):
        tiles.add(str(left), scene=scenes.Scene(*(part[..., left : left + 200] for part in (before, after, truth))))
    tiles.run(fit="shared", preset="bruzzone2000")
    whole = geochange.detect(before, after, preset="bruzzone2000")
    (threshold,) = tiles.thresholds
    assert threshold == pytest.approx(whole.threshold, rel=0.005)
    assert (np.hstack([tiles.mask(name) for name in tiles.names]) == whole.mask.values).mean() > 0.999


def test_a_shared_fit_is_right_for_quiet_pairs_and_refuses_a_wholly_changed_one(tmp_path):
    tiles, (dry, wet, _) = Tiles(tmp_path), scenes.radar(7, changed=0)
    tiles.add("flooded", scene=scenes.Scene(dry, wet / 10, np.ones(dry.shape[1:], bool)))
    for seed, share in enumerate((0, 0.1, 0.3)):
        tiles.add(str(share), scene=scenes.radar(seed, changed=share))
    tiles.run(fit="shared", sar="power", output={"mask": "out/{name}.tif", "report": "out/{name}.html"})
    assert all((tiles.mask(name) == tiles.truths[name]).mean() > 0.97 for name in tiles.names[1:])
    assert len({outcome.threshold for outcome in tiles.outcomes[1:]}) == 1
    assert "No ground looks unchanged" in tiles.outcomes[0].error
    assert "whole batch" in (tiles.folder / "out/0.1.html").read_text()


def test_a_shared_fit_does_not_depend_on_the_order_of_pairs(tiles):
    tiles.run(fit="shared")
    first = tiles.thresholds
    tiles.names.reverse()
    assert tiles.run(fit="shared") == ["up_to_date"] * 3
    assert {plan["status"] for plan in check_pipeline(load_pipeline(tiles.folder / "batch.yaml"))} == {"up_to_date"}
    (tiles.folder / "out/a.tif").unlink()
    assert tiles.run(fit="shared") == ["up_to_date", "up_to_date", "done"]
    assert tiles.thresholds == first
    assert len(first) == 1


def test_an_added_pair_makes_a_shared_fit_stale(tiles):
    tiles.run(fit="shared")
    tiles.add("d", changed=0.3)
    assert tiles.run(fit="shared") == ["failed"] * 3 + ["done"]
    assert "fit: shared" in tiles.outcomes[0].error
    assert tiles.run(fit="shared", overwrite=True) == ["done"] * 3 + ["up_to_date"]
    assert len(tiles.thresholds) == 1


def test_masks_fitted_without_a_failed_pair_are_stale_once_it_works(tiles, monkeypatch):
    with monkeypatch.context() as patch:
        fail_for(patch, shared_fit, "b", geochange.InputError("The network is down."))
        assert tiles.run(fit="shared") == ["done", "failed", "done"]
        assert tiles.run(fit="shared") == ["up_to_date", "failed", "up_to_date"]
    assert tiles.run(fit="shared", overwrite=True) == ["done"] * 3
    assert len(tiles.thresholds) == 1


def test_in_a_shared_fit_an_odd_pair_fails_alone_and_a_given_threshold_holds(tiles):
    tiles.add("a", bands=2)
    pairs = [{"name": "a"}, {"name": "b"}, {"name": "c", "decision": {"threshold": 1.75}}]
    assert tiles.run(fit="shared", pairs=pairs) == ["failed", "done", "done"]
    assert "2 bands" in tiles.outcomes[0].error
    assert tiles.outcomes[1].threshold != tiles.outcomes[2].threshold == 1.75


def test_check_reports_each_pair_and_writes_nothing(tiles):
    os.truncate(tiles.folder / "b/after.tif", 4)
    assert [plan["status"] for plan in check_pipeline(load_pipeline(tiles.pipeline()))] == ["ready", "failed", "ready"]
    assert not (tiles.folder / "out").exists()


@pytest.fixture
def many(tmp_path):
    """Enough pairs for the command line to start processes."""
    tiles = Tiles(tmp_path)
    for number in range(30):
        tiles.add(str(number), shape=(64, 64))
    return tiles


def under_way(pipeline, *flags):
    """The command, once its processes have mapped a first pair."""
    return paused_after("geochange.engine.processes", "wait", "run", pipeline, "--workers", "2", "--json", *flags)


def helpers_of(run):
    found = [child for child in psutil.Process(run.pid).children() if "spawn_main" in " ".join(child.cmdline())]
    assert len(found) == 2
    return found


@pytest.mark.parametrize("fit", ["separate", "shared"])
def test_processes_give_what_threads_give(many, fit):
    os.truncate(many.folder / "3/after.tif", 9000)
    with under_way(many.pipeline(fit=fit), "--verbose") as run:
        said, logged = run.communicate(timeout=120)
    assert "29: iteration   1" in logged
    many.run(fit=fit, output={"mask": "threads/{name}.tif"})
    for pair, outcome in zip(json.loads(said)["pairs"], many.outcomes, strict=True):
        assert pair | {"outputs": None} == outcome.as_dict() | {"outputs": None}
    assert [outcome.name for outcome in many.outcomes if outcome.status == "failed"] == ["3"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_batch_leaves_no_process_and_can_go_on(many, stop):
    with under_way(many.pipeline()) as run:
        helpers = helpers_of(run)
        (os.kill if stop == signal.SIGKILL else os.killpg)(run.pid, stop)
        run.wait(120)
        assert "Traceback" not in run.communicate(timeout=60)[1]  # the pipes close when the last process has ended
    if stop != signal.SIGKILL:
        assert run.returncode == 130
        assert not list(many.folder.glob("out/.*"))
        assert not any(helper.is_running() for helper in helpers)
    assert set(many.run()) == {"done", "up_to_date"}


def test_a_batch_outlives_one_of_its_processes(many):
    with under_way(many.pipeline(), "--overwrite") as run:
        helpers_of(run)[0].kill()
        assert run.communicate(timeout=120)[1] == ""
    assert set(many.run()) == {"up_to_date"}


def test_the_notes_of_each_pair_are_shown_and_kept_in_the_table(tmp_path, capsys):
    tiles, scene = Tiles(tmp_path), scenes.optical()
    scene.after[:, :30] = 0
    tiles.add("clean")
    tiles.add("collared", scene=scene)
    tiles.run()
    show_outcome(tiles.outcomes, None, as_json=False, quiet=False)
    assert "collared: After: pixels that are 0 in every band were taken as fill" in capsys.readouterr().out
    rows = csv.DictReader((tmp_path / "out/batch_results.csv").read_text().splitlines())
    assert ["taken as fill" in row["notes"] for row in rows] == [False, True]
