"""The spatial network's layers and their gradients, for training.

A layer is evaluated only in the receptive fields of the labeled pixels. Its values are (pixels,
channels), with the channels zero-padded to a multiple of `LANE_COUNT`. Its windows are (pixels,
taps) row indices into the previous layer. Weights have a row per input or tap, with the bias last.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .jit import compile_kernel
from .simd_float import (
    LANE_COUNT,
    add_vectors,
    allocate_vectors,
    broadcast_scalar,
    compile_inline,
    load_vector,
    multiply_add,
    multiply_vectors,
    select_if_positive,
    select_max,
    store_vector,
    subtract_vectors,
)

if TYPE_CHECKING:
    from ..conv_layout import ConvLayout

# The number of pixels that pass through a residual block together, within the L1 cache.
_CHUNK_SIZE = 48


class ForwardPass:
    """The average-pooled `features` at `labeled_indices`, flat indices into the tiles' interiors.

    `images` is (tiles, size, size, inputs). `layers` are as in `apply_separable_blocks`.
    """

    def __init__(
        self,
        layout: ConvLayout,
        layers: Sequence[np.ndarray],
        images: np.ndarray,
        labeled_indices: np.ndarray,
    ) -> None:
        self._channel_count, self._layers = layout.filter_count, layers
        pixels, self._windows = _trace_receptive_fields(layout, images.shape[:3], labeled_indices)
        self._inputs = np.ones((len(pixels), layout.input_count + 1), np.float32)
        self._inputs[:, :-1] = images.reshape(-1, layout.input_count).take(pixels, axis=0)
        self._weights = [self._pad_channels(layer.T) for layer in layers]
        self._activations = [_apply_input_layer(self._inputs, self._weights[0])]
        for block, windows in enumerate(self._windows[:-1]):
            weights = self._weights[1 + 2 * block : 3 + 2 * block]
            self._activations.append(_apply_block(self._activations[-1], windows, *weights))
        self.features = _pool_average(self._activations[-1], self._windows[-1])[
            :, : layout.filter_count
        ]

    def compute_gradients(self, feature_gradients: np.ndarray) -> list[np.ndarray]:
        """Backpropagate the loss gradient of `features`, and return that of each layer."""
        gradients = _compute_pool_gradient(
            self._pad_channels(feature_gradients), self._windows[-1], len(self._activations[-1])
        )
        layer_gradients: list[np.ndarray] = []
        for block, windows in reversed(list(enumerate(self._windows[:-1]))):
            weights = (
                self._weights[1 + 2 * block],
                self._pad_channels(self._layers[2 + 2 * block][:, :-1]),
            )
            gradients, *block_gradients = _compute_block_gradients(
                gradients, *self._activations[block : block + 2], windows, *weights
            )
            layer_gradients = block_gradients + layer_gradients
        input_gradient = _compute_input_layer_gradient(
            gradients, self._inputs, self._activations[0]
        )
        return [layer[:, : self._channel_count].T for layer in (input_gradient, *layer_gradients)]

    def _pad_channels(self, rows: np.ndarray) -> np.ndarray:
        result = _allocate_aligned(len(rows), -(-self._channel_count // LANE_COUNT) * LANE_COUNT)
        result[:, : self._channel_count] = rows
        return np.asarray(result)


def _trace_receptive_fields(
    layout: ConvLayout, shape: tuple[int, ...], labeled_indices: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the first layer's pixels, and the windows of each block and of the pooling."""
    tile_size = shape[1]
    windows: list[np.ndarray] = []
    core_size = tile_size - 2 * layout.radius
    pixels = np.ravel_multi_index(
        np.unravel_index(labeled_indices, (shape[0], core_size, core_size)), shape
    )
    for block in range(layout.depth, -1, -1):
        taps = layout.stride**block * np.arange(layout.kernel_size if windows else layout.pool_size)
        pixels, block_windows = _find_window_pixels(
            pixels, (taps[:, None] * tile_size + taps).ravel(), math.prod(shape)
        )
        windows.append(block_windows)
    return pixels, windows[::-1]


