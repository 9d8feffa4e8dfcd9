"""Reading an encoder's features at any pixels of a source."""

from __future__ import annotations

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...feedback import Feedback
from ...raster.block_source import BlockSource
from ...raster.grid import Window
from ...runtime.parallel import map_ordered
from .lattice import WINDOW_TOKENS, AxisPositions, TokenLattice
from .tokens import CACHE_BYTES, TokenProjection, compute_cache_key

if TYPE_CHECKING:
    from .features import EncoderFeatures
    from .network import Encoder

# Each thread holds the activations of a window, and a strip of the source.
MAX_ENCODER_THREADS = 16


class EncoderReader:
    """The features of one source. Any thread may read, and results do not depend on the order.

    Tokens are averaged where windows overlap, and interpolated bilinearly to pixels. Values are
    finite everywhere: those of nodata pixels are arbitrary, and outside the grid the nearest
    token's. `EncoderFeatures.bind` creates it. When unpickled, it locates the encoder again.
    """

    def __init__(
        self,
        features: EncoderFeatures,
        source: BlockSource,
        encoder: Encoder,
        encoder_name: str | None,
        thread_count: int,
        device: str,
    ) -> None:
        self._bind_source = partial(
            features.bind, source, encoder=encoder_name, thread_count=thread_count, device=device
        )
        self._projections, self.feature_count = features.projections, features.feature_count
        self._lattices = [
            TokenLattice(source.grid.window, projection.token_size)
            for projection in features.projections
        ]
        self._thread_count, self._lock = min(thread_count, MAX_ENCODER_THREADS), threading.Lock()
        # Threads that need the same window wait for one future, and a single block uses every core.
        pool = ThreadPoolExecutor(self._thread_count)
        encode_window = partial(_encode_window, features, source, encoder, device)
        window_bytes = 4 * WINDOW_TOKENS**2 * max(len(scale.axes) for scale in self._projections)
        self._submit_window = lru_cache(max(1, CACHE_BYTES // window_bytes))(
            partial(pool.submit, encode_window)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._bind_source, ()

    def read_features(self, window: Window) -> np.ndarray:
        """Return the (features, height, width) float32 features of `window`."""
        cols = np.arange(window.col, window.col + window.width)
        rows = np.arange(window.row, window.row + window.height)
        output = np.empty((self.feature_count, window.height, window.width), np.float32)
        if not output.size:
            return output
        start = 0
        for tokens, column_positions, row_positions in self._read_tokens(cols, rows):
            lines = _interpolate_values(
                tokens[:, :, column_positions.before],
                tokens[:, :, column_positions.after],
                column_positions.weights,
            )
            lines, scale_output = np.ascontiguousarray(lines), output[start : start + len(tokens)]
            _, run_starts = np.unique(row_positions.before, return_index=True)
            for top, bottom in zip(run_starts, [*run_starts[1:], len(rows)], strict=True):
                scale_output[:, top:bottom] = _interpolate_values(
                    lines[:, row_positions.before[top], None],
                    lines[:, row_positions.after[top], None],
                    row_positions.weights[top:bottom, None],
                )
            start += len(tokens)
        return output

    def read_samples(
        self, cols: np.ndarray, rows: np.ndarray, feedback: Feedback | None = None
    ) -> np.ndarray:
        """Return the (n, features) values that `read_features` has at these (n,) pixels.

        Only the windows around the pixels are encoded.
        """
        output = np.empty((len(cols), self.feature_count), np.float32)
        if not len(cols):
            return output
        cell_size = WINDOW_TOKENS // 2 * min(lattice.token_size for lattice in self._lattices)
        cells = np.array([cols, rows], np.int64) // cell_size
        order = np.lexsort(cells)
        groups = np.split(order, np.flatnonzero(np.diff(cells[:, order]).any(axis=0)) + 1)

        def read_group(indices: np.ndarray) -> np.ndarray:
            scales = []
            for tokens, columns, lines in self._read_tokens(cols[indices], rows[indices]):
                upper, lower = (
                    _interpolate_values(
                        tokens[:, row, columns.before],
                        tokens[:, row, columns.after],
                        columns.weights,
                    )
                    for row in (lines.before, lines.after)
                )
                scales.append(_interpolate_values(upper, lower, lines.weights))
            return np.vstack(scales).T

        results = map_ordered(read_group, groups, self._thread_count, feedback or Feedback())
        for values, indices in zip(results, groups, strict=True):
            output[indices] = values
        return output

    def _read_tokens(
        self, cols: np.ndarray, rows: np.ndarray
    ) -> list[tuple[np.ndarray, AxisPositions, AxisPositions]]:
        """Return each scale's tokens around these pixels, and the pixels' positions in them."""
        requests = []
        for projection, lattice in zip(self._projections, self._lattices, strict=True):
            positions = lattice.locate_pixels(cols, rows)
            area = Window.from_pixels(*(np.r_[axis.before, axis.after] for axis in positions))
            with self._lock:
                futures = {
                    window: self._submit_window(projection, lattice.to_pixels(window))
                    for window in lattice.list_windows(area)
                }
            columns, lines = (
                AxisPositions(axis.before - origin, axis.after - origin, axis.weights)
                for axis, origin in zip(positions, area[:2], strict=True)
            )
            blend = partial(_blend_windows, futures, lattice, area, len(projection.axes))
            requests.append((blend, columns, lines))
        return [(blend(), columns, lines) for blend, columns, lines in requests]


def _encode_window(
    features: EncoderFeatures,
    source: BlockSource,
    encoder: Encoder,
    device: str,
    projection: TokenProjection,
    window: Window,
) -> np.ndarray | None:
    """Return the projected tokens of the pixels in `window`, or None if all are nodata."""
    image, valid_mask = features.channels.read_channels(source, window)
    if not valid_mask.any():
        return None
    key = compute_cache_key(image, projection.token_size, device)
    projected = features.cache.get_features(key)
    if projected is None:
        projected = projection.project_tokens(encoder.encode_image(image, projection.token_size))
        features.cache.add_features(key, projected)
    return projected


def _blend_windows(
    futures: dict[Window, Future[np.ndarray | None]],
    lattice: TokenLattice,
    area: Window,
    component_count: int,
) -> np.ndarray:
    """Return the (components, height, width) weighted mean of the windows over the token `area`."""
    sums = np.zeros((component_count, area.height, area.width), np.float32)
    weight_sums = np.zeros(sums.shape[1:], np.float32)
    for window, future in futures.items():
        if (tokens := future.result()) is not None:
            overlap = window.intersect(area)
            rows, cols = overlap.to_slices(window)
            area_rows, area_cols = overlap.to_slices(area)
            weights = lattice.blend_weights[rows, cols]
            sums[:, area_rows, area_cols] += weights * tokens[:, rows, cols]
            weight_sums[area_rows, area_cols] += weights
    return sums / np.maximum(weight_sums, 1)


def _interpolate_values(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    result = (second - first) * weights
    result += first
    return np.asarray(result)
