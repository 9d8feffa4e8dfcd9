"""Kohonen's self-organising map, in its batch form (Kohonen 2001, section 3.6)."""

from __future__ import annotations

import numpy as np

from .kmeans import (
    compute_distance_factors,
    compute_squared_distances,
    find_nearest_centers,
    sum_by_group,
)
from .scores import to_augmented_pixels

_ITERATION_COUNT = 24


def fit_self_organizing_map(
    X: np.ndarray, row_count: int, column_count: int | None = None
) -> np.ndarray:
    """Return the (units, bands) weights in row-major order. `column_count` defaults to square.

    The units are initialized in the plane of the first two principal components. Each iteration
    sets a unit to the mean of the samples assigned to it and to its neighbors, with a decreasing
    neighborhood radius.
    """
    shape = np.array([row_count, column_count or row_count])
    # The longer axis comes first, so that it is aligned with the first component.
    axis_order = np.argsort(-shape, kind="stable")
    grid_coordinates = np.indices(shape.tolist()).reshape(2, -1)[axis_order].T.astype(float)
    shape = shape[axis_order]
    grid_distances = compute_squared_distances(grid_coordinates, grid_coordinates)
    mean = X.mean(axis=0)
    variances, axes = np.linalg.eigh((X - mean).T @ (X - mean) / len(X))
    components = (axes * np.sqrt(variances.clip(0)))[:, ::-1][:, :2].T
    units = (
        mean
        + ((grid_coordinates - (shape - 1) / 2) * (3 / shape))[:, : len(components)] @ components
    )
    pixels, X = to_augmented_pixels(X), np.asfortranarray(X)
    for radius in np.geomspace(shape[0] / 4, 0.3, _ITERATION_COUNT):
        best_units = find_nearest_centers(compute_distance_factors(units), pixels)[0]
        neighborhood_weights = np.exp(-np.minimum(grid_distances / (2 * radius**2), 300))
        weight_sums = neighborhood_weights @ np.bincount(best_units, None, len(units))
        units = (
            neighborhood_weights @ sum_by_group(best_units, X, len(units)) / weight_sums[:, None]
        )
    return units
