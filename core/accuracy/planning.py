"""Sample size, allocation to strata and pixel selection (Olofsson et al. 2014)."""

from __future__ import annotations

import math

import numpy as np


def compute_sample_size(
    stratum_fractions: np.ndarray, accuracy: np.ndarray, standard_error: float
) -> int:
    """Return the point count that gives the overall accuracy this `standard_error`.

    `stratum_fractions` and the expected `accuracy` are (strata,).
    """
    return math.ceil(
        (stratum_fractions @ np.sqrt(accuracy * (1 - accuracy)) / standard_error) ** 2 - 1e-6
    )


def compute_expected_standard_error(
    stratum_fractions: np.ndarray,
    accuracy: np.ndarray,
    point_counts: np.ndarray,
    pixel_counts: np.ndarray,
) -> float:
    """Return the standard error of the overall accuracy. All arguments are (strata,)."""
    return math.sqrt(
        stratum_fractions**2 @ (accuracy * (1 - accuracy) * (1 / point_counts - 1 / pixel_counts))
    )


def allocate_points(
    total_count: int, stratum_weights: np.ndarray, min_count: int, pixel_counts: np.ndarray
) -> np.ndarray:
    """Allocate `total_count` points to the strata in proportion to `stratum_weights`.

    A stratum gets at least `min_count` points and at most its `pixel_counts`. Both bounds take
    precedence over the total.
    """
    lower_bounds = np.minimum(min_count, pixel_counts)
    total_count = int(np.clip(total_count, lower_bounds.sum(), pixel_counts.sum()))
    # The total is piecewise linear in the scale, with a breakpoint wherever a bound is reached.
    scales = np.unique(
        np.concatenate([lower_bounds / stratum_weights, pixel_counts / stratum_weights])
    )
    totals = np.clip(scales[:, None] * stratum_weights, lower_bounds, pixel_counts).sum(axis=1)
    quotas = np.clip(
        np.interp(total_count, totals, scales) * stratum_weights, lower_bounds, pixel_counts
    )
    point_counts = np.floor(quotas + 1e-6).astype(np.int64)
    point_counts[
        np.argsort(point_counts - quotas, kind="stable")[: total_count - point_counts.sum()]
    ] += 1
    return point_counts


def draw_ranks(
    pixel_counts: np.ndarray, point_counts: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Draw each stratum's sample as sorted ranks among its pixels in row-major order."""
    return [
        np.sort(rng.choice(size, count, replace=False))
        for size, count in zip(pixel_counts.tolist(), point_counts.tolist(), strict=True)
    ]
