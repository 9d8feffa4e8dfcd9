"""Training, validation, reference and mask layers, and small tables, as a job's inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ... import limits
from ...errors import ThematicaError
from ...outputs.staging import Staging
from ...vector.feature_source import UnreadableVectorError, find_field
from ...vector.formulas import strip_formula_escape
from ...vector.geometry_input import FieldRequest, GeometryReader, create_layer_request
from ...vector.sources import LayerRequest
from .rasters import list_raster_files
from .reader import Input, InputReader, get_text

# The parameter that names the field for each optional list of `LabelAttributes`.
LABEL_FIELDS = {"names": "NAME_FIELD", "subclasses": "SUBCLASS_FIELD", "groups": "GROUP_FIELD"}


def build_training_input(reader: InputReader) -> Input | None:
    """Return TRAINING, labeled by CLASS_FIELD and any of `LABEL_FIELDS`."""
    if reader.get_value("TRAINING") is None:
        return None
    if not get_text(reader, "CLASS_FIELD"):
        raise ThematicaError("CLASS_FIELD is needed with TRAINING; choose the field of classes.")
    label_fields = {
        key: FieldRequest(name, field_name)
        for key, name in ({"classes": "CLASS_FIELD"} | LABEL_FIELDS).items()
        if (field_name := get_text(reader, name))
    }
    return _build_geometry_input(reader, "TRAINING", label_fields)


def build_validation_input(
    reader: InputReader, get_default_field: Callable[[], str]
) -> Input | None:
    """Return VALIDATION, labeled by VALIDATION_FIELD or else by `get_default_field()`."""
    if reader.get_value("VALIDATION") is None:
        return None
    field_name = get_text(reader, "VALIDATION_FIELD") or get_default_field()
    label_fields = {"classes": FieldRequest("VALIDATION_FIELD", field_name)}
    return _build_geometry_input(reader, "VALIDATION", label_fields)


def build_reference_input(reader: InputReader) -> Input | None:
    """Return REFERENCE, labeled by CLASS_FIELD or else by the field ``class``."""
    if reader.get_value("REFERENCE") is None:
        return None
    field_name = get_text(reader, "CLASS_FIELD") or "class"
    label_fields = {"classes": FieldRequest("CLASS_FIELD", field_name)}
    try:
        return _build_geometry_input(reader, "REFERENCE", label_fields)
    except UnreadableVectorError:
        if not list_raster_files(get_text(reader, "REFERENCE")):
            raise
    raise ThematicaError(
        "REFERENCE takes points or polygons; assessaccuracy takes a raster as REFERENCE_RASTER."
    )


def build_mask_input(reader: InputReader) -> Input | None:
    """Return MASK, as a list of hexadecimal WKB in the imagery's CRS."""
    if reader.get_value("MASK") is None:
        return None
    geometries = _build_geometry_input(reader, "MASK", {})
    return Input(lambda staging: geometries.load(staging)["shapes"], geometries.sources)


def build_table_input(reader: InputReader, name: str, key_fields: tuple[str, ...]) -> Input | None:
    """Return a small table as its ``columns`` and ``rows``, without the provider's primary key.

    Any of `key_fields` identifies the table among a file's layers, and its header row.
    """
    if reader.get_value(name) is None:
        return None
    source, files = reader.open_vector(LayerRequest(name, key_fields, "table"))
    if source.feature_count > limits.MAX_CLASSES**2:
        raise ThematicaError(f"{name} has more than the limit of {limits.MAX_CLASSES**2:,} rows.")
    columns = {index: field.name for index, field in enumerate(source.fields) if not field.is_key}

    def load_table(staging: Staging) -> dict[str, Any]:
        rows = source.read_rows(list(columns), include_geometry=False)
        return {
            "columns": list(columns.values()),
            "rows": [list(map(strip_formula_escape, values)) for _, _, values, _ in rows],
        }

    return Input(load_table, files)


def _build_geometry_input(
    reader: InputReader, name: str, label_fields: Mapping[str, FieldRequest]
) -> Input:
    source, files = reader.open_vector(create_layer_request(name, label_fields))
    geometry_reader = GeometryReader(
        source,
        reader.get_imagery_frame(),
        label_fields,
        with_design=name in ("VALIDATION", "REFERENCE"),
        with_colors=name == "TRAINING",
    )
    style = geometry_reader.style
    # A validation layer may hold the same stored text as the training layer, without its value map.
    if name == "VALIDATION" and geometry_reader.has_text_classes and not style.value_names:
        geometry_reader.style = replace(style, value_names=_read_training_value_map(reader))

    def load_geometries(staging: Staging) -> dict[str, Any]:
        geometries = geometry_reader.read_geometries(reader.feedback)
        return vars(geometries) | {"labels": vars(geometries.labels)}

    return Input(load_geometries, files)


def _read_training_value_map(reader: InputReader) -> list[tuple[Any, str]]:
    if reader.get_value("TRAINING") is None:
        return []
    field_name = get_text(reader, "CLASS_FIELD")
    source = reader.open_vector(LayerRequest("TRAINING", (field_name,))).source
    index = find_field(source, field_name)
    return source.read_class_style(index).value_names if index >= 0 else []
