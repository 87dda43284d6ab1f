import numpy as np
import pytest

from geochange.outputs.styles import COLOURS
from geochange.report.pictures import date_pictures, shown_bands
from geochange.results import Preview


@pytest.mark.parametrize(
    ("bands", "shown"),
    [
        ("nir Red Green Blue", "Red Green Blue"),
        ("B1 B2 B3 B4 B5", "B4 B3 B2"),
        ("red nir swir2", "swir2 nir red"),
        ("nir swir2", "swir2 nir"),
        ("red nir", "red nir"),
        ("1 2 3", "1 2 3"),
        ("1 2 3 4", "3 2 1"),
        ("pan", "pan"),
    ],
)
def test_bands_are_chosen_by_name(bands, shown):
    names = tuple(bands.split())
    assert [names[place] for place in shown_bands(names)] == shown.split()


def test_haze_is_matched_away_but_change_is_not():
    before = np.random.default_rng(0).uniform(100, 200, (3, 40, 40)).astype(np.float32)
    after, mask = before * 0.7 + 300, np.zeros((40, 40), np.uint8)
    after[:, :10], mask[:10] = 370, 1
    after[:, -1], mask[-1] = np.nan, 255
    pictures = date_pictures(Preview(before, after, before[0], mask, ("red", "green", "blue"), None))
    change = pictures.after.astype(int) - pictures.before
    assert np.abs(change[mask == 0]).max() <= 1 and change[mask == 1].mean() < -80
    assert (pictures.after[-1] == COLOURS[255][:3]).all()


def test_radar_looks_the_same_in_any_unit():
    power = np.random.default_rng(0).gamma(4, 0.02, (2, 2, 30, 30)).astype(np.float32)
    mask = np.zeros((30, 30), np.uint8)
    first, *others = (
        date_pictures(Preview(*dates, power[0, 0], mask, ("VV", "VH"), unit)).after.astype(int)
        for unit, dates in (("power", power), ("amplitude", power**0.5), ("db", 10 * np.log10(power)))
    )
    assert all(np.abs(other - first).max() <= 1 for other in others)
