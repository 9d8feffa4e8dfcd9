"""The size and shape of outlines, on the ground."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..raster.ground_metric import GroundMetric
from .outlines import Outlines

LENGTH_COLUMNS = ("perimeter_m", "length_m", "width_m")
RATIO_COLUMNS = ("elongation", "axis_ratio", "compactness")


def measure_outlines(
    outlines: Outlines, ground_metric: GroundMetric, backend: Any
) -> dict[str, np.ndarray]:
    """Return `LENGTH_COLUMNS` (in meters) and `RATIO_COLUMNS`, with a value for each object."""
    cols, rows, starts = outlines.cols, outlines.rows, outlines.ring_offsets
    exterior_indices, point_offsets = outlines.object_offsets[:-1], starts[outlines.object_offsets]
    moments, step_counts = np.split(
        backend.compute_ring_moments(cols, rows, starts, outlines.object_offsets), [6]
    )
    object_moments = np.add.reduceat(moments, exterior_indices, axis=1)
    mean_x, mean_y, xx, xy, yy = object_moments[1:] / object_moments[0]
    xx, xy, yy = xx - mean_x**2, xy - mean_x * mean_y, yy - mean_y**2
    g_xx, g_xy, g_yy = ground_metric.compute_metric_tensor(
        cols[point_offsets[:-1]] + mean_x, rows[point_offsets[:-1]] + mean_y
    )
    pixel_area = np.sqrt(g_xx * g_yy - g_xy**2)

    if ground_metric.is_uniform:
        lengths = step_counts[0] * np.sqrt(g_xx) + step_counts[1] * np.sqrt(g_yy)
    else:
        x, y = np.diff(cols, append=0), np.diff(rows, append=0)
        sides = np.abs(x + y).astype(float)
        for is_vertical, side_indices in (
            (False, np.flatnonzero(y == 0)),
            (True, np.flatnonzero(x == 0)),
        ):
            sides[side_indices] *= ground_metric.compute_pixel_length(
                cols[side_indices] + x[side_indices] / 2,
                rows[side_indices] + y[side_indices] / 2,
                is_vertical,
            )
        sides[starts[1:] - 1] = 0
        lengths = np.add.reduceat(sides, starts[:-1])

    # Cutting each corner by half a pixel keeps a slanting edge from counting as a staircase.
    corner_correction = (np.sqrt(g_xx) + np.sqrt(g_yy) - np.sqrt(g_xx + g_yy)) / 2
    corner_counts = np.diff(starts)[exterior_indices] - 1
    exterior_length = lengths[exterior_indices] - corner_correction * corner_counts
    filled_area = np.abs(moments[0, exterior_indices]) * pixel_area
    # The rectangle with this area and perimeter, which is the same however the object bends.
    length = np.maximum(
        exterior_length / 4 + np.sqrt(np.maximum(exterior_length**2 / 16 - filled_area, 0)),
        filled_area**0.5,
    )
    # The covariance matrix in ground units has this half trace and determinant.
    half_trace = (xx * g_xx + yy * g_yy) / 2 + xy * g_xy
    determinant = (xx * yy - xy**2) * pixel_area**2
    return {
        "perimeter_m": np.add.reduceat(lengths, exterior_indices),
        "length_m": length,
        "width_m": filled_area / length,
        "elongation": length**2 / filled_area,
        "axis_ratio": (half_trace + np.sqrt(np.maximum(half_trace**2 - determinant, 0)))
        / np.sqrt(determinant),
        "compactness": np.minimum(4 * np.pi * filled_area / exterior_length**2, 1),
    }
