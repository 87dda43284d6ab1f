"""A unit that the values rule out is refused, since the map would be wrong without a sign of it."""

import numpy as np
import pytest
from scenes import kappa, radar

import geochange

FORMS = {
    "power": lambda power: power,
    "amplitude": np.sqrt,
    "16-bit amplitude": lambda power: (2000 * np.sqrt(power)).astype("uint16"),
    "hundredths of a decibel": lambda power: (1000 * np.log10(power)).astype("int16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_values_are_not_taken_for_decibels(form):
    scene = radar()
    with pytest.raises(geochange.InputError, match="decibels do not"):
        geochange.detect(FORMS[form](scene.before), FORMS[form](scene.after), sar="db")


def test_one_date_in_another_unit_is_refused():
    scene = radar()
    with pytest.raises(geochange.InputError, match="The earlier date is in decibels"):
        geochange.detect(10 * np.log10(scene.before), scene.after, sar="db")


@pytest.mark.parametrize("calibration", [0, 10.5, 60])
def test_decibels_of_any_calibration_are_mapped(calibration):
    scene = radar()
    before, after = (10 * np.log10(date) + calibration for date in (scene.before, scene.after))
    assert kappa(geochange.detect(before, after, sar="db").mask, scene.truth) > 0.85
