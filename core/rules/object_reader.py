"""Reading the fields and relations that a semantic network refers to from a layer of objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import ThematicaError
from ..feedback import Feedback
from ..vector.layer import Layer
from .inference import CategoricalField, ObjectGraph
from .lexer import build_syntax_error
from .semantic_network import AttributeConstraint, Concept, normalize_concept_name

_RELATION_FIELDS = ("id", "inside", "edge share", "borders")
_BORDER_DTYPE = np.dtype([("neighbor_id", np.int32), ("fraction", np.float32)])
_LAYER_HINT = "use the layer as Describe objects wrote it, in a GeoPackage"


def read_objects(
    layer: Layer, concepts: dict[str, Concept], feedback: Feedback
) -> tuple[np.ndarray, dict[str, Any], ObjectGraph | None]:
    """Return the features' keys, their fields by normalized name, and their relations.

    A field that `concepts` do not use is None, as is the graph if they have no spatial relation.
    """
    field_names = {normalize_concept_name(name): name for name in layer.columns}
    text_fields = {
        field_key for field_key, name in field_names.items() if layer.columns[name] == "str"
    }
    constraints = [
        constraint
        for concept in concepts.values()
        for constraint in concept.constraints
        if isinstance(constraint, AttributeConstraint)
    ]
    used_fields = {
        normalize_concept_name(name)
        for constraint in constraints
        for name in constraint.node.list_names()
    } & set(field_names)
    relations = [
        relation
        for concept in concepts.values()
        for relation in concept.relations
        if relation.kind != "is a"
    ]
    if relations:
        has_relation_fields = all(field_key in field_names for field_key in _RELATION_FIELDS)
        if not has_relation_fields or text_fields & {*_RELATION_FIELDS} != {"borders"}:
            raise build_syntax_error(
                relations[0].location,
                f"'{relations[0].kind}' needs the fields id, inside, edge_share and borders; "
                f"{_LAYER_HINT}",
            )
        used_fields |= set(_RELATION_FIELDS[:-1])
    category_codes: dict[str, dict[str, int]] = {
        field_key: {} for field_key in used_fields & text_fields
    }

    def iter_arrays() -> Iterator[list[np.ndarray]]:
        read_count, requested_fields = 0, [*used_fields, *_RELATION_FIELDS[-1:] * bool(relations)]
        for feature_keys, *columns in layer.iter_batches(
            field_names[field_key] for field_key in requested_fields
        ):
            arrays = [
                _encode_categories(values, category_codes[field_key])
                if field_key in text_fields
                else np.array(values, float)
                for field_key, values in zip(used_fields, columns, strict=False)
            ]
            borders = _parse_borders(layer, columns[-1]) if relations else []
            yield [np.array(feature_keys), *arrays, *borders]
            read_count += len(feature_keys)
            feedback.set_progress(read_count / layer.count)

    feature_keys, *columns = map(np.concatenate, zip(*iter_arrays(), strict=True))
    fields: dict[str, Any] = dict.fromkeys(field_names) | dict(
        zip(used_fields, columns, strict=False)
    )
    graph = _build_object_graph(layer, fields, *columns[-3:]) if relations else None
    fields |= {
        field_key: CategoricalField(fields[field_key], [*codes])
        for field_key, codes in category_codes.items()
    }
    return feature_keys, fields, graph


def _encode_categories(values: Sequence[str | None], category_codes: dict[str, int]) -> np.ndarray:
    return np.array(
        [
            category_codes.setdefault(value, len(category_codes)) if value else -1
            for value in values
        ],
        np.int32,
    )


def _parse_borders(layer: Layer, texts: Sequence[str | None]) -> list[np.ndarray]:
    """Return each object's neighbor count, then all neighbor ids and all border fractions."""
    entries = " ".join(filter(None, texts)).split()
    try:
        pairs = (
            np.loadtxt(entries, _BORDER_DTYPE, None, ":", ndmin=1)
            if entries
            else np.empty(0, _BORDER_DTYPE)
        )
    except ValueError:
        raise _build_invalid_borders_error(layer) from None
    counts = np.array([text.count(":") if text else 0 for text in texts], np.int32)
    return [counts, pairs["neighbor_id"], pairs["fraction"]]


def _build_object_graph(
    layer: Layer,
    fields: dict[str, Any],
    neighbor_counts: np.ndarray,
    neighbor_ids: np.ndarray,
    border_fractions: np.ndarray,
) -> ObjectGraph:
    ids, edge_fractions = fields["id"], np.nan_to_num(fields["edge share"])
    order = np.argsort(ids).astype(np.int32)
    if not (np.diff(ids[order]) > 0).all():
        raise ThematicaError(
            f"The field id of '{layer.name}' has blanks or repeats; {_LAYER_HINT}."
        )
    source_indices = np.arange(len(ids), dtype=np.int32).repeat(neighbor_counts)
    # A shapefile truncates long text, which would silently drop neighbors.
    if (np.bincount(source_indices, border_fractions, len(ids)) + edge_fractions < 0.999).any():
        raise _build_invalid_borders_error(layer)

    def find_indices(requested_ids: np.ndarray) -> np.ndarray:
        indices = order.take(ids[order].searchsorted(requested_ids), mode="clip")
        return np.where(ids[indices] == requested_ids, indices, np.int32(-1))

    return ObjectGraph(
        source_indices,
        find_indices(neighbor_ids),
        border_fractions,
        find_indices(fields["inside"]),
        edge_fractions > 0,
    )


def _build_invalid_borders_error(layer: Layer) -> ThematicaError:
    return ThematicaError(
        f"The field borders of '{layer.name}' is cut short or edited; {_LAYER_HINT}."
    )
