"""Read labeled geometries from any vector file or table that OGR opens, without QGIS."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from ..feedback import Feedback
from .geometry_input import FieldRequest, GeometryReader, create_layer_request
from .labels import LabeledGeometries
from .ogr_source import OgrFeatureSource, OgrFrame


def read_labeled_geometries(
    source: str | os.PathLike[str],
    *,
    class_field: str,
    crs: str,
    name_field: str | None = None,
    subclass_field: str | None = None,
    group_field: str | None = None,
    parameter: str = "TRAINING",
    with_design: bool = False,
    extent: Sequence[float] | None = None,
    feedback: Feedback | None = None,
) -> LabeledGeometries:
    """Read features with their classes, by the rules that apply to a QGIS layer.

    Of a file with several layers, the one with `class_field` is read. A table without geometry
    needs fields of coordinates or WKT. Class names and colors come from a coded domain and a saved
    QGIS style. Invalid polygons are kept as they are, since the rasterizer accepts them.

    Args:
        source: A path, optionally with ``|layername=NAME`` and ``|subset=SQL``.
        class_field: The field of class codes or names, in any letter case.
        crs: The imagery's CRS as WKT, to which geometries are reprojected; empty for none.
        name_field: The field that names numeric classes.
        subclass_field: The field of spectral subclasses.
        group_field: The field whose equal values share a cross-validation fold.
        parameter: The name of `source` in error messages.
        with_design: Whether to read the columns of a probability sample's design.
        extent: The imagery's (min x, max x, min y, max y), which tells whether fields x and y in
            the range of degrees are longitude and latitude.
        feedback: Receives messages.

    Raises:
        ThematicaError: The source cannot be read, or lacks a field.
    """
    requests = {
        "classes": FieldRequest("class_field", class_field),
        "names": FieldRequest("name_field", name_field or ""),
        "subclasses": FieldRequest("subclass_field", subclass_field or ""),
        "groups": FieldRequest("group_field", group_field or ""),
    }
    label_fields = {
        key: request for key, request in requests.items() if request.field_name or key == "classes"
    }
    return _read_geometries(source, parameter, label_fields, crs, extent, with_design, feedback)


def read_mask_geometries(
    source: str | os.PathLike[str],
    *,
    crs: str,
    parameter: str = "MASK",
    extent: Sequence[float] | None = None,
    feedback: Feedback | None = None,
) -> list[str]:
    """Read a mask's polygons as hexadecimal WKB. The arguments are `read_labeled_geometries`'s."""
    return _read_geometries(source, parameter, {}, crs, extent, False, feedback).shapes


def _read_geometries(
    uri: str | os.PathLike[str],
    parameter: str,
    label_fields: Mapping[str, FieldRequest],
    crs: str,
    extent: Sequence[float] | None,
    with_design: bool,
    feedback: Feedback | None,
) -> LabeledGeometries:
    source = OgrFeatureSource(uri, create_layer_request(parameter, label_fields), feedback)
    frame = OgrFrame(crs) if extent is None else OgrFrame(crs, extent)
    reader = GeometryReader(source, frame, label_fields, with_design=with_design, with_colors=True)
    return reader.read_geometries(feedback or Feedback())