@compile_kernel
def _find_window_pixels(
    corners: np.ndarray, tap_offsets: np.ndarray, pixel_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels of the windows at the upper left `corners`, and the windows' indices."""
    rows, pixels, used_count = np.zeros(pixel_count, np.uint32), np.empty(pixel_count, np.intp), 0
    for corner in corners:
        for offset in tap_offsets:
            rows[np.uint64(corner + offset)] = 1
    for pixel in range(pixel_count):
        pixels[used_count], rows[pixel], used_count = pixel, used_count, used_count + rows[pixel]
    windows = np.empty((len(corners), len(tap_offsets)), np.uint32)
    for window in range(len(corners)):
        for tap in range(len(tap_offsets)):
            windows[window, tap] = rows[np.uint64(corners[window] + tap_offsets[tap])]
    return pixels[:used_count], windows


@compile_kernel
def _allocate_aligned(row_count: int, width: int) -> np.ndarray:
    return allocate_vectors(row_count * width // LANE_COUNT)[: row_count * width].reshape(
        row_count, width
    )


@compile_inline
def _add_vector(array: np.ndarray, offset: int, vector: Any) -> None:
    store_vector(array, offset, add_vectors(load_vector(array, offset), vector))


@compile_kernel
def _add_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Compute `out += left @ right`, four rows at a time. `right` and `out` may be taller."""
    width, last_row = out.shape[1], len(left) - 1
    for lane in range(0, width, LANE_COUNT):
        for row in range(0, len(left), 4):
            i, j, k, m = row, min(row + 1, last_row), min(row + 2, last_row), min(row + 3, last_row)
            a, b = load_vector(out, i * width + lane), load_vector(out, j * width + lane)
            c, d = load_vector(out, k * width + lane), load_vector(out, m * width + lane)
            for column in range(left.shape[1]):
                vector, index = load_vector(right, column * width + lane), np.uint64(column)
                a = multiply_add(broadcast_scalar(left[np.uint64(i), index]), vector, a)
                b = multiply_add(broadcast_scalar(left[np.uint64(j), index]), vector, b)
                c = multiply_add(broadcast_scalar(left[np.uint64(k), index]), vector, c)
                d = multiply_add(broadcast_scalar(left[np.uint64(m), index]), vector, d)
            store_vector(out, i * width + lane, a)
            store_vector(out, j * width + lane, b)
            store_vector(out, k * width + lane, c)
            store_vector(out, m * width + lane, d)


@compile_kernel
def _apply_input_layer(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    result = _allocate_aligned(len(inputs), weights.shape[1])
    _add_product(inputs[:, : len(weights)], weights, result)
    for offset in range(0, result.size, LANE_COUNT):
        store_vector(result, offset, select_max(load_vector(result, offset), broadcast_scalar(0)))
    return result


@compile_kernel
def _compute_input_layer_gradient(
    output_gradients: np.ndarray, inputs: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    weight_gradients = _allocate_aligned(inputs.shape[1], outputs.shape[1])
    for offset in range(0, outputs.size, LANE_COUNT):
        store_vector(
            output_gradients,
            offset,
            select_if_positive(load_vector(outputs, offset), load_vector(output_gradients, offset)),
        )
    _add_product(inputs[:, : len(weight_gradients)].T, output_gradients, weight_gradients)
    return weight_gradients


@compile_kernel
def _convolve_depthwise(
    values: np.ndarray, windows: np.ndarray, filters: np.ndarray, out: np.ndarray
) -> None:
    """Convolve each channel with its own filter."""
    width, tap_count = out.shape[1], windows.shape[1]
    for lane in range(0, width, LANE_COUNT):
        for pixel in range(len(windows)):
            total = load_vector(filters, tap_count * width + lane)
            for tap in range(tap_count):
                neighbor = load_vector(values, windows[pixel, tap] * width + lane)
                total = multiply_add(load_vector(filters, tap * width + lane), neighbor, total)
            store_vector(out, pixel * width + lane, total)


@compile_kernel
def _apply_block(
    values: np.ndarray, windows: np.ndarray, filters: np.ndarray, pointwise_weights: np.ndarray
) -> np.ndarray:
    channel_count = len(pointwise_weights) - 1
    width = pointwise_weights.shape[1]
    center_tap = windows.shape[1] // 2
    result, filtered = _allocate_aligned(len(windows), width), _allocate_aligned(_CHUNK_SIZE, width)
    for start in range(0, len(windows), _CHUNK_SIZE):
        chunk, out = windows[start : start + _CHUNK_SIZE], result[start:]
        _convolve_depthwise(values, chunk, filters, filtered)
        _add_product(filtered[: len(chunk), :channel_count], pointwise_weights, out)
        for lane in range(0, width, LANE_COUNT):
            for pixel in range(len(chunk)):
                mixed = add_vectors(
                    load_vector(out, pixel * width + lane),
                    load_vector(pointwise_weights, channel_count * width + lane),
                )
                residual = load_vector(values, chunk[pixel, center_tap] * width + lane)
                store_vector(
                    out,
                    pixel * width + lane,
                    add_vectors(select_max(mixed, broadcast_scalar(0)), residual),
                )
    return result


@compile_kernel
def _compute_block_gradients(
    output_gradients: np.ndarray,
    values: np.ndarray,
    outputs: np.ndarray,
    windows: np.ndarray,
    filters: np.ndarray,
    transposed_pointwise_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Backpropagate `_apply_block`; return the value, filter and pointwise weight gradients."""
    (channel_count, width), tap_count = transposed_pointwise_weights.shape, windows.shape[1]
    value_gradients = _allocate_aligned(len(values), width)
    filter_gradients = _allocate_aligned(tap_count + 1, width)
    pointwise_gradients = _allocate_aligned(channel_count + 1, width)
    filtered_gradients = _allocate_aligned(_CHUNK_SIZE, width)
    filtered = _allocate_aligned(_CHUNK_SIZE, width)
    relu_gradients = _allocate_aligned(_CHUNK_SIZE, width)
    for start in range(0, len(windows), _CHUNK_SIZE):
        chunk = windows[start : start + _CHUNK_SIZE]
        for lane in range(0, width, LANE_COUNT):
            for pixel in range(len(chunk)):
                offset = (start + pixel) * width + lane
                center_offset = chunk[pixel, tap_count // 2] * width + lane
                _add_vector(value_gradients, center_offset, load_vector(output_gradients, offset))
                # The ReLU was active where the block's output exceeds its residual input.
                gradient = select_if_positive(
                    subtract_vectors(
                        load_vector(outputs, offset), load_vector(values, center_offset)
                    ),
                    load_vector(output_gradients, offset),
                )
                _add_vector(pointwise_gradients, channel_count * width + lane, gradient)
                store_vector(relu_gradients, pixel * width + lane, gradient)
                store_vector(filtered_gradients, pixel * width + lane, broadcast_scalar(0))
        _convolve_depthwise(values, chunk, filters, filtered)
        _add_product(filtered[: len(chunk), :channel_count].T, relu_gradients, pointwise_gradients)
        _add_product(
            relu_gradients[: len(chunk), :channel_count],
            transposed_pointwise_weights,
            filtered_gradients,
        )
        for lane in range(0, width, LANE_COUNT):
            for pixel in range(len(chunk)):
                _add_vector(
                    filter_gradients,
                    tap_count * width + lane,
                    load_vector(filtered_gradients, pixel * width + lane),
                )
            for tap in range(tap_count):
                weight, total = load_vector(filters, tap * width + lane), broadcast_scalar(0)
                for pixel in range(len(chunk)):
                    gradient = load_vector(filtered_gradients, pixel * width + lane)
                    offset = chunk[pixel, tap] * width + lane
                    total = multiply_add(gradient, load_vector(values, offset), total)
                    store_vector(
                        value_gradients,
                        offset,
                        multiply_add(gradient, weight, load_vector(value_gradients, offset)),
                    )
                _add_vector(filter_gradients, tap * width + lane, total)
    return value_gradients, filter_gradients, pointwise_gradients


@compile_kernel
def _pool_average(values: np.ndarray, windows: np.ndarray) -> np.ndarray:
    width, tap_count = values.shape[1], windows.shape[1]
    result = _allocate_aligned(len(windows), width)
    mean_filters = _allocate_aligned(tap_count + 1, width)
    mean_filters[:tap_count] = 1 / tap_count
    _convolve_depthwise(values, windows, mean_filters, result)
    return result


@compile_kernel
def _compute_pool_gradient(
    output_gradients: np.ndarray, windows: np.ndarray, pixel_count: int
) -> np.ndarray:
    width, tap_weight = output_gradients.shape[1], broadcast_scalar(1 / windows.shape[1])
    value_gradients = _allocate_aligned(pixel_count, width)
    for lane in range(0, width, LANE_COUNT):
        for pixel in range(len(windows)):
            gradient = multiply_vectors(
                load_vector(output_gradients, pixel * width + lane), tap_weight
            )
            for row in windows[pixel]:
                _add_vector(value_gradients, row * width + lane, gradient)
    return value_gradients
