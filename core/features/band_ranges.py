"""The distribution of a model's training bands, and whether other imagery resembles it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..archive import ArchiveReader, require_valid
from ..errors import format_list
from .band_offsets import Percentiles, find_common_offset, find_sentinel2_offset
from .range_fill import find_training_bounds, find_valid_bounds

QUANTILE_LEVELS = (0, 0.02, 0.05, 0.5, 0.95, 1)
_MIN, _P02, _P05, _MEDIAN, _P95, _MAX = range(len(QUANTILE_LEVELS))
MIN_PIXEL_COUNT = 100
MAX_SPECTRA = 256
_MAX_SPECTRUM_VALUES = 8192


@dataclass(frozen=True)
class BandRanges:
    """A summary of the distribution of some bands.

    Attributes:
        quantiles: (len(QUANTILE_LEVELS), bands) values, without fill and outliers.
        spectra: A (bands, n) sample of the pixels. A file of version 1 has none.
    """

    quantiles: np.ndarray
    spectra: np.ndarray | None = None

    @classmethod
    def from_training_data(cls, pixel_sample: np.ndarray, samples: np.ndarray) -> BandRanges:
        """Summarize (bands, n) pixels of an image, and its (bands, n) training pixels."""
        pixels = pixel_sample if pixel_sample.shape[1] >= MIN_PIXEL_COUNT else samples
        return cls.from_pixels(pixels).add_samples(samples)

    @classmethod
    def from_pixels(cls, pixels: np.ndarray) -> BandRanges:
        """Summarize (bands, n) pixels. The result does not depend on their order."""
        # For types of up to 16 bits, the stable sort is a radix sort, and several times faster.
        kind: Literal["stable", "quicksort"] = "stable" if pixels.itemsize <= 2 else "quicksort"
        sorted_values = np.sort(np.ascontiguousarray(pixels), axis=1, kind=kind)
        bounds = find_valid_bounds(sorted_values)
        quantiles = np.empty((len(QUANTILE_LEVELS), len(pixels)))
        for band, band_values in enumerate(sorted_values):
            low, high = bounds[:, band].astype(band_values.dtype)
            start = np.searchsorted(band_values, low)
            stop = np.searchsorted(band_values, high, "right")
            fractions, indices = np.modf(start + np.array(QUANTILE_LEVELS) * (stop - 1 - start))
            below = band_values[indices.astype(int)].astype(np.float64)
            above = band_values[indices.astype(int) + (fractions > 0)]
            quantiles[:, band] = below + fractions * (above - below)
        # 0 in only a few bands is a measurement, such as the sea's elevation.
        has_zero = (quantiles[_MIN] > 0) & (sorted_values == 0).any(axis=1)
        if has_zero.mean() <= 0.5:
            quantiles[_MIN, has_zero] = 0
        bounds = quantiles[[_MIN, _MAX]].astype(pixels.dtype)
        return cls(quantiles, _select_spectra(pixels, bounds))

    def add_samples(self, samples: np.ndarray) -> BandRanges:
        """Return the ranges extended to include (bands, n) training pixels, except outliers."""
        quantiles = self.quantiles.copy()
        minima, maxima = quantiles[_MIN], quantiles[_MAX]
        extremes = np.array([samples.min(axis=1), samples.max(axis=1)], np.float64)
        excess = np.maximum(minima - extremes[0], extremes[1] - maxima)
        for band in np.flatnonzero(excess > maxima - minima):
            extremes[:, band] = find_training_bounds(samples[band])
        quantiles[_MIN] = np.minimum(minima, extremes[0])
        quantiles[_MAX] = np.maximum(maxima, extremes[1])
        return replace(self, quantiles=quantiles)

    @classmethod
    def from_archive(
        cls, archive: ArchiveReader, quantiles: np.ndarray, version: int
    ) -> BandRanges:
        """Read the spectra that belong with `quantiles`. Version 1 has none."""
        if version == 1:
            return cls(quantiles)
        spectra = archive.read_array("spectra", "float64 read spectra")
        require_valid(spectra.shape[1] <= MAX_SPECTRA, "spectra")
        return cls(quantiles, spectra if spectra.size else None)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of a model or transform file, by entry name."""
        spectra = self.quantiles.T[:, :0] if self.spectra is None else self.spectra
        return {"quantiles": self.quantiles, "spectra": spectra}

    @property
    def percentiles(self) -> Percentiles:
        return Percentiles(*self.quantiles[_P02:_MAX])

    def select_bands(self, band_indices: np.ndarray) -> BandRanges:
        spectra = None if self.spectra is None else self.spectra[band_indices]
        return BandRanges(self.quantiles[:, band_indices], spectra)

    def count_out_of_range(self, values: np.ndarray, band_indices: np.ndarray) -> int:
        """Count the (bands, n) pixels that are well outside the range in any of `band_indices`."""
        minima, maxima = self.quantiles[_MIN], self.quantiles[_MAX]
        low, high = minima - 0.1 * (maxima - minima), maxima + 0.1 * (maxima - minima)
        outside_mask = np.zeros(values.shape[1], bool)
        for band in band_indices if values.size else ():
            if values[band].min() < low[band] or values[band].max() > high[band]:
                outside_mask |= (values[band] < low[band]) | (values[band] > high[band])
        return int(np.count_nonzero(outside_mask))

    def describe_mismatch(
        self, pixel_sample: np.ndarray, band_indices: np.ndarray, band_labels: Sequence[str]
    ) -> str:
        """Return how (bands, n) pixels differ grossly in `band_indices`, or an empty string."""
        if pixel_sample.shape[1] < MIN_PIXEL_COUNT:
            return ""
        actual = BandRanges.from_pixels(pixel_sample)
        return self.describe_bands(
            actual, self.find_mismatch(actual, band_indices, band_indices), band_labels
        )

    def find_mismatch(
        self, actual: BandRanges, band_indices: np.ndarray, measured_bands: np.ndarray
    ) -> np.ndarray:
        """Return the `band_indices` that have other units or another offset in `actual`.

        `measured_bands` are the ones among them that are not derived. An offset leaves texture
        as it was, which would otherwise outnumber the bands that have moved.
        """
        is_mismatch = np.zeros(self.quantiles.shape[1], bool)
        for group in (band_indices, measured_bands) if len(measured_bands) else (band_indices,):
            expected_group, actual_group = self.select_bands(group), actual.select_bands(group)
            is_mismatch[group] |= _detect_unit_change(
                expected_group.quantiles, actual_group.quantiles
            )
            is_mismatch[group] |= find_common_offset(
                expected_group.percentiles, actual_group.percentiles
            )
        if len(measured_bands):
            is_mismatch[measured_bands] |= find_sentinel2_offset(
                expected_group.percentiles, actual_group.percentiles
            )
        return np.flatnonzero(is_mismatch)

    def describe_bands(
        self, actual: BandRanges, band_indices: np.ndarray, band_labels: Sequence[str]
    ) -> str:
        """Return the actual and the training range of each of `band_indices`, as a phrase."""
        _, training_low, _, training_high = self.percentiles
        _, low, _, high = actual.percentiles
        return format_list(
            (
                f"'{band_labels[band]}' is mostly {low[band]:.4g} to {high[band]:.4g} "
                f"(trained on {training_low[band]:.4g} to {training_high[band]:.4g})"
                for band in band_indices
            ),
            max_items=13,
        )


