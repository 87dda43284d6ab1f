"""Whatever befalls a run of the command, its folder holds one whole result: the old or the new."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import scenes
from pausing import paused_after

OUT = Path("out")
OUTPUTS = [
    "-o",
    "out/m.tif",
    "--polygons",
    "out/m.gpkg",
    "--report",
    "out/m.html",
    "--set",
    "output.summary=out/m.json",
]
FILES = {"m.tif", "m.tif.aux.xml", "m.qml", "m.gpkg", "m.html", "m.json"}
SCENES = {"old": scenes.optical(seed=1), "new": scenes.optical(seed=2, changed=0.2)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, scene in SCENES.items():
        scenes.write_pair(tmp_path / name, scene.before, scene.after, compress="deflate")


@pytest.fixture
def earlier():
    """The contents of a result that is already there."""
    OUT.mkdir()
    for name in FILES:
        (OUT / name).write_text(f"the earlier {name}")
    return contents()


def contents():
    return {path.name: path.is_file() and path.read_bytes() for path in OUT.iterdir()}


def detect(scene, *flags):
    return "detect", f"{scene}/before.tif", f"{scene}/after.tif", *OUTPUTS, "--quiet", *flags


def geochange(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "geochange", *arguments], capture_output=True, text=True, **options)


def paused_while_drafting(*arguments):
    """The run has drafted every output, and published none."""
    return paused_after("geochange.workflow.job", "draft_outputs", *arguments)


def assert_whole_result_of(scene):
    mask, summary = scenes.read("out/m.tif"), json.loads(Path("out/m.json").read_text())
    assert contents().keys() == FILES
    assert scenes.kappa(mask, SCENES[scene].truth) > 0.9
    assert summary["pixels"]["changed"] == (mask == 1).sum()
    assert f"{scene}/after.tif" in Path("out/m.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_an_interrupted_run_leaves_the_earlier_result_and_nothing_else(earlier, stop):
    with paused_while_drafting(*detect("new", "--overwrite")) as run:
        run.send_signal(stop)
        run.wait(120)
        assert run.stderr.read().strip() == "Interrupted. No output was left half written."
    assert run.returncode == 130
    assert contents() == earlier


def test_a_killed_run_leaves_the_earlier_result_and_the_next_run_tidies_up(earlier):
    with paused_while_drafting(*detect("new", "--overwrite")) as run:
        run.kill()
    assert contents().items() > earlier.items()
    assert geochange(*detect("new", "--overwrite")).returncode == 0
    assert_whole_result_of("new")


@pytest.mark.parametrize(("flags", "status", "winner"), [((), 1, "old"), (("--overwrite",), 0, "new")])
def test_two_runs_to_one_path_never_mix_their_outputs(flags, status, winner):
    with paused_while_drafting(*detect("new", *flags)) as slower:
        assert geochange(*detect("old", *flags)).returncode == 0
        said = slower.communicate(timeout=120)[1]
    assert (slower.returncode, "already exists" in said) == (status, bool(status))
    assert_whole_result_of(winner)


@pytest.mark.parametrize(
    "damaged",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut short"),
        pytest.param(lambda data: data[:40_000] + bytes(20_000) + data[60_000:], id="zeros in the middle"),
    ],
)
def test_a_damaged_input_is_named_and_the_earlier_result_kept(earlier, damaged):
    after = Path("new/after.tif")
    after.write_bytes(damaged(after.read_bytes()))
    done = geochange(*detect("new", "--overwrite"))
    assert done.returncode == 1
    assert "new/after.tif" in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert contents() == earlier


@pytest.mark.parametrize("arguments", [detect("new", "--overwrite"), ("demo", "out/demo")], ids=["detect", "demo"])
def test_a_write_that_fails_part_way_leaves_the_folder_as_it_was(earlier, arguments):
    done = geochange(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)))
    assert done.returncode == 1
    assert "Cannot write" in done.stderr
    assert contents() == earlier


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_is_refused(earlier):
    OUT.chmod(0o555)
    done = geochange(*detect("new", "--overwrite"))
    OUT.chmod(0o755)
    assert (done.returncode, "read-only" in done.stderr) == (1, True)
    assert contents() == earlier
