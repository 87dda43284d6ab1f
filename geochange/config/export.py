"""The schema and its jobs, written out for editors and for repeating a run."""

import io
import json
from typing import Any

from geochange.config.batch import PipelineKeys
from geochange.config.schema import Job
from geochange.config.secrets import redact

_TEXT = {"type": "string"}
_BANDS = {"type": ["integer", "string"]}
_NUMBERS = {"type": "array", "items": {"type": "number"}, "minItems": 4, "maxItems": 4}
_EXCLUDED = {"$ref": "#/$defs/Excluded"}
# What may be typed beside the form that the model holds, by the key's name or by its section's.
_SHORTHANDS: dict[str, list[dict[str, Any]]] = {
    "before": [_TEXT, {"type": "array"}],
    "after": [_TEXT, {"type": "array"}],
    "scenes": [_TEXT, {"type": "array"}],
    "path": [{"type": "array"}],
    "image": [_TEXT],
    "mask": [_TEXT],
    "catalog": [_TEXT],
    "collection": [_TEXT],
    "aoi": [_NUMBERS],
    "zones": [_TEXT],
    "exclude": [_TEXT, _EXCLUDED, {"type": "array", "items": {"anyOf": [_TEXT, _EXCLUDED]}}],
    "field": [{"type": "number"}],
    "breaks": [{"type": ["number", "string"]}],
    "names": [_TEXT, {"type": "array", "items": {"type": ["number", "string"]}}],
    "name": [{"type": "number"}],
    "crs": [{"type": "integer"}],
    "bands": [_BANDS],
    "values": [_BANDS],
    "bits": [_BANDS],
    "keep": [_TEXT],
    "sar": [{"const": "none"}],
    "preset": [{"const": "none"}],
}


def to_yaml(job: Job) -> str:
    """A pipeline that repeats the job from any folder. It leaves out `compute`, and the secrets in URLs."""
    from ruamel.yaml import YAML

    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = None
    yaml.width = 1 << 16
    yaml.representer.sort_base_mapping_type_on_output = False
    has_dates = job.before or job.after or job.image or job.scenes  # which hold the shared bands by now
    yaml.dump(_tidy(job.model_dump(exclude={"compute", "bands"} if has_dates else {"compute"})), text)
    return text.getvalue()


def _tidy(value: Any) -> Any:
    if isinstance(value, dict):
        keys = {key: _tidy(item) for key, item in value.items()}
        return {key: item for key, item in keys.items() if item not in (None, [], {})}
    if isinstance(value, tuple):
        return [_tidy(item) for item in value]
    return value if isinstance(value, int | float | None) else redact(str(value))


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a pipeline file."""
    schema = PipelineKeys.model_json_schema()
    pair = Job.model_json_schema()
    del pair["properties"]["compute"]
    schema["$defs"] |= pair.pop("$defs") | {"Pair": pair | {"required": ["name"], "description": "One pair."}}
    schema["properties"]["pairs"]["anyOf"] = [_TEXT, {"type": "array", "items": {"$ref": "#/$defs/Pair"}}]
    for section in (schema, *schema["$defs"].values()):
        section.pop("title")
        for key, rule in section["properties"].items():
            if "description" not in rule:  # pydantic leaves out one that repeats the section's own
                rule["description"] = PipelineKeys.model_fields[key].description
            section["properties"][key] = _as_typed(key, rule)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "geochange pipeline", **schema}


def _as_typed(key: str, rule: dict[str, Any]) -> dict[str, Any]:
    """A key's rule, widened by its shorthands and by being left empty."""
    notes = {note: value for note in ("description", "default") if (value := rule.pop(note, None)) is not None}
    rule.pop("title", None)
    forms = [*rule.get("anyOf", [rule]), *_SHORTHANDS.get(key, []), {"type": "null"}]
    return notes | {"anyOf": [form for position, form in enumerate(forms) if form not in forms[:position]]}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
