"""The input of Split samples, whose features are copied to its outputs with every attribute."""

from __future__ import annotations

from functools import cache
from typing import Any

from ... import limits
from ...outputs.staging import Staging
from ...samples.multipart import format_feature_id
from ...vector.feature_source import (
    check_feature_count,
    find_field,
    get_row_order,
    require_field_index,
)
from ...vector.feature_table import FeatureTable
from ...vector.sources import LayerRequest
from .reader import Input, InputReader, get_text

_SAMPLE_LAYER_FIELDS = ("feature", "scene", "weight")


def build_split_inputs(reader: InputReader) -> dict[str, Input | None]:
    """Return INPUT, as labeled geometries in its own CRS, and that CRS."""
    class_field, group_field = get_text(reader, "CLASS_FIELD"), get_text(reader, "GROUP_FIELD")
    source, files = reader.open_vector(LayerRequest("INPUT", (class_field,)))
    check_feature_count(source, limits.MAX_FEATURES)
    indices = {"classes": require_field_index(source, class_field, "CLASS_FIELD")}
    if group_field:
        indices["groups"] = require_field_index(source, group_field, "GROUP_FIELD")
    elif all(find_field(source, name) >= 0 for name in _SAMPLE_LAYER_FIELDS):
        # The pixels that Extract samples took from one feature stay together.
        indices["groups"] = find_field(source, "feature")
        if (part_index := find_field(source, "part")) >= 0:
            indices["parts"] = part_index
    style = source.read_class_style(indices["classes"])
    features: list[Any] = []

    def load_geometries(staging: Staging) -> dict[str, Any]:
        rows = sorted(source.read_rows(list(indices.values())), key=get_row_order)
        features[:] = [feature for _, _, _, feature in rows]
        columns = {
            key: [values[column] for _, _, values, _ in rows] for column, key in enumerate(indices)
        }
        if part_numbers := columns.pop("parts", None):
            columns["groups"] = list(map(format_feature_id, columns["groups"], part_numbers))
        labels = {
            "layer": source.name,
            "class_field": class_field,
            "value_names": style.value_names,
            "category_labels": style.category_labels,
        }
        return {"labels": labels | columns, "shapes": [wkb.hex() for _, wkb, _, _ in rows]}

    @cache
    def get_feature_table() -> FeatureTable:
        return source.create_feature_table(features, source.fields[indices["classes"]].name)

    # The job's rows give a feature's index in the input, and its geometry if that changed.
    geometries = Input(
        load_geometries, files, lambda table: get_feature_table().select_rows(table.rows)
    )
    return {"INPUT": geometries, "CRS": Input.from_value(source.crs)}
