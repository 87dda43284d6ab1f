import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rasterio

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial_runs_and_ends_near_the_true_area(tmp_path):
    steps = [
        code if language == "sh" else f"cat > label.py <<'END'\n{code}END\n"
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", TUTORIAL, re.DOTALL)
    ]
    steps.append("geochange assess out/change.tif --samples points.csv --json > area.json")
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", "".join(steps)], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "(95% interval)" in done.stdout
    folder = tmp_path / "fire"
    assert all((folder / name).exists() for name in re.findall(r"`(out/\S+)`", TUTORIAL))
    with rasterio.open(folder / "truth.tif") as truth, rasterio.open(folder / "out/change.tif") as mask:
        burnt = ((truth.read(1) == 1) & (mask.read(1) != 255)).sum() * truth.res[0] ** 2
    said = json.loads((folder / "area.json").read_text())
    assert said["changed_area_m2"] == pytest.approx(burnt, rel=0.05, abs=2 * said["changed_area_ci95_m2"])
    rows = list(csv.DictReader((folder / "out/areas.csv").read_text("utf-8-sig").splitlines()))
    graded = [row for row in rows if row["class"] in ("low", "moderate_low", "moderate_high", "high")]
    assert len(graded) == 12
    assert sum(float(row["area_m2"]) for row in graded) == pytest.approx(said["mapped_area_m2"])
