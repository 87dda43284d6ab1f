import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely
from asking import Refused, review
from jobs import PIPELINE, two_changes
from scenes import CRS, TRANSFORM

import geochange
from geochange.errors import InputError
from geochange.workflow.sample import draw_sample


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = two_changes(tmp_path_factory.mktemp("job"), text=PIPELINE + "  classes: out/kinds.tif\n")
    geochange.run(job)
    return job


def test_a_spreadsheet_s_table_keeps_all_but_the_label(job, tmp_path):
    text = 'My sample\r\nX;Y;Reference;Note\r\n500405,0;4999695,0;{};"a;\r\nb"\r\n\r\n500055,0;4999945,0;{}'
    (points := tmp_path / "p.csv").write_bytes(text.format("", "no;é").encode("cp1252"))
    with review(job, samples=points) as page:
        assert page.scene["points"] == [[30, 40], [5, 5]]
        assert page.tell("label", point=0, label=1)["labels"] == [1, 0]
        assert page.tell("label", point=1, label=None)["labels"] == [1, None]
    assert points.read_bytes().decode() == text.format("changed", ";é")


def test_classes_are_labelled_in_a_geopackage_and_the_map_stays_hidden(job, tmp_path):
    kinds, points = job.parent / "out/kinds.tif", tmp_path / "p.gpkg"
    draw_sample(kinds, points, count=300)
    x = pyogrio.raw.read(points)[3][1]
    with review(kinds, samples=points) as page:
        page.tell("label", point=2, label=2)
        assert page.ask("pixel", row=30, col=40).keys() == {"place", "bands", "history"}
        with pytest.raises(Refused, match=r"^404"):
            page.mask()
        name = page.scene["classes"][2]
    columns = pyogrio.raw.read(points)[3]
    assert columns[-1][:4].tolist() == [None, None, name, None] and (columns[1] == x).all()


@pytest.mark.parametrize("labels", [np.array(["no", "no"], object), np.array([0, 0]), np.array([False, False])])
def test_a_geopackage_keeps_all_but_the_label(job, tmp_path, labels):
    points, places = tmp_path / "p.gpkg", shapely.points([TRANSFORM @ (40.5, 30.5), TRANSFORM @ (5.5, 5.5)])
    fields = {"fid": np.array([4, 9]), "plot": np.array([2**53 + 1, 0]), "visited": np.array([True, False])}
    pyogrio.raw.write(
        points, shapely.to_wkb(places), [*fields.values(), labels], [*fields, "Reference"], layer="my 'plots'",
        field_mask=[None, *[np.array([False, True])] * 2, None], geometry_type="Point", crs=CRS,
    )  # fmt: skip
    with review(job, samples=points) as page:
        assert page.tell("label", point=1, label=1)["labels"] == [0, 1]
    with closing(sqlite3.connect(points)) as package:
        rows = package.execute("""SELECT fid, plot, visited FROM "my 'plots'" """).fetchall()
    assert rows == [(4, 2**53 + 1, 1), (9, None, None)]
    assert pyogrio.read_info(points)["dtypes"].tolist() == ["int64", "bool", "object"]
    assert pyogrio.raw.read(points, bbox=places[1].buffer(1).bounds)[3][-1].tolist() == ["changed"]


def test_a_sample_of_another_map_is_refused(job, tmp_path):
    (points := tmp_path / "p.csv").write_text("x,y,reference\n{},{},\n".format(*TRANSFORM @ (-4, 3)))
    with pytest.raises(InputError, match="line 2 is off the map"), review(job, samples=points):
        pass
