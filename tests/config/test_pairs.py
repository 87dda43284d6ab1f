import pytest

from geochange.config.load import load_pipeline
from geochange.errors import PipelineError

TOP = "before: {path: {name}/a.tif, nodata: 0}\nafter: {name}/b.tif\noutput:\n  mask: out/{name}.tif\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, table=""):
        (tmp_path / "p.yaml").write_text(text)
        (tmp_path / "pairs.csv").write_text(table)
        return load_pipeline(tmp_path / "p.yaml", overrides)

    return load


def test_a_pair_overrides_the_top_level_and_set_overrides_both(load, tmp_path):
    pairs = "pairs:\n- {name: a}\n- {name: b, before: c.tif, sar: none, em: {tol: 1, max_iter: 2}}\n"
    pipeline = load(TOP + "sar: db\n" + pairs, "em.tol=3")
    first, second = pipeline.jobs
    assert (first.before.path, first.sar, first.em.tol) == (f"{tmp_path}/a/a.tif", "db", 3)
    assert (second.before.path, second.before.nodata, second.sar) == (f"{tmp_path}/c.tif", 0, None)
    assert (second.em.tol, second.em.max_iter) == (3, 2)
    assert (pipeline.batch, pipeline.fit, pipeline.table) == (True, "separate", tmp_path / "out/p_results.csv")


def test_names_stay_as_typed(load, tmp_path):
    names = ["007", "2024-01-01", "1e5", "1.10", "no", "true", "0x1F", "=a", "2024/north"]
    jobs = load(TOP + "pairs:\n" + "".join(f"  - name: {name}\n" for name in names)).jobs
    assert [(job.name, job.output.mask) for job in jobs] == [(name, tmp_path / f"out/{name}.tif") for name in names]


def test_pairs_from_a_spreadsheet(load, tmp_path):
    table = "Name;Before;after.nodata;bands\n007;x.tif;-9999;2,3\n\n008;;;\n"
    pipeline = load(TOP + "pairs: pairs.csv\nfit: Shared", table=table)
    first, second = pipeline.jobs
    assert (first.name, first.before.path, first.after.nodata) == ("007", f"{tmp_path}/x.tif", -9999)
    assert (first.after.bands, second.before.path, second.after.bands) == ((2, 3), f"{tmp_path}/008/a.tif", None)
    assert (pipeline.fit, pipeline.files) == ("shared", (tmp_path / "p.yaml", tmp_path / "pairs.csv"))


def test_thousands_of_pairs(load):
    assert len(load(TOP + "pairs: pairs.csv", table="name\n" + "\n".join(map(str, range(3000)))).jobs) == 3000


def test_the_default_table_is_never_the_table_of_pairs(load, tmp_path):
    (tmp_path / "p_results.csv").write_text("name\na\n")
    pipeline = load(TOP + "pairs: p_results.csv", "output.mask={name}.tif")
    assert pipeline.table.parent == tmp_path
    assert pipeline.table not in pipeline.files


@pytest.mark.parametrize(
    ("pairs", "table", "words"),
    [
        ("[]", "", "p.yaml:5: pairs: lists 0 pairs"),
        ("[a.tif, b.tif]", "", "p.yaml:5: pairs: must be a CSV file, or a list"),
        ("gone.csv", "", "p.yaml:5: pairs: there is no file"),
        ("\n- name: a\n- after: b", "", "p.yaml:7: this pair has no name"),
        ("\n- name: a\n- name: a", "", "p.yaml:7: two pairs are named 'a'"),
        ("\n- name: a\n- name: A", "", "'a' and output.mask of 'A' have the same output path"),
        ("\n- name: a\n- {name: b, output.plot: out/x/../a.tif}", "", "p.yaml:7: .*same output path"),
        ("[{name: a}, {name: b}]\noutput.summary: s.json", "", "p.yaml:6: .*Put {name} in each path"),
        ("[{name: a}]\noutput.table: out/a.tif", "", "p.yaml:6: .*same output path"),
        ("[{name: ../a}]", "", "p.yaml:5: name: .*out of its folder"),
        ("[{name: /etc/a}]", "", "out of its folder"),
        ("[{name: a, compute: {workers: 1}}]", "", "is for all pairs"),
        ("[{name: a}, {name: b, sar: db}]\nfit: shared", "", "differ in sar"),
        ("pairs.csv", "name,befor\na,b\n", r"pairs.csv:\d: unknown key 'befor'. Did you mean 'before'"),
        ("pairs.csv", "name,em.tol\na,1\nb,x\n", "pairs.csv:3: em.tol: should be a valid number"),
        ("pairs.csv", "before,after\na,b\n", "pairs.csv:1: there is no column named name"),
    ],
)
def test_a_fault_in_a_batch_is_named_with_its_line(load, pairs, table, words):
    with pytest.raises(PipelineError, match=words):
        load(f"{TOP}pairs: {pairs}", table=table)
