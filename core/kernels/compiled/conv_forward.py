"""The spatial network's convolutions, for prediction.

Each channel is flattened, so a neighbor is at a fixed offset. Each result overwrites the upper left
corner of its window, which no later pixel reads, so all layers use one array.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .jit import compile_kernel
from .simd_float import (
    LANE_COUNT,
    add_vectors,
    allocate_vectors,
    broadcast_scalar,
    gather_vectors,
    load_vector,
    multiply_add,
    multiply_matrix_rows,
    select_max,
    store_vector,
)

# Pixels pass through all the layers in chunks whose channels fit the per-core cache.
_CHUNK_SIZE = 8 * LANE_COUNT


def apply_separable_blocks(
    image: np.ndarray, layers: Sequence[np.ndarray], kernel_size: int, stride: int
) -> np.ndarray:
    """Return the last block's (rows, width, filters) output for a (height, width, channels) image.

    `layers` have a row per output, with its bias last. Columns whose window extends past the
    image's right edge are undefined.
    """
    height, width, channel_count = image.shape
    pixels = np.ones((channel_count + 1, height, width), np.float32)
    pixels[:-1] = image.transpose(2, 0, 1)
    dilations = stride ** np.arange(len(layers) // 2)
    tap_offsets = (
        dilations[:, None]
        * (np.arange(kernel_size)[:, None] * width + np.arange(kernel_size)).ravel()
    )
    row_count = height - (kernel_size - 1) * int(dilations.sum())
    # Each layer lags the previous one by its largest tap offset and up to one vector. An odd number
    # of cache lines per channel avoids cache set conflicts.
    line_count = (
        row_count * width + int(tap_offsets[:, -1].sum()) + LANE_COUNT * (len(tap_offsets) + 2)
    ) // 16 | 1
    values = np.empty((len(layers[0]), 16 * line_count), np.float32)
    filters, pointwise_weights = np.stack(layers[1::2]), np.stack(layers[2::2])
    _run_layers(
        pixels.reshape(len(pixels), -1), layers[0], filters, pointwise_weights, tap_offsets, values
    )
    return np.asarray(values[:, : row_count * width].T.reshape(row_count, width, -1))


@compile_kernel
def _run_layers(
    pixels: np.ndarray,
    input_weights: np.ndarray,
    filters: np.ndarray,
    pointwise_weights: np.ndarray,
    tap_offsets: np.ndarray,
    values: np.ndarray,
) -> None:
    (channel_count, length), tap_count = values.shape, tap_offsets.shape[1]
    pixel_vectors = allocate_vectors(len(pixels))
    filtered = allocate_vectors(channel_count + 1)
    mixed = allocate_vectors(channel_count + 3)
    store_vector(filtered, channel_count * LANE_COUNT, broadcast_scalar(1))
    positions = np.zeros(len(tap_offsets) + 1, np.int64)
    while positions[0] + LANE_COUNT <= length:
        for _ in range(min(_CHUNK_SIZE, length - positions[0]) // LANE_COUNT):
            gather_vectors(pixels, positions[0], pixel_vectors)
            multiply_matrix_rows(input_weights, 0, channel_count, pixel_vectors, mixed)
            for channel in range(channel_count):
                activation = select_max(
                    load_vector(mixed, channel * LANE_COUNT), broadcast_scalar(0)
                )
                store_vector(values, channel * length + positions[0], activation)
            positions[0] += LANE_COUNT
        for block in range(len(tap_offsets)):
            while positions[block + 1] + LANE_COUNT + tap_offsets[block, -1] <= positions[block]:
                start, weights, offsets = positions[block + 1], filters[block], tap_offsets[block]
                for channel in range(channel_count):
                    total = broadcast_scalar(weights[channel, tap_count])
                    for tap in range(tap_count):
                        neighbor = load_vector(values, channel * length + start + offsets[tap])
                        total = multiply_add(
                            broadcast_scalar(weights[channel, tap]), neighbor, total
                        )
                    store_vector(filtered, channel * LANE_COUNT, total)
                multiply_matrix_rows(pointwise_weights[block], 0, channel_count, filtered, mixed)
                for channel in range(channel_count):
                    offset = channel * length + start
                    activation = select_max(
                        load_vector(mixed, channel * LANE_COUNT), broadcast_scalar(0)
                    )
                    store_vector(
                        values,
                        offset,
                        add_vectors(
                            activation, load_vector(values, offset + offsets[tap_count // 2])
                        ),
                    )
                positions[block + 1] += LANE_COUNT
