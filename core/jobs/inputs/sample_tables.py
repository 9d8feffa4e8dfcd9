"""The layers of Extract samples, as a job's sample tables."""

from __future__ import annotations

from array import array
from typing import Any

import numpy as np

from ... import limits
from ...errors import ThematicaError, format_list
from ...outputs.staging import Staging
from ...samples.multipart import format_feature_id
from ...samples.sample_tables import BAND_COLUMN
from ...vector.feature_source import (
    FeatureSource,
    describe_available_fields,
    find_field,
    get_field_names,
    require_field_index,
)
from ...vector.formulas import strip_formula_escape
from ...vector.numbers import NumberReader
from ...vector.sources import LayerRequest
from .reader import Input, InputReader, OpenVector, get_entries, get_text
from .vectors import LABEL_FIELDS

# The field that extractsamples writes for each key of the job's entry.
_LABEL_COLUMNS = {
    "classes": "class",
    "names": "name",
    "subclasses": "subclass",
    "groups": "group",
    "colours": "colour",
    "features": "feature",
    "parts": "part",
    "scenes": "scene",
    "recipes": "recipes",
}
_REQUIRED_KEYS = ("classes", "features", "scenes")
# Ten bytes, less a space or part of a letter dropped from the end.
_TRUNCATED_FIELD_NAME_BYTES = 9


def build_samples_input(reader: InputReader) -> Input | None:
    """Return SAMPLES, as a list of `SampleTable` fields."""
    request = LayerRequest("SAMPLES", ("scene",), "any")
    vectors = [reader.open_vector(request, entry) for entry in get_entries(reader, "SAMPLES")]
    tables = [_build_sample_table_input(reader, vector) for vector in vectors]
    value_count = sum(source.feature_count * len(source.fields) for source, _ in vectors)
    if value_count > limits.MAX_SAMPLE_TABLE_VALUES:
        raise ThematicaError(
            f"SAMPLES hold {value_count:,} values, and the limit is "
            f"{limits.MAX_SAMPLE_TABLE_VALUES:,}; extract them with a lower MAX_SAMPLES."
        )
    return Input.from_inputs(tables)


def _build_sample_table_input(reader: InputReader, vector: OpenVector) -> Input:
    source = vector.source
    if find_field(source, "scene") < 0 or find_field(source, "feature") < 0:
        # Imported here, so that other jobs start sooner.
        from ...series.tables import list_series_columns
        from .series_tables import build_series_table_input

        columns = list_series_columns(get_field_names(source))
        # A damaged layer from Extract samples has the fields b1, b2 and b3.
        if any(column.variable.casefold() != "b" for column in columns):
            return build_series_table_input(reader, vector, columns)
    label_indices = {key: find_field(source, name) for key, name in _LABEL_COLUMNS.items()}
    missing_fields = [_LABEL_COLUMNS[key] for key in _REQUIRED_KEYS if label_indices[key] < 0]
    band_fields = _list_band_fields(source, missing_fields)
    for key, parameter in LABEL_FIELDS.items():
        if field_name := get_text(reader, parameter):
            label_indices[key] = require_field_index(source, field_name, parameter)
    label_indices = {key: index for key, index in label_indices.items() if index >= 0}
    number_fields = ["x", "y", "weight", *band_fields]
    number_indices = [find_field(source, name) for name in number_fields]

    def load_table(staging: Staging) -> dict[str, Any]:
        labels: dict[str, list[Any]] = {key: [] for key in label_indices}
        numbers, number_reader = array("d"), NumberReader(f"SAMPLES '{source.name}'")
        for feature_id, _, values, _ in source.read_rows(include_geometry=False):
            # A missing field has the index -1, which selects this None.
            values.append(None)
            for key, index in label_indices.items():
                labels[key].append(strip_formula_escape(values[index]))
            numbers.extend(
                [
                    values[index]
                    if type(values[index]) is float
                    else number_reader.parse_value(values[index], name, feature_id)
                    for index, name in zip(number_indices, number_fields, strict=True)
                ]
            )
        number_reader.validate_separators()
        if not numbers:
            raise ThematicaError(f"SAMPLES: '{source.name}' has no features.")
        path = staging.allocate_scratch_path(".npy")
        np.save(path, np.frombuffer(numbers).reshape(-1, len(number_fields)))
        if part_numbers := labels.pop("parts", None):
            labels["features"] = list(map(format_feature_id, labels["features"], part_numbers))
        return {
            "features": labels.pop("features"),
            "scenes": labels.pop("scenes"),
            "recipes": [str(text) for text in dict.fromkeys(labels.pop("recipes", [])) if text],
            "labels": labels | {"layer": source.name, "class_field": "class"},
            "columns": [_strip_truncated_band_name(name, source) for name in band_fields],
            "numbers": str(path),
            "crs": source.crs,
        }

    return Input(load_table, vector.files)


def _list_band_fields(source: FeatureSource, missing_fields: list[str]) -> list[str]:
    """Return the bands' fields in band order. Raise if they or any `missing_fields` are absent."""
    matches = [(BAND_COLUMN.fullmatch(name.strip()), name) for name in get_field_names(source)]
    bands = sorted((int(match[1]), name) for match, name in matches if match)
    if missing_fields := missing_fields + ["b1"] * (not bands):
        raise ThematicaError(
            f"SAMPLES: '{source.name}' lacks the fields {format_list(missing_fields)} that "
            f"extractsamples writes; {describe_available_fields(source)}."
        )
    if [number for number, _ in bands] != list(range(1, len(bands) + 1)):
        raise ThematicaError(
            f"SAMPLES: '{source.name}' must have one field for each band from b1 on, but has "
            f"{format_list(name for _, name in bands)}; to leave a band out, empty its field."
        )
    return [name for _, name in bands]


def _strip_truncated_band_name(field_name: str, source: FeatureSource) -> str:
    """Return a band's field name, without a band name that a shapefile may have truncated."""
    is_shapefile = source.driver == "ESRI Shapefile"
    if is_shapefile and len(field_name.encode()) >= _TRUNCATED_FIELD_NAME_BYTES:
        return field_name.partition("_")[0]
    return field_name.strip()
