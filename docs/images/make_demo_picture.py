"""Run the demo pipeline and draw demo.png from its result: `python docs/images/make_demo_picture.py`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import rasterio
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import geochange
from geochange.report.pictures import date_pictures, mask_picture
from geochange.report.plots import GREY, INK, RED
from geochange.results import Preview

PROJECT = Path(__file__).resolve().parents[2]


def read(name: str | Path):
    with rasterio.open(PROJECT / name) as file:
        return file.read(), file.descriptions


with TemporaryDirectory() as folder:
    path = Path(folder, "change.tif")
    geochange.run(PROJECT / "pipelines/demo.yaml", set=["output=", "zones=", f"output.mask={path}"])
    mask = read(path)[0][0]
before, bands = read("data_samples/burn/before.tif")
after, _ = read("data_samples/burn/after.tif")
dates = date_pictures(Preview(before.astype("float32"), after.astype("float32"), mask, mask, bands, None))

figure = Figure(figsize=(12, 4.45), layout="constrained")
panels = figure.subplots(1, 3)
for panel, title in zip(panels, ("Before (simulated)", "After a wildfire (simulated)", "Change found"), strict=True):
    panel.set_title(title, loc="left", color=INK, fontsize=14)
    panel.set_axis_off()
panels[0].imshow(dates.before)
panels[1].imshow(dates.after)
panels[2].imshow(dates.after.mean(axis=2), cmap="gray", vmin=-60, vmax=255)
panels[2].imshow(mask_picture(mask), alpha=0.9)
key = [
    Patch(color=RED, label="Changed"),
    Patch(facecolor=GREY, edgecolor="white", hatch="///", label="Not seen (cloud)"),
]
panels[2].legend(handles=key, loc="lower right", framealpha=0.95, edgecolor="none", fontsize=11)
figure.savefig(Path(__file__).with_name("demo.png"), dpi=105)
