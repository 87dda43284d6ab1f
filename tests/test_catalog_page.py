"""docs/catalogs.md, followed as it is written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pystac
from scenes import kappa, read

from geochange.config.load import load_pipeline

PAGE = (Path(__file__).parents[1] / "docs/catalogs.md").read_text(encoding="utf-8")


def test_from_an_outline_and_dates_to_a_dated_map(tmp_path):
    said = ""
    for command in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].replace("\\\n", "").splitlines():
        said += subprocess.check_output([sys.executable, "-m", *shlex.split(command)], cwd=tmp_path, text=True)
    trial = tmp_path / "trial"
    days = [item.id for item in pystac.read_file(trial / "catalog.json").get_items()]
    assert len(days) == 18 and all(f"scenes/{day}.json" in said for day in days[-6:])
    when, burnt = read(trial / "out/when.tif"), read(trial / "truth.tif") == 1
    assert kappa(when > 0, burnt) > 0.8
    assert (when[burnt & (when > 0)] == 20250720).mean() > 0.9
    mask = read(trial / "out/change.tif")
    assert not (mask == 255).any() and kappa(mask, read(trial / "truth.tif")) > 0.8
    (trial / "page.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert load_pipeline(trial / "page.yaml").jobs == load_pipeline(trial / "pipeline.yaml").jobs
