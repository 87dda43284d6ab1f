"""The commands as a shell sees them: streams and exit statuses."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import scenes

COMMAND = sys.executable, "-m", "geochange"
DETECT = "detect", "before.tif", "after.tif", "-o", "m.tif"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.write_pair(tmp_path, *scenes.optical()[:2])
    Path("batch.yaml").write_text(
        "before: before.tif\nafter: after.tif\noutput: {mask: '{name}.tif'}\n"
        "pairs: [{name: 北}, {name: lost, after: absent.tif}]\n",
        encoding="utf-8",
    )


def geochange(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.run([*COMMAND, *arguments], **streams | options)


def test_the_closing_summary_gives_area_share_threshold_and_files():
    done, said = geochange(*DETECT), json.loads(geochange(*DETECT, "--json").stdout)
    assert (done.returncode, done.stderr, said["status"]) == (0, "", "up_to_date")
    hectares = (scenes.read("m.tif") == 1).sum() / 100
    assert float(re.match(r"Changed: ([\d.]+) ha, [\d.]+% of the seen", done.stdout)[1]) == pytest.approx(
        hectares, 0.002
    )
    assert re.search(rf"(?s)threshold +{said['threshold']:.6g} .*mask +m\.tif", done.stdout)


def test_verbose_gives_a_line_for_each_iteration_beside_the_json():
    done = geochange(*DETECT, "--verbose", "--json")
    lines = done.stderr.splitlines()
    assert len(lines) == json.loads(done.stdout)["iterations"] + 1
    assert all(word in lines[-1] for word in ("prior", "mean", "variance", "log-likelihood"))


def test_quiet_prints_errors_only():
    done = geochange("run", "batch.yaml", "--quiet")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"lost failed: .*absent\.tif.*\n", done.stderr)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("detect", "before.tif", "absent.tif", "-o", "m.tif"), 1, "absent.tif"),
        (DETECT[:3], 2, "--output"),
        ((*DETECT, "--chunk", "0"), 2, "--chunk"),
        ((*DETECT, "--set", "normalise=none"), 2, "normalize"),
        (("check", "absent.yaml"), 2, "absent.yaml"),
    ],
)
def test_a_failure_has_its_status_a_short_message_and_json(arguments, status, words):
    done = geochange(*arguments, "--json")
    said = json.loads(done.stdout)
    assert (done.returncode, said["status"]) == (status, "failed")
    assert words in said["error"] in done.stderr
    assert len(done.stderr.splitlines()) <= 3


def test_a_reader_that_has_gone_does_not_stop_the_job():
    reading, writing = os.pipe()
    os.close(reading)
    assert geochange(*DETECT, "--verbose", stdout=writing, stderr=writing).returncode == 0
    os.close(writing)
    assert Path("m.tif").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_json_that_cannot_be_saved_is_a_failure():
    with Path("/dev/full").open("w") as full:
        done = geochange(*DETECT, "--json", stdout=full)
    assert done.returncode == 1
    assert done.stderr.startswith("Cannot write to standard output")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_scores_that_cannot_be_saved_are_a_failure():
    scenes.write("truth.tif", scenes.optical().truth.astype("uint8"))
    with Path("/dev/full").open("w") as full:
        done = geochange("assess", "truth.tif", "--reference", "truth.tif", stdout=full)
    assert done.returncode == 1
    assert done.stderr.startswith("Cannot write to standard output")


def test_no_change_in_one_direction_points_to_the_order_of_the_dates():
    scenes.write_pair(Path(), *scenes.radar()[:2])
    done = geochange("detect", "after.tif", "before.tif", "-o", "m.tif", "--sar", "power", "--direction", "decrease")
    assert done.stdout.startswith("No change found")
    assert "check the order of the dates" in done.stdout


def test_a_narrow_encoding_loses_no_result():
    done = geochange("run", "batch.yaml", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.stdout.startswith(r"\u5317: Changed")
    assert "Pairs: 1 done, 1 failed. Table: batch_results.csv" in done.stdout


def test_a_terminal_shows_bars_and_standard_output_stays_json():
    screen, terminal = pytest.importorskip("pty").openpty()
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([*COMMAND, *DETECT, "--json"], **options) as job:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how a terminal ends
            while more := os.read(screen, 4096):
                shown += more
        assert json.load(job.stdout)["status"] == "done"
    os.close(screen)
    assert re.search(rb"(?s)difference.*100%.*classify", shown)


def test_a_fixed_cut_is_shown_with_its_sign():
    flags = "--bands", "2", "--set", "decision.delta=-300"
    done = subprocess.run([*COMMAND, *DETECT, *flags], capture_output=True, text=True, check=True)
    assert "delta below -300 (given)" in done.stdout
