"""A table with a labeled time series in each row, as a job's sample table."""

from __future__ import annotations

from array import array
from typing import Any

import numpy as np
from osgeo import osr

from ...dates import parse_date_list
from ...errors import ThematicaError
from ...outputs.staging import Staging
from ...series.tables import SeriesColumn, compute_step_dates
from ...vector.feature_source import (
    FeatureSource,
    describe_available_fields,
    find_field,
    require_field_index,
)
from ...vector.numbers import NumberReader
from .reader import Input, InputReader, OpenVector, get_text
from .vectors import LABEL_FIELDS

# The names under which each column is looked for, in order.
_FIELD_NAMES = {
    "classes": ("class", "label", "name"),
    "names": ("name",),
    "groups": ("group",),
    "x": ("longitude", "lon", "x"),
    "y": ("latitude", "lat", "y"),
    "starts": ("start_date", "start date", "start"),
    "ends": ("end_date", "end date", "end"),
}


def build_series_table_input(
    reader: InputReader, vector: OpenVector, columns: list[SeriesColumn]
) -> Input:
    """Return the fields of a `SampleTable`. Rows at one location form a group."""
    source, subject = vector.source, f"SAMPLES: '{vector.source.name}'"
    indices = {key: _find_any_field(source, names) for key, names in _FIELD_NAMES.items()}
    for key, parameter in ({"classes": "CLASS_FIELD"} | LABEL_FIELDS).items():
        if field_name := get_text(reader, parameter):
            indices[key] = require_field_index(source, field_name, parameter)
    if indices["classes"] < 0:
        raise ThematicaError(f"{subject} needs CLASS_FIELD; {describe_available_fields(source)}.")
    if indices["names"] == indices["classes"] or not (
        get_text(reader, "NAME_FIELD")
        or source.fields[indices["classes"]].name.casefold() in ("id", "class", "code")
    ):
        del indices["names"]
    number_fields = [(source.fields[i].name, i) for i in (indices.pop("x"), indices.pop("y"))]
    number_fields += [(column.field, find_field(source, column.field)) for column in columns]
    indices = {key: index for key, index in indices.items() if index >= 0}
    typed_dates = get_text(reader, "DATES")
    is_geographic = _find_any_field(source, _FIELD_NAMES["x"][:2]) >= 0

    def load_table(staging: Staging) -> dict[str, Any]:
        labels: dict[str, list[Any]] = {key: [] for key in indices}
        numbers, number_reader = array("d"), NumberReader(f"SAMPLES '{source.name}'")
        for feature_id, _, values, _ in source.read_rows(include_geometry=False):
            # A missing field has the index -1, which selects this None.
            values.append(None)
            row = [
                number_reader.parse_value(values[i], name, feature_id) for name, i in number_fields
            ]
            if np.isnan(row[2:]).all():
                continue
            numbers.extend([*row[:2], 1, *row[2:]])
            for key, index in indices.items():
                labels[key].append(values[index])
        number_reader.validate_separators()
        if not numbers:
            raise ThematicaError(f"{subject} has no row with values.")
        table = np.frombuffer(numbers).reshape(-1, len(number_fields) + 1)
        np.save(path := staging.allocate_scratch_path(".npy"), table)
        starts, ends = labels.pop("starts", []), labels.pop("ends", [])
        dates = _parse_dates(starts + ends, subject)
        starts, ends = dates[: len(starts)], dates[len(starts) :]
        dates = _list_column_dates(columns, starts, ends, typed_dates, subject)
        if "groups" not in labels and np.isfinite(table[:, :2]).all():
            labels["groups"] = [f"{x} {y}" for x, y in table[:, :2].tolist()]
        return {
            "features": [f"{source.name} {number}" for number in range(len(table))],
            "scenes": [source.name] * len(table),
            "labels": labels
            | {"layer": source.name, "class_field": source.fields[indices["classes"]].name},
            "columns": [
                f"b{number}_{column.variable} {date}"
                for number, (column, date) in enumerate(zip(columns, dates, strict=True), start=1)
            ],
            "numbers": str(path),
            "crs": osr.SRS_WKT_WGS84_LAT_LONG if is_geographic else source.crs,
        }

    return Input(load_table, vector.files)


def _find_any_field(source: FeatureSource, names: tuple[str, ...]) -> int:
    return next((index for name in names if (index := find_field(source, name)) >= 0), -1)


def _parse_dates(values: list[Any], subject: str) -> list[str]:
    """Return the `YYYY-MM-DD` of each cell. The cells together show the order of day and month."""
    texts = list(dict.fromkeys(map(str, values)))
    dates = parse_date_list(";".join(texts), subject)
    if len(dates) != len(texts) or not all(dates):
        raise ThematicaError(f"{subject} has a row without one start_date and one end_date.")
    dates_by_text = dict(zip(texts, dates, strict=True))
    return [dates_by_text[str(value)] for value in values]


def _list_column_dates(
    columns: list[SeriesColumn], starts: list[str], ends: list[str], typed_dates: str, subject: str
) -> list[str]:
    if columns[0].date:
        return [column.date for column in columns]
    step_count = max(column.step for column in columns) + 1
    if starts and ends:
        dates = compute_step_dates(starts, ends, step_count, subject)
    else:
        dates = parse_date_list(typed_dates, "DATES")
    if len(dates) != step_count or not all(dates):
        raise ThematicaError(
            f"{subject} has {step_count} numbered dates, such as '{columns[0].field}'; add the "
            "fields start_date and end_date, put the dates in the fields' names, or set DATES."
        )
    return [dates[column.step] for column in columns]
