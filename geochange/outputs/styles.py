"""How a GIS should draw a layer of classes. In the mask, unchanged ground is see-through and change is red."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from geochange.core.classing import MapClass
from geochange.core.pixels import CHANGED, NODATA, UNCHANGED

# A TIFF's own colour table has no opacity, so a viewer that ignores the sidecars draws unchanged ground white.
COLOURS = {UNCHANGED: (255, 255, 255, 0), CHANGED: (230, 57, 43, 255), NODATA: (150, 155, 163, 255)}
LABELS = {UNCHANGED: "Unchanged", CHANGED: "Changed", NODATA: "Not seen"}

_SEAL = "<!-- geochange renews this file with its raster, unless it was edited. CRC-32: "
# Name, GDAL field type (0 integer, 2 text) and GDAL field usage.
_COLUMNS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8), ("Alpha", 0, 9))


@dataclass(frozen=True)
class Legend:
    """The name and the RGBA colour of each value, `NODATA` among them."""

    labels: Mapping[int, str]
    colours: Mapping[int, tuple[int, ...]]

    @classmethod
    def of(cls, classes: Sequence[MapClass]) -> "Legend":
        labels = {one.value: one.name for one in classes} | {value: LABELS[value] for value in (UNCHANGED, NODATA)}
        colours = COLOURS | {one.value: (*one.colour, 255) for one in classes}
        return cls(dict(sorted(labels.items())), {value: colours[value] for value in sorted(labels)})

    def sidecars(self, raster: Path) -> dict[Path, str]:
        """The text of each file that goes beside `raster`."""
        labels = {value: escape(label) for value, label in self.labels.items()}
        return {
            raster.with_name(f"{raster.name}.aux.xml"): _gdal_metadata(labels, self.colours),
            raster.with_suffix(".qml"): _sealed(_qgis_style(labels, self.colours)),
        }


CHANGE = Legend(LABELS, COLOURS)


def _sealed(style: str) -> str:
    return f"{style}{_SEAL}{zlib.crc32(style.encode()):08x} -->\n"


def is_untouched(style: Path) -> bool:
    """Whether a style is as geochange wrote it. Any other is the user's work."""
    try:
        text = style.read_text(encoding="utf-8") if style.is_file() else ""
    except (OSError, ValueError):
        return False
    return text == _sealed(text.rpartition(_SEAL)[0])


def _gdal_metadata(labels: Mapping[int, str], colours: Mapping[int, tuple[int, ...]]) -> str:
    categories = "".join(f"<Category>{labels.get(value, '')}</Category>" for value in range(256))
    entries = "".join(
        '<Entry c1="{}" c2="{}" c3="{}" c4="{}"/>'.format(*colours.get(value, (0, 0, 0, 0))) for value in range(256)
    )
    columns = "\n      ".join(
        f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type><Usage>{usage}</Usage></FieldDefn>'
        for index, (name, kind, usage) in enumerate(_COLUMNS)
    )
    rows = "\n      ".join(
        f'<Row index="{index}">{"".join(f"<F>{cell}</F>" for cell in (value, label, *colours[value]))}</Row>'
        for index, (value, label) in enumerate(labels.items())
    )
    return f"""<PAMDataset>
  <PAMRasterBand band="1">
    <CategoryNames>{categories}</CategoryNames>
    <ColorTable>{entries}</ColorTable>
    <GDALRasterAttributeTable tableType="thematic">
      {columns}
      {rows}
    </GDALRasterAttributeTable>
  </PAMRasterBand>
</PAMDataset>
"""


def _qgis_style(labels: Mapping[int, str], colours: Mapping[int, tuple[int, ...]]) -> str:
    entries = "\n        ".join(
        f'<paletteEntry value="{value}" label="{labels[value]}" color="#{bytes(rgb).hex()}" alpha="{alpha}"/>'
        for value, (*rgb, alpha) in colours.items()
    )
    # QGIS never looks a nodata pixel up in the palette: that entry makes the legend, and nodataColor paints it.
    unseen = ",".join(map(str, colours[NODATA]))
    return f"""<!DOCTYPE qgis>
<qgis version="3.22" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1" nodataColor="{unseen}">
      <colorPalette>
        {entries}
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>
"""
