"""The copy of a map's legend inside the file, which survives the loss of its sidecar."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from osgeo import gdal

from ..legend import MapClass

# A GeoPackage stores this item in gpkg_contents. Any other item goes to gpkg_metadata, and GDAL
# then overwrites the sidecar, with its attribute table, when QGIS probes the file for vectors.
_METADATA_KEY = "DESCRIPTION"
_PREFIX = "Thematica legend: "


def embed_legend(dataset: gdal.Dataset, classes: Sequence[MapClass]) -> None:
    """Store `classes` as JSON rows of code, name, colour and whether the code is generated."""
    if classes:
        rows = [
            [entry.code, entry.name, entry.color, entry.has_generated_code] for entry in classes
        ]
        dataset.SetMetadataItem(_METADATA_KEY, _PREFIX + json.dumps(rows))


def read_embedded_legend(dataset: gdal.Dataset) -> list[MapClass]:
    """Return the classes that `embed_legend` stored, or an empty list."""
    description = dataset.GetMetadataItem(_METADATA_KEY) or ""
    if not description.startswith(_PREFIX):
        return []
    try:
        return [
            MapClass(
                int(code),
                str(name),
                color if re.fullmatch("#[0-9a-f]{6}", color) else "",
                has_generated_code=bool(is_generated),
            )
            for code, name, color, is_generated in json.loads(description.removeprefix(_PREFIX))
        ]
    except (ValueError, TypeError, OverflowError):
        # Users can edit the description.
        return []
