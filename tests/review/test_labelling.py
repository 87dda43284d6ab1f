import pyogrio
import pytest
from asking import Refused, review
from jobs import PIPELINE, two_changes
from scenes import TRANSFORM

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


def test_a_sample_of_another_map_is_refused(job, tmp_path):
    (points := tmp_path / "p.csv").write_text("x,y,reference\n{},{},\n".format(*TRANSFORM @ (-4, 3)))
    with pytest.raises(InputError, match="line 2 is off the map"), review(job, samples=points):
        pass
