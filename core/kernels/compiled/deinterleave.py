"""Conversion from pixel-interleaved to band-sequential order. The fallback is GDAL's own."""

from __future__ import annotations

import numpy as np

from .jit import compile_kernel


@compile_kernel
def split_interleaved_bands(values: np.ndarray, bands: tuple[int, ...], out: np.ndarray) -> None:
    """Fill the (bands, n) `out` from the flat (n × bands) `values`.

    A tuple's length is part of its type, so the loop over `bands` compiles to vector shuffles.
    """
    for pixel in range(out.shape[1]):
        for band in range(len(bands)):
            out[band, pixel] = values[pixel * len(bands) + band]
