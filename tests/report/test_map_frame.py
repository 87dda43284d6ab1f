import pyproj
import pytest
from affine import Affine

from geochange.grid import Grid
from geochange.report.map_frame import MapFrame

UTM = Affine(10, 0, 4e5, 0, -10, 5e6)


@pytest.mark.parametrize(
    ("crs", "transform", "north"),
    [
        (32633, UTM, 0.9),
        (32633, UTM @ Affine.rotation(90), -89.1),
        (32633, UTM @ Affine.scale(1, -1), 179.1),
        (4326, Affine(0.001, 0, 179.5, 0, -0.001, 60.3), 0),
        (3857, Affine(30, 0, -8e6, 0, -30, -7e6), 0),
    ],
)
def test_the_marks_are_where_they_say(crs, transform, north):
    frame = MapFrame.of(Grid(600, 1000, transform, pyproj.CRS(crs).to_wkt()))
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
    assert len(frame.bottom) >= 2 and frame.left
    marks = [((1000 * at, 600), text) for at, text in frame.bottom] + [((0, 600 * at), text) for at, text in frame.left]
    for pixel, text in marks:
        number, side = text.split("°")
        true = to_degrees(*transform @ pixel)[side in ("N", "S")]
        assert (true - float(number) * (-1 if side in ("S", "W") else 1) + 180) % 360 == pytest.approx(180, abs=1e-5)
    share, text = frame.bar
    ends = (to_degrees(*transform @ (500 + side * 500 * share, 300)) for side in (-1, 1))
    metres = pyproj.Geod(ellps="WGS84").inv(*next(ends), *next(ends))[2]
    assert (metres, text[-2:]) == (pytest.approx(1000 * float(text[:-3]), rel=1e-3), "km")
    assert frame.north == pytest.approx(north, abs=0.2)


def test_a_plain_image_has_pixel_numbers_and_no_scale():
    frame = MapFrame.of(Grid(200, 400, Affine.identity(), None))
    assert (frame.aspect, frame.bar) == (2, None)
    assert (pytest.approx(0.25), "100") in frame.bottom
