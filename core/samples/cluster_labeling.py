"""Assigning a class to each cluster, by the votes of training pixels or from a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import (
    UNCLASSIFIED,
    MapClass,
    assign_colors,
    find_class_index,
    get_name_key,
    normalize_name,
)
from ..options.clustering import LabelOptions
from ..tables import Table
from ..vector.labels import LabelAttributes, normalize_values, read_classes
from .class_fields import validate_codes

# The headings that TABLE's fields may have, in order of preference.
_CLUSTER_FIELDS = ("cluster", "clusters", "cluster_id", "value", "code", "id")
_CLASS_FIELDS = ("class", "label", "class_name")


@dataclass(frozen=True)
class ClusterLabeling:
    """The class of each cluster.

    Attributes:
        labels: (clusters,) indices into `classes`, or `len(classes)` for unclassified.
        vote_fractions: (clusters, classes) votes. A row sums to 1, or to 0 without any vote.
        mixed_mask: (clusters,) whether the winning fraction is under the minimum purity.
        pixel_counts: (clusters,) training pixel counts, or None if the labels are from a table.
    """

    classes: list[MapClass]
    has_numeric_classes: bool
    labels: np.ndarray
    vote_fractions: np.ndarray
    mixed_mask: np.ndarray
    pixel_counts: np.ndarray | None = None

    @classmethod
    def from_votes(
        cls,
        classes: list[MapClass],
        has_numeric_classes: bool,
        counts: np.ndarray,
        options: LabelOptions,
    ) -> ClusterLabeling:
        """Label the clusters from (clusters, classes) counts of training pixels."""
        totals = np.maximum(counts.sum(axis=0), 1)
        votes = counts / totals if options.vote_weighting == "classes" else counts
        vote_fractions = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)
        purity = vote_fractions.max(axis=1)
        # Of tied classes, the one with more of its own pixels in this cluster wins.
        winners = np.where(vote_fractions == purity[:, None], counts / totals, -1).argmax(axis=1)
        mixed_mask = (purity > 0) & (purity < options.min_purity)
        unclassified_mask = (purity == 0) | (mixed_mask & (options.mixed_policy == "unclassified"))
        labels = np.where(unclassified_mask, len(classes), winners)
        return cls(
            classes, has_numeric_classes, labels, vote_fractions, mixed_mask, counts.sum(axis=1)
        )

    @property
    def unlabeled_mask(self) -> np.ndarray:
        return ~self.vote_fractions.any(axis=1)

    def to_table(self, clusters: Sequence[MapClass], cluster_sizes: np.ndarray) -> Table:
        """Return one row per cluster, in a form that `parse_cluster_table` reads."""
        columns = {"cluster": "int", "class": "int" if self.has_numeric_classes else "str"}
        columns |= {"class_name": "str"} if self.has_numeric_classes else {}
        columns |= {"status": "str", "purity": "float", "runner_up": "str"}
        columns |= {"training_pixels": "int", "map_pixels": "int"}
        rows = []
        for index, cluster in enumerate(clusters):
            label, fractions = self.labels[index], self.vote_fractions[index]
            map_class = self.classes[label] if label < len(self.classes) else None
            runners_up = [
                candidate
                for candidate in np.argsort(-fractions, kind="stable")
                if fractions[candidate] and candidate != label
            ]
            status = (
                "mixed" if self.mixed_mask[index] else "labelled" if map_class else "unlabelled"
            )
            rows.append(
                [
                    cluster.code,
                    *[map_class and map_class.code] * self.has_numeric_classes,
                    map_class and map_class.name,
                    status,
                    float(fractions.max())
                    if self.pixel_counts is not None and fractions.any()
                    else None,
                    self.classes[runners_up[0]].name if runners_up else None,
                    None if self.pixel_counts is None else int(self.pixel_counts[index]),
                    int(cluster_sizes[index]),
                ]
            )
        return Table(columns, rows)


def parse_cluster_table(
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    clusters: list[MapClass],
    feedback: Feedback,
) -> ClusterLabeling:
    """Label the clusters from a table. One without a row, or a class, stays unclassified."""
    entries, class_field = _extract_columns(columns, rows)
    blank_keys = {"", get_name_key(UNCLASSIFIED)}
    keys = zip(
        *(normalize_values([row[column] for row in entries]) for column in (0, 1)), strict=True
    )
    map_codes, unknown_codes = {str(map_cluster.code) for map_cluster in clusters}, []
    assignments: dict[int, tuple[str, list[Any]]] = {}
    for (cluster, class_key), row in zip(keys, entries, strict=True):
        if class_key in blank_keys:
            continue
        if not cluster:
            raise ThematicaError(f"TABLE has a row with the class '{row[1]}' but no cluster.")
        if cluster.lstrip("-").isdecimal() and cluster not in map_codes:
            unknown_codes.append(cluster)
            continue
        index = find_class_index(cluster, clusters, "TABLE's field of clusters")
        if assignments.setdefault(index, (class_key, row))[0] != class_key:
            raise ThematicaError(
                f"TABLE gives cluster {clusters[index].code} two classes: "
                f"'{assignments[index][1][1]}' and '{row[1]}'."
            )
    if not assignments:
        codes = format_list(map_cluster.code for map_cluster in clusters)
        raise ThematicaError(f"TABLE gives a class to none of the map's clusters, {codes}.")
    if unknown_codes:
        feedback.log_warning(
            f"Clusters in TABLE that the map does not have: {format_list(unknown_codes)}."
        )
    _, values, class_names = map(list, zip(*(row for _, row in assignments.values()), strict=True))
    table_classes = read_classes(
        LabelAttributes("TABLE", class_field, values, class_names), feedback
    )
    validate_codes(table_classes)
    labels = np.full(len(clusters), len(table_classes.classes))
    labels[list(assignments)] = np.where(
        table_classes.class_indices < 0, len(table_classes.classes), table_classes.class_indices
    )
    vote_fractions = (labels[:, None] == np.arange(len(table_classes.classes))).astype(float)
    return ClusterLabeling(
        assign_colors(table_classes.classes),
        table_classes.has_numeric_classes,
        labels,
        vote_fractions,
        np.zeros(len(clusters), bool),
    )


def _extract_columns(
    columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> tuple[list[list[Any]], str]:
    """Return each row's cluster, class and class name, and the heading of the class column."""
    # A spreadsheet's headings may come after a title, or be taken for data.
    for skipped_count, heading in enumerate([columns, *rows[:20]]):
        keys = [get_name_key(str(cell)).replace(" ", "_") for cell in heading]
        cluster_column, class_column = (
            next((keys.index(key) for key in aliases if key in keys), None)
            for aliases in (_CLUSTER_FIELDS, _CLASS_FIELDS)
        )
        if cluster_column is not None and class_column is not None:
            name_column = keys.index("class_name") if "class_name" in keys else class_column
            return [
                [
                    row[cluster_column],
                    row[class_column],
                    None if name_column == class_column else row[name_column],
                ]
                for row in rows[skipped_count:]
                if list(row) != list(heading)
            ], normalize_name(str(heading[class_column]))
    raise ThematicaError(
        f"TABLE needs fields named cluster and class; it has {format_list(columns) or 'none'}."
    )
