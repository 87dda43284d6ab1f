"""On the sample scenes, a target leaves another kind of event alone."""

from pathlib import Path

import pytest

import geochange

SAMPLES = Path(__file__).parents[2] / "data_samples"
BURN, FLOOD = ([SAMPLES / name / f"{date}.tif" for date in ("before", "after")] for name in ("burn", "flood"))
CLEARING = sorted((SAMPLES / "landsat").glob("LC08*"))


@pytest.mark.parametrize(
    ("pair", "own", "other", "settings"),
    [
        (CLEARING, "vegetation_loss", "burn", {}),
        (BURN, "vegetation_loss", "flood", {"bands": ["blue", "green", "red", "nir"]}),
        (FLOOD, "flood", "vegetation_loss", {"sar": "power"}),
    ],
    ids=["a clearing is no burn", "a burn in four bands is no flood", "a radar flood is no clearing"],
)
def test_a_target_leaves_another_event_alone(pair, own, other, settings):
    event, mapped = (geochange.detect(*pair, target=target, **settings).mask.values == 1 for target in (own, other))
    assert event.sum() > 1000
    assert mapped[event].mean() < 0.1


def test_optical_bands_are_not_taken_for_radar():
    with pytest.raises(geochange.GeochangeError, match="not radar"):
        geochange.detect(*BURN, sar="power")
