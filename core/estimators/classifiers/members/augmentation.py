"""Synthetic samples at class boundaries, which training polygons avoid and maps are full of."""

from __future__ import annotations

import numpy as np

from ...base import FeatureKind, FitContext

_MAX_MIXING_FRACTION = 0.6
# How strongly each kind of feature responds to another surface beside the pixel.
_SENSITIVITIES = {FeatureKind.NEIGHBORHOOD: 0.5, FeatureKind.CONTEXT: 1.0}


def add_boundary_samples(
    X: np.ndarray, y: np.ndarray, fit_context: FitContext
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, labels and groups of the samples followed by synthetic ones.

    Each sample of a polygon gets a copy whose surroundings are mixed with those of a random sample.
    Points get none, since they fall on boundaries as often as the map's pixels do.
    """
    groups, rng = fit_context.get_groups(y), np.random.default_rng(fit_context.seed)
    indices = np.flatnonzero(np.bincount(groups)[groups] > 1)
    sensitivities = [_SENSITIVITIES.get(kind, 0) for kind in np.asarray(fit_context.feature_kinds)]
    fractions = rng.uniform(0, _MAX_MIXING_FRACTION, (len(indices), 1)) * sensitivities
    mixed = X[indices] + fractions * (X[rng.integers(len(X), size=len(indices))] - X[indices])
    return np.vstack([X, mixed]), np.append(y, y[indices]), np.append(groups, groups[indices])
