"""The rules that turn a feature source into labeled geometries in the imagery's CRS."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .. import limits
from ..errors import ThematicaError
from ..feedback import Feedback
from .coordinates import find_location_fields, has_geometry_field, is_in_degrees, parse_locations
from .feature_source import (
    NO_GEOMETRY,
    ClassStyle,
    FeatureSource,
    SpatialFrame,
    check_feature_count,
    describe_available_fields,
    find_field,
    get_field_names,
    get_row_order,
    require_field_index,
)
from .labels import DESIGN_FIELDS, LabelAttributes, LabeledGeometries
from .numbers import NumberReader
from .sources import LayerRequest


class FieldRequest(NamedTuple):
    """A field's name as the user gave it, and the parameter that gave it."""

    parameter: str
    field_name: str


def create_layer_request(parameter: str, label_fields: Mapping[str, FieldRequest]) -> LayerRequest:
    """Return what a `GeometryReader` with these `label_fields` needs from a file."""
    if not label_fields:
        return LayerRequest(parameter, (), "polygons")
    return LayerRequest(parameter, (label_fields["classes"].field_name,))


class GeometryReader:
    """Validates a source on construction; `read_geometries` may then run on any thread.

    Args:
        source: The features.
        frame: The imagery's coordinate system and extent.
        label_fields: The field for each list of `LabelAttributes`, of which ``classes`` is
            required. Empty for a mask, which must be polygons.
        with_design: Whether to read the columns of a probability sample's design.
        with_colors: Whether to read each feature's color from a categorized style.
    """

    def __init__(
        self,
        source: FeatureSource,
        frame: SpatialFrame,
        label_fields: Mapping[str, FieldRequest],
        *,
        with_design: bool = False,
        with_colors: bool = False,
    ) -> None:
        check_feature_count(source, limits.MAX_FEATURES)
        self._source, self._frame = source, frame
        self._class_field = label_fields["classes"].field_name if label_fields else ""
        self._label_indices = {
            key: require_field_index(source, field_name, parameter)
            for key, (parameter, field_name) in label_fields.items()
        }
        self._locations = None
        if source.geometry_type == NO_GEOMETRY:
            self._locations = _TableLocations(source, frame, allow_points=bool(label_fields))
        self._design_indices = {}
        if with_design and find_field(source, "stratum") >= 0:
            indices = {name: find_field(source, name) for name in DESIGN_FIELDS}
            self._design_indices = {name: index for name, index in indices.items() if index >= 0}
        self.style = ClassStyle()
        if label_fields:
            self.style = source.read_class_style(self._label_indices["classes"])
        if not with_colors:
            self.style = replace(self.style, get_color=None)

    @property
    def has_text_classes(self) -> bool:
        """Whether the class field's type is not numeric."""
        return not self._source.fields[self._label_indices["classes"]].is_numeric

    def read_geometries(self, feedback: Feedback) -> LabeledGeometries:
        """Return the features in order of id. A missing geometry is an empty string."""
        location_indices = self._locations.field_indices if self._locations else []
        indices = [*self._label_indices.values(), *self._design_indices.values(), *location_indices]
        get_color = self.style.get_color
        rows = [
            (feature_id, wkb.hex(), get_color(feature) if get_color else "", *values)
            for feature_id, wkb, values, feature in self._source.read_rows(
                indices, frame=self._frame
            )
        ]
        rows.sort(key=get_row_order)
        feature_ids, shapes, colors, *columns = (
            [row[index] for row in rows] for index in range(3 + len(indices))
        )
        if self._locations:
            location_columns = columns[-len(location_indices) :]
            shapes = self._locations.build_shapes(feature_ids, location_columns, feedback)
        label_columns: dict[str, Any] = {"classes": []}
        label_columns.update(zip(self._label_indices, columns, strict=False))
        labels = LabelAttributes(
            self._source.name,
            self._class_field,
            colours=colors if any(colors) else [],
            value_names=self.style.value_names,
            category_labels=self.style.category_labels,
            **label_columns,
        )
        design = dict(zip(self._design_indices, columns[len(self._label_indices) :], strict=False))
        _parse_design_sizes(design, feature_ids, self._source.name)
        return LabeledGeometries(labels, shapes, feature_ids, design)


class _TableLocations:
    """Geometries for a table that locates its rows in fields, such as a CSV file."""

    def __init__(self, source: FeatureSource, frame: SpatialFrame, *, allow_points: bool) -> None:
        self._frame, self._table_name = frame, f"{source.parameter} '{source.name}'"
        names = get_field_names(source)
        if not (allow_points or has_geometry_field(names)):
            raise ThematicaError(
                f"{source.parameter}: '{source.name}' has no geometry; it must be polygons."
            )
        location_fields = find_location_fields(
            names, self._table_name, has_crs=frame.crs is not None, allow_points=allow_points
        )
        if location_fields is None:
            raise ThematicaError(
                f"{self._table_name} has no geometry, and no fields x and y, or lon and lat; "
                f"{describe_available_fields(source)}."
            )
        self._encoding, self.field_indices = location_fields
        self._field_names = [names[index] for index in self.field_indices]

    def build_shapes(
        self, feature_ids: Sequence[int], columns: Sequence[Sequence[Any]], feedback: Feedback
    ) -> list[str]:
        """Return hexadecimal WKB in the imagery's CRS, from the `columns` of `field_indices`."""
        names = self._field_names
        geometries = parse_locations(
            self._encoding, dict(zip(names, columns, strict=True)), feature_ids, self._table_name
        )
        is_degrees = self._encoding == "degrees" or (
            self._frame.crs is not None and is_in_degrees(geometries, self._frame.extent)
        )
        interpretation = (
            "WGS 84 longitude and latitude" if is_degrees else "coordinates in the imagery's CRS"
        )
        subject = "' and '".join(names) + ("' are" if len(names) > 1 else "' is")
        feedback.log_info(f"{self._table_name}: '{subject} taken as {interpretation}.")
        convert = self._frame.reproject_from_wgs84 if is_degrees else bytes
        return [
            "" if geometry is None else convert(bytes(geometry.ExportToIsoWkb())).hex()
            for geometry in geometries
        ]


def _parse_design_sizes(
    design: dict[str, list[Any]], feature_ids: Sequence[int], layer_name: str
) -> None:
    """Convert the size columns of a probability sample's `design` to numbers, in place."""
    reader = NumberReader(f"'{layer_name}'")
    for name in DESIGN_FIELDS[2:]:
        if name in design:
            design[name] = [
                reader.parse_value(value, name, feature_id)
                for value, feature_id in zip(design[name], feature_ids, strict=True)
            ]
    reader.validate_separators()
