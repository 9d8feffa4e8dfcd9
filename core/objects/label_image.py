"""Reading an integer raster as objects: 4-connected components of equal pixels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from .. import limits
from ..errors import ThematicaError
from ..feedback import Feedback
from ..kernels.connected_components import label_connected_components
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Window
from ..raster.stack import BandStack
from ..runtime.array_store import ArrayStore
from ..runtime.parallel import Result, map_ordered
from ..vector.geopackage import MAX_THREADS

_STRIP_PIXELS = 1 << 19
# Strips that are read together, so that each stored tile is decoded once.
_STRIPS_PER_READ = 8
_CODE_LIMITS = np.iinfo(np.int32)


@dataclass(frozen=True)
class Strip:
    """Full rows of an `ObjectMap`, run-length encoded.

    Run i starts at flat index `starts[i]`, has `lengths[i]` pixels, and belongs to the object
    `object_ids[component_indices[i]]`. `previous_row` has the object ids of the row above.
    """

    window: Window
    starts: np.ndarray
    lengths: np.ndarray
    component_indices: np.ndarray
    object_ids: np.ndarray
    previous_row: np.ndarray
    is_last: bool

    def to_label_image(self) -> np.ndarray:
        """Return the (height, width) object ids, with 0 for nodata."""
        return (
            self.object_ids.take(self.component_indices)
            .repeat(self.lengths)
            .reshape(self.window.height, -1)
        )

    def to_padded_image(self) -> np.ndarray:
        """Return the object ids with the row above, zero side columns, and a last zero row.

        The zero row is added only to the last strip.
        """
        height = self.window.height
        label_image = np.zeros((height + 1 + self.is_last, self.window.width + 2), np.int32)
        label_image[0, 1:-1], label_image[1 : height + 1, 1:-1] = (
            self.previous_row,
            self.to_label_image(),
        )
        return label_image


class ObjectMap:
    """The objects of a raster, which is read once into runs in `array_store`.

    Objects are numbered from 1 in the order of their last pixels; 0 is nodata.

    Attributes:
        values: The pixel value of each object, indexed by id.
        first_open_ids: For each strip, the lowest id whose outline continues below it.
    """

    def __init__(
        self,
        stack: BandStack,
        backend: Any,
        array_store: ArrayStore,
        thread_count: int,
        feedback: Feedback,
        strip_height: int = 0,
    ) -> None:
        self.name, self.grid = stack.rasters[0].name, stack.grid
        self._backend, self._array_store = backend, array_store
        self.thread_count = min(thread_count, MAX_THREADS)
        if len(stack.bands) > 1:
            raise self._create_error(f"it has {len(stack.bands)} bands, not one")
        self._strip_height = strip_height or 1 << max(
            0, (_STRIP_PIXELS // self.grid.width).bit_length() - 1
        )
        self.loop = BlockLoop(
            stack, thread_count, 4, (self.grid.width, self._strip_height * _STRIPS_PER_READ)
        )

        values: list[np.ndarray] = []
        self._bottom_rows = [np.zeros(self.grid.width, np.int32)]
        self._component_offsets, last_pixel_chunks, edges, edge_count = [1], [], [], 0
        for strip_values, last_pixels, border_rows in chain.from_iterable(
            self.loop.map_blocks(self._scan_block, feedback)
        ):
            top, bottom = np.where(
                border_rows > 0, border_rows + (self._component_offsets[-1] - 1), 0
            )
            if values:
                above = self._bottom_rows[-1]
                joined_cols = np.flatnonzero((top > 0) & (above > 0))
                joined_cols = joined_cols[
                    values[-1][above[joined_cols] - self._component_offsets[-2]]
                    == strip_values[border_rows[0, joined_cols] - 1]
                ]
                pairs = np.unique(above[joined_cols].astype(np.int64) << 32 | top[joined_cols])
                edges.append([pairs >> 32, pairs & 0xFFFFFFFF])
                edge_count += len(pairs)
            values.append(strip_values)
            last_pixel_chunks.append(last_pixels)
            self._bottom_rows.append(bottom)
            self._component_offsets.append(self._component_offsets[-1] + len(strip_values))
            if self._component_offsets[-1] - edge_count > limits.MAX_OBJECTS:
                raise ThematicaError(
                    f"'{self.name}' has more than the limit of {limits.MAX_OBJECTS:,} objects; "
                    "remove speckle with the majority filter, or segment at a larger SCALE."
                )
        if self._component_offsets[-1] == 1:
            raise ThematicaError(f"'{self.name}' is nodata everywhere.")

        object_indices = np.arange(self._component_offsets[-1])
        if edges:
            object_indices = label_connected_components(len(object_indices), *np.hstack(edges))[1]
        last_pixels = np.full(object_indices.max() + 1, -1)
        np.maximum.at(last_pixels, object_indices[1:], np.concatenate(last_pixel_chunks))
        order, ids = np.argsort(last_pixels), np.empty(len(last_pixels), np.int32)
        ids[order] = np.arange(len(last_pixels))
        self._object_ids = ids[object_indices]
        self.object_count, self.values = len(last_pixels) - 1, np.zeros(len(last_pixels), np.int32)
        self.values[self._object_ids[1:]] = np.concatenate(values)
        bottom_row_indices = np.arange(1, len(values)) * self._strip_height - 1
        self.first_open_ids = np.append(
            last_pixels[order].searchsorted(bottom_row_indices * self.grid.width), len(last_pixels)
        )

    def map_strips(
        self, function: Callable[[Strip], Result], feedback: Feedback
    ) -> Iterator[Result]:
        """Yield the function's result for each strip, in order."""
        windows = self.grid.list_tiles(self.grid.width, self._strip_height)
        return map_ordered(
            lambda window: function(self._load_strip(window)), windows, self.thread_count, feedback
        )

    def _load_strip(self, window: Window) -> Strip:
        index = window.row // self._strip_height
        bits, component_indices = self._array_store.load_arrays(window.row)
        starts = np.flatnonzero(np.unpackbits(bits).view(bool))
        ids = np.append(
            np.int32(0),
            self._object_ids[self._component_offsets[index] : self._component_offsets[index + 1]],
        )
        return Strip(
            window, starts, np.diff(starts, append=window.size), component_indices, ids,
            self._object_ids[self._bottom_rows[index]], index == len(self.first_open_ids) - 1,
        )  # fmt: skip

    def _scan_block(self, block: Block) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        _, top, width, height = block.window
        return [
            self._scan_strip(
                block.crop_to_window(
                    Window(0, top + row, width, min(self._strip_height, height - row))
                )
            )
            for row in range(0, height, self._strip_height)
        ]

    def _scan_strip(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Store the strip's runs, and summarize its components with data, numbered from 1.

        Returns each one's value and last run start, and the (2, width) component numbers of the
        first and last rows.
        """
        labels = self._encode_labels(block)
        neighbor_offsets = np.array([1, labels.shape[1]])
        components, first_pixels, _ = self._backend.find_components(
            labels.ravel(), neighbor_offsets, np.empty(0, np.int32)
        )
        component_labels = labels.take(first_pixels)
        numbers = ((component_labels > 0).cumsum() * (component_labels > 0)).astype(
            np.min_scalar_type(len(component_labels))
        )
        components = components.reshape(labels.shape)
        start_mask = (components[:, 1:-1] != components[:, :-2]).ravel()
        start_mask[:: self.grid.width] = True
        starts = np.flatnonzero(start_mask)
        run_numbers = numbers.take(components[:, 1:-1].take(starts))
        self._array_store.save_arrays(block.window.row, np.packbits(start_mask), run_numbers)
        last_pixels = np.zeros(int(numbers.max()) + 1, np.int64)
        np.maximum.at(last_pixels, run_numbers, starts)
        return (
            (component_labels[component_labels > 0] - 1 + _CODE_LIMITS.min).astype(np.int32),
            last_pixels[1:] + block.window.row * self.grid.width,
            numbers.take(components[[0, -1], 1:-1]).astype(np.int32),
        )

    def _encode_labels(self, block: Block) -> np.ndarray:
        """Return the values shifted to be positive, with 0 for nodata and in a column each side."""
        values, nodata_mask = block.pixels.values[0], block.pixels.nodata_mask
        if not np.can_cast(values.dtype, np.int32):
            values = values if nodata_mask is None else np.where(nodata_mask[0], 0, values)
            invalid_mask = (
                (values != np.rint(values)) | (values < _CODE_LIMITS.min) | (values >= 2.0**31)
            )
            if invalid_mask.any():
                raise self._create_error(
                    f"it holds {values[invalid_mask][0]:.7g}, not 32-bit whole numbers"
                )
        labels = np.zeros((len(values), values.shape[1] + 2), np.int64)
        np.add(values, 1 - _CODE_LIMITS.min, out=labels[:, 1:-1], dtype=np.int64, casting="unsafe")
        if nodata_mask is not None:
            labels[:, 1:-1][nodata_mask[0]] = 0
        return labels

    def _create_error(self, reason: str) -> ThematicaError:
        return ThematicaError(f"'{self.name}' is neither segments nor a thematic map: {reason}.")
