"""A batch's table of results, with a row for each pair."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from geochange.outputs.refusals import check_targets
from geochange.outputs.staging import Staging
from geochange.outputs.tables import write_csv
from geochange.results import Failure, Summary

_COLUMNS = (
    "name", "status", "verdict", "changed_area_m2", "changed_share", "seen_share", "threshold", "separation",
    "changed_pixels", "unchanged_pixels", "nodata_pixels", "mask", "error", "notes",
)  # fmt: skip
_HEADERS = ",".join(_COLUMNS), ",".join(_COLUMNS[:-1])  # 0.1.0 wrote no notes


def check_table(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Each run renews its own table. Any other file of that name, or a table with added columns, is the user's."""
    is_ours = False
    if path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            is_ours = file.readline(len(_HEADERS[0]) + 2).rstrip() in _HEADERS
    check_targets([path], inputs, overwrite or is_ours)


def write_table(path: Path, outcomes: Sequence[Summary | Failure]) -> None:
    with Staging([path], inputs=(), overwrite=True) as staging:
        write_csv(staging.draft(path), _COLUMNS, map(_row, outcomes), "utf-8")
        staging.commit()


def _row(outcome: Summary | Failure) -> dict[str, object]:
    if isinstance(outcome, Failure):
        return outcome.as_dict() | {"error": " ".join(outcome.error.split())}
    pixels = {f"{kind}_pixels": count for kind, count in outcome.pixels.items()}
    return outcome.as_dict() | pixels | {"mask": outcome.outputs.get("mask"), "notes": " ".join(outcome.notes)}
