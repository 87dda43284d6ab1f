import json
import re
from pathlib import Path

from geochange.config.batch import PipelineKeys
from geochange.config.load import json_schema, load_pipeline
from geochange.config.settings import key_paths

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "pipeline.md").read_text()


def test_the_published_schema_is_current():
    """docs/pipeline.md has the command that rewrites it."""
    assert json.loads((DOCS / "pipeline.schema.json").read_text()) == json_schema()


def test_every_key_has_a_description():
    schema = json_schema()
    for section in (schema, *schema["$defs"].values()):
        assert all(rule.get("description") for rule in section["properties"].values())


def test_the_reference_lists_every_key_and_no_other():
    paths = list(key_paths(PipelineKeys))
    groups = {keys[0] for keys in paths if len(keys) > 1} - {"before", "after", "image", "scenes", "aoi"}
    expected = {re.sub(r"^(before|after|image|scenes)\.", "DATE.", ".".join(keys)) for keys in paths} - groups
    assert set(re.findall(r"^\| `([\w.]+)` \|", REFERENCE, re.MULTILINE)) == expected


def test_the_examples_in_the_reference_load(tmp_path):
    examples = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "p.yaml").write_text(example)
        load_pipeline(tmp_path / "p.yaml")