def _detect_unit_change(training_quantiles: np.ndarray, actual_quantiles: np.ndarray) -> np.ndarray:
    """Return the mask of bands far outside their range. Another season or site shifts few."""
    spans = np.array(
        [
            training_quantiles[_P95] - training_quantiles[_P05],
            actual_quantiles[_P95] - actual_quantiles[_P05],
        ]
    )
    min_span, max_span = np.sort(spans, axis=0)
    min_level, max_level = np.sort(
        np.abs([training_quantiles[_MEDIAN], actual_quantiles[_MEDIAN]]), axis=0
    )
    separation = np.maximum(
        actual_quantiles[_P05] - training_quantiles[_P95],
        training_quantiles[_P05] - actual_quantiles[_P95],
    )
    is_disjoint = (separation > 0) & (
        (actual_quantiles[_MEDIAN] < training_quantiles[_MIN])
        | (actual_quantiles[_MEDIAN] > training_quantiles[_MAX])
    )
    # A factor changes a band's level and its range together.
    is_multiplied = (max_level > 8 * min_level) & (max_span > 8 * min_span)
    is_majority = is_disjoint.sum() > len(is_disjoint) / 2
    # Cloud widens only the upper half of a range, and may make two ranges overlap.
    min_half_span, max_half_span = np.sort(
        [
            training_quantiles[_MEDIAN] - training_quantiles[_P05],
            actual_quantiles[_MEDIAN] - actual_quantiles[_P05],
        ],
        axis=0,
    )
    is_stretched = (
        (max_span > 100 * min_span) & (min_span > 0) & (max_half_span >= 30 * min_half_span)
    )
    is_scaled = (np.maximum(training_quantiles[_P05], actual_quantiles[_P05]) > 4 * min_level) & (
        max_half_span > 2 * min_half_span
    )
    is_scaled &= (max_level > 8 * min_level) & (min_level > 0)
    is_scaled &= len(is_scaled) > 2 and is_scaled.mean() > 0.75
    return (
        is_disjoint & (is_majority | is_multiplied | (separation > 5 * max_span))
        | is_stretched
        | is_scaled
    )


def _select_spectra(pixels: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return float64 pixels within the (2, bands) `bounds`, evenly spaced in brightness."""
    is_valid = ((pixels >= bounds[0, :, None]) & (pixels <= bounds[1, :, None])).all(axis=0)
    indices = np.flatnonzero(is_valid) if is_valid.any() else np.arange(len(is_valid))
    # Unequal weights break ties between different spectra.
    weights = np.sqrt(np.linspace(1, 2, len(pixels)))
    brightness = sum(weight * values for weight, values in zip(weights, pixels, strict=True))
    indices = indices[np.argsort(brightness[indices])]
    count = min(len(indices), MAX_SPECTRA, max(64, _MAX_SPECTRUM_VALUES // len(pixels)))
    ranks = (np.arange(count) + 0.5) * len(indices) / count
    return pixels[:, indices[ranks.astype(int)]].astype(np.float64)
