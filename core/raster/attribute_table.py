"""Storing a map's class names and colours where QGIS and other programs look for them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal

from ..legend import MAX_CLASS_CODE, MapClass


def set_legend(band: gdal.Band, classes: Sequence[MapClass]) -> None:
    """Store `classes` as an attribute table for QGIS, and as category names for other programs."""
    table = gdal.RasterAttributeTable()
    table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
    table.CreateColumn("Class", gdal.GFT_String, gdal.GFU_Name)
    # An .img file would take columns named Red, Green and Blue for a palette indexed by value.
    for column_name, usage in (("R", gdal.GFU_Red), ("G", gdal.GFU_Green), ("B", gdal.GFU_Blue)):
        table.CreateColumn(column_name, gdal.GFT_Integer, usage)
    for row, map_class in enumerate(sorted(classes, key=lambda map_class: map_class.code or 0)):
        table.SetValueAsInt(row, 0, map_class.code)
        table.SetValueAsString(row, 1, map_class.name)
        for column, channel in enumerate(map_class.rgb, start=2):
            table.SetValueAsInt(row, column, channel)
    band.SetDefaultRAT(table)
    # Category names are a list indexed by value, so they cannot serve every code.
    if names := {
        map_class.code or 0: map_class.name
        for map_class in classes
        if 0 <= (map_class.code or 0) < 1 << 17
    }:
        band.SetCategoryNames([names.get(code, "") for code in range(max(names) + 1)])


def set_band_class(band: gdal.Band, map_class: MapClass) -> None:
    """Record the class whose probabilities a band holds. Its description is the class's name."""
    band.SetMetadataItem("CLASS_CODE", str(map_class.code))
    band.SetMetadataItem("CLASS_COLOUR", map_class.color)
    if map_class.has_generated_code:
        band.SetMetadataItem("CLASS_CODE_GENERATED", "YES")


def read_band_class(band: gdal.Band) -> MapClass | None:
    """Return the class that `set_band_class` recorded, or None."""
    code, color = (band.GetMetadataItem(key) or "" for key in ("CLASS_CODE", "CLASS_COLOUR"))
    if not (re.fullmatch(r"-?\d{1,10}", code) and abs(int(code)) <= MAX_CLASS_CODE):
        return None
    is_valid_color = re.fullmatch("#[0-9a-f]{6}", color)
    is_generated = band.GetMetadataItem("CLASS_CODE_GENERATED") == "YES"
    return MapClass(
        int(code), band.GetDescription() or code, color if is_valid_color else "", is_generated
    )


def write_legend_sidecar(path: Path, classes: Sequence[MapClass]) -> None:
    """Write a GeoPackage's attribute table to a sidecar file, which GDAL reads but never writes."""
    virtual = gdal.GetDriverByName("VRT").Create("", 1, 1)
    set_legend(virtual.GetRasterBand(1), classes)
    # A VRT band's description has the same elements as a sidecar's.
    band = virtual.GetMetadata("xml:VRT")[0].partition("<VRTRasterBand")[2].partition(">")[2]
    elements = band.rpartition("</VRTRasterBand>")[0]
    Path(f"{path}.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{elements}</PAMRasterBand></PAMDataset>\n',
        encoding="utf-8",
    )


def check_legend(path: Path, classes: Sequence[MapClass]) -> None:
    """Raise RuntimeError if the legend was not saved. GDAL only warns when its sidecar fails."""
    dataset = gdal.Open(str(path))
    # Drivers load the sidecar only when asked for something that may be in it.
    dataset.GetMetadata()
    if classes and dataset.GetRasterBand(1).GetDefaultRAT() is None:
        raise RuntimeError("its legend is missing")
