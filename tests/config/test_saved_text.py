"""Pipelines and tables as Excel and Notepad save them."""

import random

import pytest

from geochange.config.load import load_pipeline
from geochange.config.table import read_table, read_text
from geochange.errors import GeochangeError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
PIPELINE = "before: a/{name}.tif\nafter: b/{name}.tif\noutput: {mask: 'out/{name}.tif'}\npairs: pairs.csv\n"


def batch(folder, table, encoding="utf-8"):
    (folder / "p.yaml").write_bytes(f"# Forêt\r\n{PIPELINE}".encode(encoding))
    (folder / "pairs.csv").write_bytes(table.encode(encoding))
    return load_pipeline(folder / "p.yaml").jobs


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_short_text_reads_as_it_was_typed(tmp_path, encoding):
    rng = random.Random(0)
    words = ["forêt", "Müller", "São", "año", "Øst", "m²", "€", "É", "“a”", "45°", "12;3", "x,y", "a.tif", "\r\n"]
    words += [] if encoding == "cp1252" else ["лес", "森林", "🔥", "Łódź", "\N{RIGHT-TO-LEFT MARK}"]
    for _ in range(150):
        text = "name " + rng.choice(" ;/").join(rng.choices(words, k=rng.randint(1, 12)))
        (tmp_path / "a.txt").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a.txt", 1000) == text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_batch_saved_by_a_french_excel(tmp_path, encoding, caplog):
    table = "name;after.scale;min_area_m2;bands;Remarque;\r\nforêt;2,75E-05;1 200,5;2,3;déjà vu;\r\n"
    (job,) = batch(tmp_path, table, encoding)
    assert (job.name, job.after.scale, job.min_area_m2, job.after.bands) == ("forêt", 2.75e-5, 1200.5, (2, 3))
    assert "remarque" in caplog.text


@pytest.mark.parametrize("column", ["befor", "min_area", "after nodata", "nodata", "after.clouds", "threshold"])
def test_a_column_that_may_be_meant_as_a_key_is_refused(tmp_path, column):
    with pytest.raises(GeochangeError, match="unknown key"):
        batch(tmp_path, f"name,{column}\nnorth,1\n")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("x;y\n12,000;5", [12, 5]),
        ("x,y\n12.000,5", [12, 5]),
        ("x;y\n12.000;45.1234", [12, 45.1234]),
        ("x;y\n500.005;5.000.040", [500_005, 5_000_040]),
        ("x;y\n0.125;1.234,5", [0.125, 1234.5]),
        ('x,y\n"500,005","5,000,040.5"', [500_005, 5_000_040.5]),
        ("x\ty\n12,000\t45,1234", [12, 45.1234]),
    ],
)
def test_a_table_shows_what_its_marks_mean(tmp_path, table, expected):
    (tmp_path / "a.csv").write_text(table)
    (row,) = read_table(tmp_path / "a.csv", ["x", "y"], lambda _: True)
    assert [float(row["x"]), float(row["y"])] == expected


@pytest.mark.parametrize("table", ["name;min_area_m2\na;12.000", 'name,min_area_m2\na,"12,000"'])
def test_a_number_that_could_be_two_is_refused(tmp_path, table):
    with pytest.raises(GeochangeError, match=r"pairs.csv:2: min_area_m2: 12.000 is ambiguous.*Write 12000"):
        batch(tmp_path, table)


def test_decimal_commas_in_a_pipeline(tmp_path):
    (tmp_path / "p.yaml").write_text("before: a.tif\nafter:\n  path: b.tif\n  scale: 0,001\noutput.mask: m.tif\n")
    (job,) = load_pipeline(tmp_path / "p.yaml", ["context.beta=1,5"]).jobs
    assert (job.after.scale, job.context.beta) == (0.001, 1.5)
    with pytest.raises(GeochangeError, match="5,000 is ambiguous"):
        load_pipeline(tmp_path / "p.yaml", ["min_area_m2=5,000"])


def table_with(tmp_path, column, cell):
    (tmp_path / "pairs.csv").write_text(f'name,before,after,{column}\nnorth,a.tif,b.tif,"{cell}"\n')
    (tmp_path / "p.yaml").write_text("pairs: pairs.csv\noutput: {mask: '{name}.tif'}\n")
    return load_pipeline(tmp_path / "p.yaml").jobs[0]


@pytest.mark.parametrize("day", ["13/08/2024", "8/13/2024", "13.08.2024", "2024/08/13", "13 Aug 2024", "13-Aug-2024"])
def test_a_day_may_be_spelt_as_a_spreadsheet_saves_it(tmp_path, day):
    assert table_with(tmp_path, "after.date", day).after.date == "2024-08-13"


def test_a_day_that_could_be_two_is_refused(tmp_path):
    with pytest.raises(GeochangeError, match=r"pairs\.csv:2.*2024-02-09 or 2024-09-02"):
        table_with(tmp_path, "after.date", "02/09/2024")


@pytest.mark.parametrize("column", ["Remarks", "task", "land", "notes"])
def test_a_column_of_the_analyst_s_own_is_left_out(tmp_path, column):
    assert table_with(tmp_path, column, "checked").name == "north"
