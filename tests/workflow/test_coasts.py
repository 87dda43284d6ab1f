"""A scene that is mostly sea, through the whole engine, whose first sample then holds little land."""

import numpy as np
from landscapes import ASH, NAMES, WATER, covered, disc, landscape, seen
from scenes import kappa, write_pair

import geochange
from geochange.workflow import fit

LAND, WIDTH = (384, 384), 2560


def test_the_noise_of_a_narrow_coast_is_learnt_from_all_its_land(tmp_path, monkeypatch):
    ground, fire, sea = landscape(0, LAND), disc(200, 200, 60, LAND), WATER * np.ones((LAND[0], WIDTH - LAND[1]))
    dates = seen(*(np.concatenate([date, sea], axis=2) for date in (ground, covered(ground, ASH, fire, 0.8))))
    learn, on_land = fit.learn, []

    def counting(sample, recipe):
        on_land.append(sum(window.valid.size for window in sample if window.left < LAND[1]) / fire.size)
        return learn(sample, recipe)

    monkeypatch.setattr(fit, "learn", counting)
    mask = geochange.detect(*write_pair(tmp_path, *(date.astype("uint16") for date in dates), names=NAMES)).mask.values
    assert on_land[0] < on_land[-1] == 1
    assert kappa(mask[:, : LAND[1]], fire) > 0.95
