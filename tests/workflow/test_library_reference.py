"""docs/library.md, against the library itself."""

import doctest
import inspect
import re
from pathlib import Path

import scenes

import geochange
from geochange.config.schema import Job, Output

KEYS = Job.model_fields | Output.model_fields
PAGE = (Path(__file__).parents[2] / "docs/library.md").read_text(encoding="utf-8")
SECTIONS = dict(part.split("\n", 1) for part in PAGE.split("\n## ")[1:])


def listed(section):
    cells = re.findall(r"^\| (`.*?) \|", SECTIONS[section], re.MULTILINE)
    return {name for cell in cells for name in re.findall("`(.+?)`", cell)}


def call(function):
    """Its name and its parameters, with the keywords that are pipeline keys left to the pipeline's own page."""
    parameters = inspect.signature(function).parameters.values()
    own = [p for p in parameters if p.kind != p.KEYWORD_ONLY or p.name not in KEYS]
    return f"`{function.__name__}{inspect.Signature(p.replace(annotation=p.empty) for p in own)}`"


def test_each_pipeline_key_is_a_typed_and_described_keyword():
    for function, keys in ((geochange.detect, Job.model_fields), (geochange.Detection.write, Output.model_fields)):
        own = inspect.signature(geochange.monitor).parameters.keys()
        assert keys.keys() - own <= inspect.get_annotations(inspect.unwrap(function)).keys()
    for function in (geochange.detect, geochange.open_pair, geochange.Detection.write):
        headings = " ".join(re.findall(r"^\S.*", inspect.getdoc(function).partition("Parameters")[2], re.MULTILINE))
        assert inspect.signature(function).parameters.keys() - {"self"} <= set(re.findall(r"\w+", headings))


def test_the_examples_of_the_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.write_pair(tmp_path, *scenes.optical()[:2], names=("blue", "green", "red", "nir"))
    for function in (geochange.detect, geochange.open_pair, geochange.Detection.write):
        examples = doctest.DocTestParser().get_doctest(function.__doc__, {"geochange": geochange}, "", None, 0)
        failed, attempted = doctest.DocTestRunner().run(examples)
        assert (failed, attempted > 1) == (0, True)


def test_every_public_name_is_described_with_its_signature():
    assert set(geochange.__all__) <= SECTIONS.keys() | listed("Errors")
    for name in geochange.__all__:
        if inspect.isfunction(function := getattr(geochange, name)):
            assert call(function) in SECTIONS[name]
    result = geochange.detect(*scenes.optical()[:2])
    for value in (result, result.mixture):
        section = type(value).__name__
        assert listed(section) == {name for name in dir(value) if not name.startswith("_")} - {"of"}
        assert call(value.plot) in SECTIONS[section]
    assert call(result.write) in SECTIONS["Detection"]


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scenes.write_pair(tmp_path, *scenes.optical()[:2], names=("blue", "green", "red", "nir"))
    Path("batch.yaml").write_text(
        "before: before.tif\nafter: after.tif\noutput: {mask: '{name}.tif'}\npairs: [{name: a}, {name: b, after: b}]\n"
    )
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), {})
    assert re.fullmatch(r"a Changed: .*\nb .*does not exist.*\n", capsys.readouterr().out)
    assert all(Path(name).exists() for name in ("change.tif", "change.gpkg", "burn.tif", "burn.html"))
