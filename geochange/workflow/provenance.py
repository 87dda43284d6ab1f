"""The tags that say how a raster was made, and what they tell a later run."""

import json
from dataclasses import asdict, fields, replace
from pathlib import Path

from geochange.config.schema import Job
from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.results import Summary
from geochange.sources.gdal import opened


def tags(job: Job, summary: Summary, fingerprint: str | None) -> dict[str, str]:
    settings = job.model_dump(mode="json", exclude={"compute", "output"}, exclude_none=True)
    return {
        "GEOCHANGE_VERSION": summary.version,
        "GEOCHANGE_SETTINGS": redact(json.dumps(settings)),
        "GEOCHANGE_SUMMARY": json.dumps(asdict(summary)),
    } | ({"GEOCHANGE_FINGERPRINT": fingerprint} if fingerprint else {})


def earlier_summary(mask: Path, fingerprint: str | None) -> Summary | None:
    """The summary of the run that wrote `mask`, if that was this very job."""
    if fingerprint is None or not mask.is_file():
        return None
    try:
        with opened(str(mask), {}) as dataset:
            found = dataset.tags()
            if found.get("GEOCHANGE_FINGERPRINT") != fingerprint:
                return None
            # The last tile ends the file, so a copy that was cut short fails here.
            dataset.read(1, window=((dataset.height - 1, dataset.height), (dataset.width - 1, dataset.width)))
        stored = json.loads(found["GEOCHANGE_SUMMARY"])
        return replace(Summary(**{key.name: stored[key.name] for key in fields(Summary)}), status="up_to_date")
    except (InputError, KeyError, ValueError):
        return None
