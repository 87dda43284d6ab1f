import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from geochange.config.inputs import Box, Mask, Source
from geochange.config.load import build_job, build_pipeline, load_pipeline, to_yaml
from geochange.errors import PipelineError

PAIR = "before: a.tif\nafter: b.tif\noutput: {mask: m.tif}\n"
EVERYTHING = """\
name: north
before:
  bands: {red: B04.jp2, nir: B08.jp2}
  mask: {path: clouds.tif, values: [1, 2], bits: 3}
after:
  path: scenes/2024.tif
  bands: [2, B03]
  nodata: 0
  scale: 2e-5
  offset: -0.1
  mask: {band: SCL, kind: Sentinel2_SCL, keep: [Snow], buffer: 0}
aoi: {bounds: [1, 2, 3, 4], crs: 4326}
preset: bruzzone2000
coregister: AUTO
difference: {index: [nir, red], direction: decrease}
em: {max_iter: 20, tol: 1e-6}
decision: {threshold: 2.1}
context: {beta: 1}
min_area_m2: 5000
output: {mask: out/{name}.tif, summary: ~/s.json}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "p.yaml").write_bytes(text.encode())
        return load_pipeline(tmp_path / "p.yaml", overrides)

    return load


def test_every_kind_of_value(load, tmp_path):
    (job,) = load(EVERYTHING).jobs
    assert job.before.bands == {"red": f"{tmp_path}/B04.jp2", "nir": f"{tmp_path}/B08.jp2"}
    assert (job.before.mask.removed_values, job.before.mask.removed_bits) == ((1, 2), (3,))
    assert (job.after.bands, job.after.nodata, job.after.scale) == ((2, "B03"), 0, 0.00002)
    assert job.after.mask.removed_values == (0, 1, 3, 8, 9, 10)
    assert job.aoi == Box(bounds=(1, 2, 3, 4), crs="EPSG:4326")
    assert (job.difference.method, job.difference.index) == ("index", ("nir", "red"))
    assert job.output.paths() == {"mask": tmp_path / "out/north.tif", "summary": Path.home() / "s.json"}


def test_explicit_keys_win_over_the_preset(load):
    (job,) = load(EVERYTHING).jobs
    assert (job.preset, job.normalize, job.em.alpha, job.decision.no_change_test) == (
        "bruzzone2000",
        "none",
        0.5,
        False,
    )
    assert (job.coregister, job.context.beta, job.em.max_iter) == ("auto", 1, 20)


def test_the_kinds_remove_cloud_cirrus_shadow_and_snow():
    assert Mask(path="T33_SCL_20m.jp2").removed_values == (0, 1, 3, 8, 9, 10, 11)
    assert Mask(band="QA_PIXEL").removed_bits == (0, 1, 2, 3, 4, 5)
    assert Mask(path="HLS.S30.Fmask.tif").removed_bits == (1, 2, 3, 4)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PAIR.replace("\n", "\r\n"),
        "---\n# a pair\n" + PAIR + "aoi:\nem:\ncontext: {beta: }\nsar: none\npairs:\n...\n",
        "before: ./a.tif\nafter: {path: 'b.tif'}\noutput.mask: m.tif\ndifference: {method: CVA}",
        '{"before": "a.tif", "after": "b.tif", "output": {"mask": "m.tif"}, "aoi": null}',
        "before: &date {path: a.tif}\nafter: {<<: *date, path: b.tif}\noutput: {mask: m.tif}",
    ],
)
def test_a_pipeline_as_typed(load, text):
    assert load(text).jobs[0].model_dump() == load(PAIR).jobs[0].model_dump()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("https://h/a.tif?sig=1", "https://h/a.tif?sig=1"),
        ("/vsis3/bucket/a.tif", "/vsis3/bucket/a.tif"),
        ("zip+https://h/a.zip!b.tif", "zip+https://h/a.zip!b.tif"),
        ("/vsizip//vsicurl/https://h/a.zip/b.tif", "/vsizip//vsicurl/https://h/a.zip/b.tif"),
        ("zip://a.zip!b.tif", "zip://HERE/a.zip!b.tif"),
        ("/vsizip/a.zip/b.tif", "/vsizip/HERE/a.zip/b.tif"),
        ("/vsizip/{a.bin}/b.tif", "/vsizip/{HERE/a.bin}/b.tif"),
        ('NETCDF:"f.nc":v', 'NETCDF:"HERE/f.nc":v'),
        ("netcdf:f.nc:v", "netcdf:HERE/f.nc:v"),
        ('HDF5:"f.h5"://a/b', 'HDF5:"HERE/f.h5"://a/b'),
        ("GTIFF_DIR:2:a.tif", "GTIFF_DIR:2:HERE/a.tif"),
        ("vrt://a.tif?bands=1", "vrt://HERE/a.tif?bands=1"),
        ("2024-01-01T10:30.tif", "HERE/2024-01-01T10:30.tif"),
        ("x/../após [2024] #1 & 50%.TIF", "HERE/após [2024] #1 & 50%.TIF"),
    ],
)
def test_only_the_local_file_in_a_name_is_made_absolute(load, tmp_path, given, expected):
    assert load(PAIR, f"before={given}").jobs[0].before.path == expected.replace("HERE", str(tmp_path))


def test_the_parent_of_a_linked_folder_is_the_real_one(tmp_path):
    (tmp_path / "real/jobs").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real/jobs")
    (tmp_path / "link/p.yaml").write_text(PAIR.replace("a.tif", "../a.tif"))
    assert load_pipeline(tmp_path / "link/p.yaml").jobs[0].before.path == f"{tmp_path}/real/a.tif"


def test_overrides_reach_through_shorthands(load, tmp_path):
    overrides = (
        "after.nodata=.nan",
        "after.mask=SCL.tif",
        "after.mask.buffer=0",
        "bands=[1, nir]",
        "sar=",
        "aoi=-1,2,3,4",
    )
    (job,) = load(PAIR + "sar: db\n", *overrides, "before.bands.red=3", "compute.scheduler=dask.json").jobs
    assert (job.after.path, job.after.bands, job.before.bands) == (f"{tmp_path}/b.tif", (1, "nir"), {"red": 3})
    assert math.isnan(job.after.nodata)
    assert job.after.mask == Mask(path=tmp_path / "SCL.tif", kind="sentinel2_scl", buffer=0)
    assert (job.sar, job.aoi.bounds, job.compute.scheduler) == (None, (-1, 2, 3, 4), f"{tmp_path}/dask.json")


FAULTS = [
    ("em:\n  tol: 1\n  alfa: 1", 6, "unknown key 'em.alfa'. Did you mean 'alpha'?"),
    ("beta: 1", 4, "Did you mean context.beta?"),
    ("before: c.tif", 4, "'before' is repeated from line 1"),
    ("output.mask: c.tif", 4, "'output.mask' is repeated"),
    ("em:\n  alpha: 2", 5, "em.alpha: should be less than 1, not '2'."),
    ("em: {tol: '0,5,1'}", 4, "em.tol: should be a valid number, not '0,5,1'."),
    ("em: 3", 4, "em: should hold keys"),
    ("context: {beta: nan}", 4, "finite"),
    ("sar: linear", 4, "'amplitude', 'power' or 'db'"),
    ("difference: {index: nbr}\nsar: db", 5, "sar: selects the log-ratio"),
    ("difference: {method: index}", 4, "needs an index"),
    ("difference:\n  method: cva\n  index: nbr", 6, "difference.index: has no use"),
    ("difference: {index: nvdi}", 4, "should be ndvi, nbr"),
    ("difference: {method: mad, direction: increase}", 4, "no meaning"),
    ("image: d.tif", 4, "one or the other"),
    ("bands: [0, 1]", 4, "numbered from 1"),
    ("bands: [2, 2]", 4, "twice"),
    ("aoi: [3, 2, 1, 4]", 4, "west below east"),
    ("aoi: [1, 2, 3]", 4, "four numbers"),
    ("after.mask: clouds.tif", 4, "after.mask: does not say what to remove"),
    ("after.mask: {path: SCL.tif, keep: [snw]}", 4, "Did you mean 'snow'?"),
    ("after.scale: 0", 4, "cannot be 0"),
    ("output.plot: x/../M.TIF", 4, "output.mask and output.plot have the same output path"),
    ("output.plot: s3://me:SECRET@bucket/a.png", 4, "must be a local file"),
    ("output.plot: out/", 4, "is a folder"),
    ("output.plot: {name}.png", 4, "there is no name"),
    ("output.table: t.csv", 4, "is for a batch"),
    ('aoi: "C:\\temp\\aoi.shp"', 4, "single quotes"),
    ("aoi: [unclosed\n\n", 4, "not valid YAML"),
    ("em:\n\ttol: 1", 5, "not tabs"),
    ("aoi: !!python/object/apply:str [a]", 4, "no YAML tags"),
    ("---\nsar: db", 5, "second document"),
    ("aoi: &a [*a]", 4, "no earlier anchor"),
    ("aoi: " + "[" * 50_000, 4, "limit of 16 levels"),
    ("pairs: [&a0 [x]" + "".join(f", &a{n + 1} [{f'*a{n},' * 10}]" for n in range(12)) + "]", 4, "limit of 100,000"),
    ("#" * (2 << 20), 1, "limit of 2 MB"),
    ("https://me:SECRET@h/a?sig=SECRET: 1", 4, "unknown key"),
    ("sar: https://h/a?sig=SECRET", 4, "not 'https://h/a'"),
]


@pytest.mark.parametrize(("extra", "line", "words"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_is_named_with_its_line(load, tmp_path, extra, line, words):
    with pytest.raises(PipelineError) as caught:
        load(PAIR + extra)
    assert str(caught.value).startswith(f"{tmp_path}/p.yaml:{line}: ")
    assert words in str(caught.value)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "overrides", "words"),
    [
        ("", [], "p.yaml:1: a pipeline holds keys"),
        ("before: a.tif\noutput: {mask: m.tif}", [], "p.yaml:1: after: is required"),
        ("before: a.tif\nafter: b.tif", [], "output.mask: is required"),
        (PAIR, ["after.path=", "after.bands=1"], "after: names no file"),
        (PAIR, ["after.path=", "after.bands.red=1"], "band numbers but no file"),
        (PAIR + "before.bands: 1\nafter.bands: 1", ["bands=2"], "^--set bands: bands: has no effect"),
        (PAIR, ["em.tol"], "^--set em.tol: write key=value"),
        (PAIR, ["contxt.beta=1"], "^--set contxt.beta: unknown key 'contxt'. Did you mean 'context'"),
        (PAIR, ["compute.workers=0"], "^--set compute.workers: .*greater than or equal to 1"),
    ],
)
def test_what_is_missing_or_wrongly_set(load, text, overrides, words):
    with pytest.raises(PipelineError, match=words):
        load(text, *overrides)


def test_flags_and_keywords_start_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipeline = build_pipeline({"image": "d.tif", "sar": None, "output.mask": Path("m.tif"), "compute": {"chunk": 64}})
    assert (pipeline.jobs[0].image.path, pipeline.compute.chunk, pipeline.batch) == (f"{tmp_path}/d.tif", 64, False)
    job = build_job({"after": Source(nodata=0), "bands": np.array([2, 3]), "aoi": Path("a.gpkg")})
    assert (job.before, job.after.nodata, job.after.bands, job.aoi) == (None, 0, (2, 3), f"{tmp_path}/a.gpkg")
    with pytest.raises(PipelineError, match=r"^unknown key 'normalise'\. Did you mean 'normalize'"):
        build_job({"normalise": "none"})


def test_a_job_written_out_repeats_the_run_without_its_secrets(load):
    (job,) = load(EVERYTHING, "name=007").jobs
    assert load(to_yaml(job)).jobs[0].model_dump() == job.model_dump()
    assert "SECRET" not in to_yaml(load(PAIR, "after=https://me:SECRET@h/a.tif?sig=SECRET").jobs[0])


def test_a_mutated_pipeline_loads_or_is_refused(load):
    rng = random.Random(0)
    pieces = [*"[]{}:,-&*!|>'\"#%?~.\n\t\0 ", "{name}", "<<: ", "none", "1e999", "\n  ", "[[1]]", "{a: b}", ""]
    for _ in range(300):
        text = rng.choice([EVERYTHING, PAIR + "pairs: [{name: a, aoi: b}]\nfit: shared\n"])
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 5]) :]
        try:
            jobs = load(text).jobs
        except PipelineError as error:
            assert "p.yaml:" in str(error)
        else:
            assert jobs[0].output.mask.is_absolute()


def test_flags_do_not_pay_for_the_yaml_parser():
    code = "import sys, geochange.config.load as c; c.build_job({}); sys.exit('ruamel.yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
