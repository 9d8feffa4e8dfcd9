"""Texture: co-occurrence measures and local statistics in a moving window."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from ..bands import BandInfo
from ..kernels.focal import STATISTICS, compute_local_statistics
from ..kernels.glcm import MAX_WIDTH, MEASURES, Cooccurrence
from ..legend import get_name_key
from ..raster.source import Pixels
from .provenance import DEFAULT_PROVENANCE
from .quantization import GrayLevelQuantizer

# The size of the tiles that are measured at once, so that working arrays stay in the CPU cache.
_TILE_HEIGHT, _TILE_WIDTH = 128, MAX_WIDTH
# These statistics are in the band's own range, so float32 would round values like 10⁶ ± 1.
_LOCATION_STATISTICS = {"local_mean", "local_min", "local_max"}
_MAX_FLOAT32_MEDIAN_TO_STD = 1e4


class TextureTransform:
    """A `FeatureTransform` that gives every measure of the first band, then of the second...

    An output pixel is nodata where its band is. Windows ignore the nodata pixels in them.

    Args:
        band_titles: The name of each input band, which begins its outputs' labels.
        band_samples: Valid values of each input band, without outliers. A sample may be empty.
        measures: Names from `glcm.MEASURES` and `focal.STATISTICS`.
        window_size: The odd side of the window, in pixels.
        quantizers: The gray levels of each input band, for co-occurrence measures.
        direction: The direction of co-occurring pairs, or "all".
        distance: The distance between the pixels of a pair, in pixels.
        pixel_size: The side of a pixel in meters, which the output bands record.
        backend: The backend of `Cooccurrence`.
    """

    def __init__(
        self,
        band_titles: Sequence[str],
        band_samples: Sequence[np.ndarray],
        *,
        measures: Sequence[str],
        window_size: int,
        quantizers: Sequence[GrayLevelQuantizer] = (),
        direction: str = "all",
        distance: int = 1,
        pixel_size: float | None = None,
        backend: Any = None,
    ) -> None:
        self.halo = window_size // 2
        self._measures, self._window_size, self._quantizers = measures, window_size, quantizers
        self._glcm_measures = [name for name in measures if name in MEASURES]
        self._statistics = [name for name in measures if name in STATISTICS]
        self._cooccurrence = None
        if self._glcm_measures:
            level_count = max(quantizer.level_count for quantizer in quantizers)
            self._cooccurrence = Cooccurrence(
                level_count, window_size, direction, distance, backend
            )

        # Local statistics are accumulated relative to the median, to avoid cancellation.
        self._medians = [
            float(np.sort(sample)[len(sample) // 2]) if len(sample) else 0.0
            for sample in band_samples
        ]
        needs_float64 = _LOCATION_STATISTICS.intersection(measures) and any(
            len(sample) and 0 < _MAX_FLOAT32_MEDIAN_TO_STD * sample.std(dtype=float) < abs(median)
            for sample, median in zip(band_samples, self._medians, strict=True)
        )
        self.dtype: np.dtype[Any] = np.dtype(np.float64 if needs_float64 else np.float32)

        pair_suffix = f" {direction}" * (direction != "all")
        pair_suffix += f" distance {distance}" * (distance != 1)
        self.output_bands: list[BandInfo] = []
        for (band_index, title), name in product(enumerate(band_titles), measures):
            label, recipe = f"{title} {name} {window_size}x{window_size}", DEFAULT_PROVENANCE
            if name in MEASURES:
                label, recipe = label + pair_suffix, str(quantizers[band_index])
            self.output_bands.append(
                BandInfo(label, get_name_key(label), recipe=recipe, pixel_size=pixel_size)
            )

    def transform_block(self, pixels: Pixels) -> np.ndarray:
        """Return the (bands × measures, height, width) texture of pixels that include the halo."""
        margin = 2 * self.halo
        band_count, padded_height, padded_width = pixels.values.shape
        height, width = padded_height - margin, padded_width - margin
        output = np.empty((band_count, len(self._measures), height, width), self.dtype)
        for band_index, row, col in product(
            range(band_count), range(0, height, _TILE_HEIGHT), range(0, width, _TILE_WIDTH)
        ):
            row_stop, col_stop = row + _TILE_HEIGHT, col + _TILE_WIDTH
            padded_tile = band_index, slice(row, row_stop + margin), slice(col, col_stop + margin)
            nodata_mask = None if pixels.nodata_mask is None else pixels.nodata_mask[padded_tile]
            with np.errstate(all="ignore"):
                self._measure_tile(
                    band_index,
                    pixels.values[padded_tile],
                    nodata_mask if nodata_mask is not None and nodata_mask.any() else None,
                    output[band_index, :, row:row_stop, col:col_stop],
                )
        return output.reshape(-1, height, width)

    def _measure_tile(
        self, band_index: int, values: np.ndarray, nodata_mask: np.ndarray | None, out: np.ndarray
    ) -> None:
        """Fill the (measures, height, width) array `out` from one band's padded tile."""
        if nodata_mask is not None and nodata_mask.all():
            out[:] = np.nan
            return
        results: list[np.ndarray] = []
        if self._cooccurrence:
            levels = self._quantizers[band_index].quantize_values(values, nodata_mask)
            results.extend(self._cooccurrence(levels, self._glcm_measures))
        results += compute_local_statistics(
            values, nodata_mask, self._window_size, self._medians[band_index], self._statistics
        )
        for name, result in zip(self._glcm_measures + self._statistics, results, strict=True):
            out[self._measures.index(name)] = result
        if nodata_mask is not None:
            inner = slice(self.halo, -self.halo)
            np.copyto(out, np.nan, where=nodata_mask[inner, inner])
