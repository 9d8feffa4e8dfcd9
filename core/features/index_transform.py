"""Computing spectral indices block by block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..bands import BandInfo
from ..raster.source import Pixels
from .indices import INDICES
from .provenance import DEFAULT_PROVENANCE

_CHUNK_PIXELS = 1 << 16


class IndexTransform:
    """A `FeatureTransform` with one output band for each spectral index.

    An index is nodata where one of its bands is, or where its formula is not finite.

    Args:
        index_names: Keys of `INDICES`.
        band_roles: The role of each input band, such as "red".
        conversions: (bands, 2) scale and offset that convert the input to the formulas' units.
    """

    halo = 0
    dtype: np.dtype[Any] = np.dtype(np.float32)

    def __init__(
        self, index_names: Sequence[str], band_roles: Sequence[str], conversions: np.ndarray
    ) -> None:
        self.output_bands = [
            BandInfo(name.upper(), name, recipe=DEFAULT_PROVENANCE) for name in index_names
        ]
        self._index_names = index_names
        self._band_indices = [
            [band_roles.index(role) for role in INDICES[name].roles] for name in index_names
        ]
        self._conversions = None if (conversions == (1, 0)).all() else conversions

    def transform_block(self, pixels: Pixels) -> np.ndarray:
        """Return the (indices, height, width) indices of (bands, height, width) pixels."""
        values = pixels.values.reshape(len(pixels.values), -1)
        output = np.empty((len(self._index_names), values.shape[1]), self.dtype)
        with np.errstate(all="ignore"):
            for start in range(0, values.shape[1], _CHUNK_PIXELS):
                chunk = slice(start, start + _CHUNK_PIXELS)
                self._compute_chunk(values[:, chunk], output[:, chunk])
        images = output.reshape(-1, *pixels.values.shape[1:])
        if pixels.nodata_mask is not None:
            for band_indices, image in zip(self._band_indices, images, strict=True):
                np.copyto(image, np.nan, where=pixels.nodata_mask[band_indices].any(axis=0))
        return images

    def _compute_chunk(self, values: np.ndarray, out: np.ndarray) -> None:
        if self._conversions is None:
            # float32 holds the sums and differences of 16-bit counts exactly.
            values = values.astype(np.promote_types(values.dtype, np.float32))
        else:
            values = values.astype(np.float64)
            values *= self._conversions[:, :1]
            values += self._conversions[:, 1:]
        for name, band_indices, row in zip(self._index_names, self._band_indices, out, strict=True):
            row[:] = INDICES[name].formula(*(values[index] for index in band_indices))
            np.copyto(row, np.nan, where=np.isinf(row))
