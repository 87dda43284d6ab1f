"""The area of each class, for the summary and for the table by zone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from geochange.core.classing import MapClass
from geochange.core.pixels import NODATA, UNCHANGED
from geochange.engine.census import Census
from geochange.outputs.tables import write_csv
from geochange.results import ZoneAreas
from geochange.workflow.plan import Plan

_COLUMNS = "zone", "class", "area_m2", "share"


def class_totals(plan: Plan, classes: Sequence[MapClass], census: Census) -> list[dict[str, Any]]:
    return [
        {
            "value": one.value,
            "name": one.name,
            "pixels": census.pixels[one.value],
            "area_m2": float(census.areas[one.value]) if plan.areas else None,
        }
        for one in classes
    ]


def zone_areas(plan: Plan, classes: Sequence[MapClass], census: Census) -> ZoneAreas:
    """Without zones there is one, named after the pair or else `all`."""
    names = {one.value: one.name for one in classes} | {UNCHANGED: "unchanged", NODATA: "unseen"}
    if not (zones := plan.zones):
        return {plan.job.name or "all": {name: float(census.areas[value]) for value, name in names.items()}}
    table = {}
    for number, zone in enumerate(zones.names):
        counted = census.zones.get(number, {})
        table[zone] = areas = {name: counted.get(value, 0.0) for value, name in names.items()}
        if zones.is_cut[number] or not counted:  # it reaches beyond the map, or holds the centre of no pixel
            areas["unseen"] += max(float(zones.outlined_areas[number]) - sum(areas.values()), 0)
    return table


def write_areas(path: Path, table: ZoneAreas) -> None:
    rows = (
        dict(zip(_COLUMNS, (zone, name, round(area, 2), round(area / (sum(areas.values()) or 1), 9)), strict=True))
        for zone, areas in table.items()
        for name, area in areas.items()
    )
    write_csv(path, _COLUMNS, rows, "utf-8-sig")  # without the mark, Excel garbles accents
