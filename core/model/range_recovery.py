"""Band ranges for files that store no spectra, whose quantiles may include fill and outliers."""

from __future__ import annotations

import numpy as np

from ..features.band_ranges import MAX_SPECTRA, BandRanges
from ..outliers import is_fill_value
from .signatures import Signatures


def recover_ranges(ranges: BandRanges, signatures: Signatures | None = None) -> BandRanges:
    """Return `ranges` with estimates for the quantiles that are fill, and for the spectra."""
    if ranges.spectra is not None:
        return ranges
    quantiles = ranges.quantiles.copy()
    median = quantiles[3]
    is_fill = is_fill_value(quantiles)
    # Fill of 0 is in most bands; 0 in a few is a measurement.
    has_zero_fill = (quantiles[:2] == 0).all(axis=0)
    is_fill |= (quantiles == 0) & has_zero_fill & (has_zero_fill.mean() > 0.5)
    # A percentile next to one that is fill may be interpolated from it.
    is_fill[2] |= is_fill[1]
    if signatures is None:
        half_range = np.where(is_fill[4], median - quantiles[2], quantiles[4] - median)
        estimates = median + np.array([[-2], [-1.2], [-1], [0], [1], [2]]) * half_range
    else:
        scores = np.array([-4, -1.6, -1, 0, 1, 4])[:, None, None]
        limits = signatures.means + scores * signatures.stds
        estimates = np.array(
            [*limits[:3].min(axis=1), np.median(limits[3], axis=0), *limits[4:].max(axis=1)]
        )
    estimates = estimates.clip(quantiles[0], quantiles[-1])
    quantiles = np.sort(np.where(is_fill, estimates, quantiles), axis=0)
    return BandRanges(quantiles, None if signatures is None else _simulate_spectra(signatures))


def _simulate_spectra(signatures: Signatures) -> np.ndarray:
    """Return (bands, n) draws from each class's signature, with a correlation of 0.5."""
    class_count, band_count = signatures.means.shape
    labels = np.arange(MAX_SPECTRA) * class_count // MAX_SPECTRA
    noise = np.random.default_rng(0).normal(0, 0.5**0.5, (MAX_SPECTRA, band_count + 1))
    scores = noise[:, 1:] + noise[:, :1]
    return np.asarray(signatures.means[labels] + scores * signatures.stds[labels]).T
