"""Large parts of an image that are far from every training pixel, even within a broad class.

Consider the ball around a pixel's spectrum that extends to the nearest training pixel. If it
contains a fraction s of the image, k randomly located training areas all miss it with probability
(1 - s)^k. No class distribution is assumed.
"""

from __future__ import annotations

import numpy as np

from ..estimators.covariance import estimate_pooled_covariance
from ..kernels.kmeans import assign_to_centers, compute_squared_distances
from ..kernels.subsampling import subsample_by_class
from .checks import TrainingAudit

_SIGNIFICANCE_LEVEL = 0.05
# The probes cannot measure a much smaller fraction.
_MIN_BALL_FRACTION = 0.02
_PROBE_COUNT, _CALIBRATION_SAMPLE_COUNT, _MAX_PIXELS = 1500, 300, 10_000


def find_uncovered_pixels(
    X: np.ndarray, explained_mask: np.ndarray, audit: TrainingAudit, seed: int
) -> np.ndarray | None:
    """Return the indices of the rows of `X` whose ball contains a significant image fraction.

    `X` is (n, dimensions) image pixels. Those in `explained_mask` are excluded. The result is
    `None` if there are no more such pixels than expected by chance.
    """
    training = audit.training_set
    sample_indices = subsample_by_class(
        training.subclass_labels, training.feature_ids, _MAX_PIXELS, seed
    )
    whitening = estimate_pooled_covariance(
        audit.X[sample_indices], training.subclass_labels[sample_indices]
    ).whitening.T
    probe_indices = np.random.default_rng(seed).permutation(len(X))[:_PROBE_COUNT]
    spectra, probes = audit.X[sample_indices] @ whitening, X[probe_indices] @ whitening
    if not len(probes):
        return None
    ball_fractions = _compute_ball_fractions(
        probes, ((probes - spectra[assign_to_centers(spectra, probes)]) ** 2).sum(axis=1), probes
    )
    # The components and the whitening were fitted to the training pixels, which in many bands
    # biases a small training set away from the image. Nearest-neighbor balls within it measure the
    # bias.
    calibration_spectra = spectra[:: 1 + len(spectra) // _CALIBRATION_SAMPLE_COUNT]
    squared_radii = np.partition(
        compute_squared_distances(calibration_spectra, spectra), 1, axis=1
    )[:, 1]
    baseline_fraction = np.quantile(
        _compute_ball_fractions(calibration_spectra, squared_radii, probes), 1 - _SIGNIFICANCE_LEVEL
    )
    group_count = len(np.unique(training.groups))
    uncovered_mask = ball_fractions > max(
        _MIN_BALL_FRACTION, 1 - _SIGNIFICANCE_LEVEL ** (1 / group_count), baseline_fraction
    )
    # Single-pixel samples leave `_SIGNIFICANCE_LEVEL` of the image uncovered on average, and more
    # than that half the time.
    sampling_margin = 2 * np.sqrt(_SIGNIFICANCE_LEVEL / len(spectra))
    if (
        np.mean(uncovered_mask & ~explained_mask[probe_indices])
        <= _SIGNIFICANCE_LEVEL + sampling_margin
    ):
        return None
    return np.flatnonzero(
        uncovered_mask[assign_to_centers(probes, X @ whitening)] & ~explained_mask
    )


def _compute_ball_fractions(
    centers: np.ndarray, squared_radii: np.ndarray, probes: np.ndarray
) -> np.ndarray:
    """Return the fraction of `probes` within each center's squared radius."""
    # Shrink the radius slightly, to exclude pixels that equal the training pixel.
    inside_mask = compute_squared_distances(centers, probes) < 0.999 * squared_radii[:, None] - 1e-9
    return np.asarray(inside_mask.mean(axis=1))
