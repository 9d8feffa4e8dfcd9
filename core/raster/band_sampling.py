"""Sampling each band's valid values from all over an image, independently of its tiling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..feedback import Feedback
from .block_source import BlockSource
from .blocks import Block, BlockLoop
from .window_sampling import list_valid_values, sample_windows

_MAX_PIXELS = 250_000
_MAX_VALUES = 4_000_000
_MIN_PIXELS = 100


def sample_bands_by_window(source: BlockSource, thread_count: int) -> list[np.ndarray]:
    """Return each band's valid values from a few windows, or from a lattice if those have too few.

    A band's sample is empty only if the band is nodata everywhere.
    """
    samples = list_valid_values(sample_windows(source, thread_count))
    if min(map(len, samples)) >= _MIN_PIXELS:
        return samples
    return sample_bands_on_lattice(source, thread_count, Feedback())


def sample_bands_on_lattice(
    source: BlockSource, thread_count: int, feedback: Feedback
) -> list[np.ndarray]:
    """Return each band's valid values on a lattice of pixels. This reads the whole image."""
    target_count = min(_MAX_PIXELS, _MAX_VALUES // len(source.band_infos))

    def compute_stride(pixel_count: int) -> int:
        return max(1, math.ceil(math.sqrt(pixel_count / target_count)))

    strides = [compute_stride(source.grid.window.size)] * len(source.band_infos)
    while True:
        chunks: list[list[np.ndarray]] = [[] for _ in strides]
        valid_counts = np.zeros(len(strides), np.int64)
        for block_samples, block_counts in BlockLoop(source, thread_count).map_blocks(
            partial(_sample_block, strides), feedback
        ):
            valid_counts += block_counts
            for band_chunks, values in zip(chunks, block_samples, strict=True):
                band_chunks.append(values)
        samples = [np.concatenate(band_chunks) for band_chunks in chunks]
        # The lattice gets finer for a band that is mostly nodata.
        refined_strides = [
            max(1, min(stride - 1, compute_stride(count)))
            if len(sample) < min(count, target_count / 100)
            else stride
            for stride, sample, count in zip(strides, samples, valid_counts.tolist(), strict=True)
        ]
        if refined_strides == strides:
            return samples
        strides, feedback = refined_strides, Feedback()


def _sample_block(strides: Sequence[int], block: Block) -> tuple[list[np.ndarray], list[int]]:
    window, (values, nodata_mask) = block
    samples, valid_counts = [], []
    for band, stride in enumerate(strides):
        index = (
            band,
            slice(-window.row % stride, None, stride),
            slice(-window.col % stride, None, stride),
        )
        samples.append(
            values[index].flatten() if nodata_mask is None else values[index][~nodata_mask[index]]
        )
        valid_counts.append(
            window.size - (0 if nodata_mask is None else int(np.count_nonzero(nodata_mask[band])))
        )
    return samples, valid_counts
