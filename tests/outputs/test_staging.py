import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from geochange.errors import OutputError
from geochange.outputs.refusals import refuse_inputs
from geochange.outputs.scratch import require_space, sweep
from geochange.outputs.staging import Staging


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return files


def publish(targets, text="new", overwrite=False, inputs=()):
    with Staging(targets, inputs=inputs, overwrite=overwrite) as staging:
        for target in targets:
            staging.draft(target).write_text(text)
        staging.sidecar(targets[-1], Path(f"{targets[-1]}.aux.xml"), text)
        staging.sidecar(targets[-1], targets[-1].with_suffix(".qml"), text)
        staging.commit()


def test_outputs_and_sidecars_arrive_in_new_folders(tmp_path):
    publish([tmp_path / "a/b/d.tif", tmp_path / "a/b/m.tif"])
    assert contents(tmp_path / "a/b") == dict.fromkeys(["d.tif", "m.tif", "m.tif.aux.xml", "m.qml"], "new")


def test_a_failed_job_removes_the_folders_it_made(tmp_path):
    target = tmp_path / "a/b/m.tif"
    with pytest.raises(OutputError, match=r"write.*m\.tif"), Staging([target], inputs=[], overwrite=False) as staging:
        staging.draft(target).write_text("half")
        raise OSError(28, "No space left on device")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_refused_through_any_link(tmp_path, link):
    fill(tmp_path, {"in.tif": "input"})
    link(tmp_path / "in.tif", tmp_path / "alias.tif")
    link(tmp_path / "in.tif", tmp_path / "m.tif.msk")
    for name in ("in.tif", "alias.tif", "m.tif", "new/../in.tif"):
        with pytest.raises(OutputError, match="is an input"):
            refuse_inputs([tmp_path / name], [tmp_path / "missing.tif", tmp_path / "in.tif"])


@pytest.mark.parametrize(
    ("names", "words"),
    [(["old.tif"], "--overwrite"), (["."], "folder"), (["old.tif/m.tif"], "not a folder"), (["a", "a"], "two outputs")],
)
def test_a_bad_target_is_refused_at_once(tmp_path, names, words):
    fill(tmp_path, {"old.tif": "old"})
    with pytest.raises(OutputError, match=words):
        Staging([tmp_path / name for name in names], inputs=[], overwrite=False)


@pytest.mark.parametrize("links", [True, False])
def test_replacing_drops_own_sidecars_and_nothing_else(tmp_path, monkeypatch, links):
    def unsupported(*_, **__):
        raise PermissionError

    if not links:
        monkeypatch.setattr(os, "link", unsupported)
    others = fill(tmp_path, dict.fromkeys(["m.qml", "m_MTL.txt", "m.tif.bak", "n.tif.ovr"], "mine"))
    fill(tmp_path, dict.fromkeys(["m.tif", "m.tif.ovr", "m.tif.msk", "m.tif.aux.xml", "p.gpkg", "p.gpkg-wal"], "old"))
    publish([tmp_path / "p.gpkg", tmp_path / "m.tif"], overwrite=True)
    assert contents(tmp_path) == others | dict.fromkeys(["m.tif", "m.tif.aux.xml", "p.gpkg"], "new")


def test_the_slower_of_two_runs_publishes_nothing(tmp_path):
    targets = [tmp_path / "d.tif", tmp_path / "m.tif"]
    with pytest.raises(OutputError, match="--overwrite"), Staging(targets, inputs=[], overwrite=False) as slow:
        for target in targets:
            slow.draft(target).write_text("slow")
        publish(targets[1:], "fast")
        slow.commit()
    assert contents(tmp_path) == dict.fromkeys(["m.tif", "m.tif.aux.xml", "m.qml"], "fast")


def test_a_failure_while_publishing_puts_the_old_set_back(tmp_path, monkeypatch):
    old, replace = fill(tmp_path, dict.fromkeys(["a.tif", "a.tif.ovr", "c.tif", "m.tif"], "old")), Path.replace

    def failing(source, target):
        if source.name == "c.tif":
            raise OSError(5, "Input/output error")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OutputError, match=r"write.*c\.tif"):
        publish([tmp_path / f"{name}.tif" for name in "abcm"], overwrite=True)
    assert contents(tmp_path) == old


def test_an_interrupt_while_publishing_waits_for_the_whole_set(tmp_path, monkeypatch):
    link = os.link
    monkeypatch.setattr(os, "link", lambda *paths: (link(*paths), signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        publish([tmp_path / "d.tif", tmp_path / "m.tif"])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert set(contents(tmp_path)) == {"d.tif", "m.tif", "m.tif.aux.xml", "m.qml"}


def test_drafts_are_swept_once_their_run_is_dead(tmp_path):
    script = (
        "import sys; from pathlib import Path; from geochange.outputs.staging import Staging; m = Path(sys.argv[1]);"
        "print(Staging([m], inputs=[], overwrite=False).draft(m).write_text('half'), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "m.tif"], **pipes) as run:
        run.stdout.readline()
        sweep(tmp_path)
        assert len(list(tmp_path.glob(".*/m.tif"))) == 1
        run.kill()
    sweep(tmp_path)
    assert contents(tmp_path) == {}


def test_lack_of_space_is_found_before_the_folder_exists(tmp_path):
    require_space(tmp_path / "new", 1, "the mask")
    with pytest.raises(OutputError, match="write the mask"):
        require_space(tmp_path / "new", 10**18, "the mask")
