"""Masking fill and flagged pixels as nodata while a band stack is read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from .fill import FillRule
from .grid import Window
from .quality_codings import QualityCoding, format_fmask_error
from .source import Band, Pixels

# A band and the index of its raster in a stack.
StackBand = tuple[int, Band]
# Reads any bands of a stack's rasters without masking, as the type given or by default their own.
BandReader = Callable[[Window, Sequence[StackBand], "np.dtype[Any] | None"], Pixels]


class QualityMask(NamedTuple):
    """A quality band whose flagged pixels are nodata in a stack that does not include it.

    `coding` is None if it is ambiguous, which fails only a read that needs it.
    """

    raster_index: int
    band: Band
    coding: QualityCoding | None


class _ActiveRule(NamedTuple):
    """A fill rule, the indices of its bands in the stack, and its bands outside the stack."""

    rule: FillRule
    band_indices: list[int]
    other_bands: list[StackBand]


class NodataMasker:
    """Applies the fill rules and quality masks that concern a stack's `bands`.

    A rule applies if it covers one of them, and a quality mask if it is not one of them.
    """

    def __init__(
        self,
        bands: Sequence[StackBand],
        fill_rules: Sequence[FillRule],
        quality_masks: Sequence[QualityMask],
    ) -> None:
        keys = set(map(_get_band_key, bands))
        self._bands = bands
        self._rules = [
            _ActiveRule(
                rule, indices, [entry for entry in rule.bands if _get_band_key(entry) not in keys]
            )
            for rule in fill_rules
            if (indices := find_band_indices(bands, rule.bands))
        ]
        self._quality_masks = [
            mask for mask in quality_masks if _get_band_key(mask[:2]) not in keys
        ]

    def mask_pixels(self, window: Window, pixels: Pixels, read_bands: BandReader) -> Pixels:
        """Add fill and flagged pixels to the nodata mask of the (bands, height, width) `pixels`."""
        values, nodata_mask = pixels
        masks: list[tuple[list[int] | slice, np.ndarray]] = []
        for rule, indices, other_bands in self._rules:
            is_fill = _match_fill(rule, self._bands, values, indices)
            if other_bands and is_fill.any():
                other_values = read_bands(window, other_bands, None).values
                is_fill &= _match_fill(rule, other_bands, other_values, range(len(other_bands)))
            masks.append((slice(None) if len(indices) == len(values) else indices, is_fill))
        for raster_index, band, coding in self._quality_masks:
            if coding is None:
                raise ThematicaError(format_fmask_error(band.info.label))
            codes, code_mask = read_bands(window, [(raster_index, band)], band.dtype)
            is_flagged = coding.flag_pixels(codes, code_mask, band_label=band.info.label)
            masks.append((slice(None), is_flagged[0]))
        for band_indices, mask in masks:
            if mask.any():
                nodata_mask = np.zeros(values.shape, bool) if nodata_mask is None else nodata_mask
                nodata_mask[band_indices] |= mask
        return Pixels(values, nodata_mask)


def find_band_indices(bands: Sequence[StackBand], targets: Sequence[StackBand]) -> list[int]:
    """Return the indices of the `bands` that are among `targets`, however they are rescaled."""
    keys = set(map(_get_band_key, targets))
    return [index for index, entry in enumerate(bands) if _get_band_key(entry) in keys]


def convert_fill_to_nodata(
    bands: Sequence[StackBand], fill_rules: Sequence[FillRule]
) -> list[StackBand]:
    """Return `bands` with the value of each rule that covers a band among its nodata ranges."""
    bands = list(bands)
    for rule in fill_rules:
        for index in find_band_indices(bands, rule.bands):
            raster_index, band = bands[index]
            fill_range = [band.number, rule.scale_value(band), rule.scale_value(band)]
            nodata_ranges = [*band.nodata_ranges, fill_range]
            bands[index] = raster_index, replace(band, nodata_ranges=nodata_ranges)
    return bands


def log_masks(
    fill_rules: Sequence[FillRule], quality_masks: Sequence[QualityMask], feedback: Feedback
) -> None:
    """Tell the user which untagged pixels are treated as nodata."""
    for _, band, _ in quality_masks:
        feedback.log_info(
            f"Pixels that '{band.info.label}' flags as cloud, shadow or fill are nodata."
        )
    for value in sorted({rule.value for rule in fill_rules}):
        labels = (
            f"'{band.info.label}'"
            for rule in fill_rules
            for _, band in rule.bands
            if rule.value == value
        )
        feedback.log_info(f"The untagged fill value {value} is nodata in {format_list(labels, 6)}.")


def _get_band_key(entry: StackBand) -> tuple[int, int, str]:
    raster_index, band = entry
    return raster_index, band.number, band.info.label


def _match_fill(
    rule: FillRule, bands: Sequence[StackBand], values: np.ndarray, indices: Sequence[int]
) -> np.ndarray:
    """Return where the (bands, height, width) `values` are fill in all of `indices`."""
    is_fill = np.ones(values.shape[1:], bool)
    for index in indices:
        is_fill &= values[index] == rule.scale_value(bands[index][1])
        if not is_fill.any():
            break
    return is_fill
