"""Whether samples from several scenes are in the same units, so that they can be pooled.

Samples follow the classes that were drawn, so two scenes' samples may differ as much as water and
snow do. Only the classes that both have are compared.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import format_list
from ..features.band_order import find_better_order, find_unidentified_bands
from ..features.band_ranges import BandRanges
from ..features.range_fill import find_valid_bounds
from .sample_tables import JoinedSampleTable

_QUANTILE_LEVELS = np.linspace(0.02, 0.98, 101)
_MAX_ROWS = 2_000
# One class's standard deviation differs between ordinary scenes by up to about this many times.
_MAX_STD_RATIO = 10
# No two land covers differ by this many times in every band.
_MAX_MEAN_RATIO = 100


class _Scene(NamedTuple):
    """`class_quantiles` has each class's (bands, levels) quantiles, to weight classes equally."""

    name: str
    class_quantiles: dict[int, np.ndarray]

    def stack_quantiles(self, classes: Sequence[int]) -> np.ndarray:
        return np.hstack([self.class_quantiles[label] for label in classes])


def describe_scene_mismatch(table: JoinedSampleTable, labels: np.ndarray, rows: np.ndarray) -> str:
    """Return how two scenes among `rows` differ grossly, or an empty string if none do.

    `labels` has a class index for every row of `table`.
    """
    members: dict[tuple[int, str], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in rows.tolist():
        members[table.layer_indices[row], table.source_names[row]][labels[row]].append(row)
    if len(members) < 2:
        return ""
    scenes = [
        _Scene(
            name,
            {
                label: _compute_quantiles(table.values, class_rows)
                for label, class_rows in rows_by_class.items()
            },
        )
        for (_, name), rows_by_class in members.items()
    ]
    band_labels = [table.bands[band].label for band in table.band_indices]
    scenes.sort(key=lambda scene: -len(scene.class_quantiles))
    for position, scene in enumerate(scenes[1:], start=1):
        nearest = max(
            scenes[:position],
            key=lambda candidate: len(candidate.class_quantiles.keys() & scene.class_quantiles),
        )
        if difference := _describe_difference(nearest, scene, band_labels):
            return difference
    return ""


def describe_band_order(table: JoinedSampleTable, labels: np.ndarray, rows: np.ndarray) -> str:
    """Return which scene among `rows` has its unnamed bands in another order; empty if none has."""
    bands = [table.bands[band] for band in table.band_indices]
    movable = find_unidentified_bands(bands, bands)
    if len(movable) < 2:
        return ""
    members: dict[tuple[int, str], list[int]] = defaultdict(list)
    for row, layer in zip(rows.tolist(), table.layer_indices[rows].tolist(), strict=True):
        members[layer, table.source_names[row]].append(row)
    first_rows, *other_scenes = map(np.array, members.values())
    for scene_rows in other_scenes:
        shared_classes = np.intersect1d(labels[first_rows], labels[scene_rows])
        if not len(shared_classes):
            continue
        expected, actual = (
            BandRanges.from_pixels(
                table.values[indices[np.isin(labels[indices], shared_classes)]].T
            )
            for indices in (first_rows, scene_rows)
        )
        if (order := find_better_order(expected, actual, movable)) is not None:
            numbers = format_list((str(number) for number in table.band_indices[order] + 1), 13)
            return (
                f"The bands of {table.source_names[scene_rows[0]]} seem to be in another order "
                f"than those of {table.source_names[first_rows[0]]}, and fit them as {numbers}"
            )
    return ""


def _compute_quantiles(values: np.ndarray, rows: Sequence[int]) -> np.ndarray:
    subsample = values[rows[:: 1 + len(rows) // _MAX_ROWS]]
    sorted_values = np.sort(subsample.T.astype(np.float64))
    bounds = find_valid_bounds(sorted_values).T
    return np.array(
        [
            np.quantile(band_values[(band_values >= low) & (band_values <= high)], _QUANTILE_LEVELS)
            for band_values, (low, high) in zip(sorted_values, bounds, strict=True)
        ]
    )


def _describe_difference(reference: _Scene, other: _Scene, band_labels: Sequence[str]) -> str:
    common_classes = sorted(reference.class_quantiles.keys() & other.class_quantiles)
    all_quantiles = reference.stack_quantiles(list(reference.class_quantiles))
    expected, actual = (
        scene.stack_quantiles(common_classes or list(scene.class_quantiles))
        for scene in (reference, other)
    )
    if common_classes:
        # The reference scene, with all its classes, as it would be in the other's units.
        stds = np.array([expected.std(axis=1), actual.std(axis=1)])
        magnitudes = np.array([np.abs(expected).mean(axis=1), np.abs(actual).mean(axis=1)])
        is_scaled = _is_ratio_above(stds, _MAX_STD_RATIO) & _is_ratio_above(magnitudes, 2)
        gain = np.divide(stds[1], stds[0], np.ones(len(band_labels)), where=is_scaled)[:, None]
        converted = all_quantiles * gain + np.median(
            actual - expected * gain, axis=1, keepdims=True
        )
        if not BandRanges.from_training_data(all_quantiles, all_quantiles).describe_mismatch(
            converted, np.arange(len(band_labels)), band_labels
        ):
            return ""
    elif not _is_ratio_above(
        np.abs([expected.mean(axis=1), actual.mean(axis=1)]), _MAX_MEAN_RATIO
    ).all():
        return ""

    medians = np.median(expected, axis=1), np.median(actual, axis=1)
    min_std = np.minimum(expected.std(axis=1), actual.std(axis=1))
    band = int(np.argmax(np.abs(medians[0] - medians[1]) / np.where(min_std > 0, min_std, np.inf)))
    return (
        f"'{band_labels[band]}' is about {medians[0][band]:.4g} in {reference.name} and "
        f"{medians[1][band]:.4g} in {other.name}" + ", for the same classes" * bool(common_classes)
    )


def _is_ratio_above(pairs: np.ndarray, max_ratio: float) -> np.ndarray:
    smaller, larger = pairs.min(axis=0), pairs.max(axis=0)
    return (smaller > 0) & (larger > max_ratio * smaller)
