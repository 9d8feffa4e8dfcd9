"""The block loop, which every pass over a raster uses."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from ..feedback import Feedback
from .block_source import BlockSource
from .executors import Executor, ThreadExecutor
from .grid import Window
from .source import Pixels

Result = TypeVar("Result")

TILE_SIZE = 256
_MAX_BLOCK_PIXELS, _MIN_BLOCK_PIXELS = 1 << 19, 1 << 15
_MAX_BLOCK_BYTES = 24 << 20
# With this many blocks for each thread, few threads are idle while the last ones finish.
_BLOCKS_PER_THREAD = 4
_MEMORY_BUDGET_BYTES = 600 << 20
# Each thread holds a block, a working copy of it, and results that are not yet consumed.
_BUFFERS_PER_THREAD = 3
# It also has scratch space, which does not shrink with its blocks.
_SCRATCH_BYTES, _BAND_SCRATCH_BYTES, _HALO_SCRATCH_BYTES = 4 << 20, 64 << 10, 20 << 20
# Each column of blocks decodes compressed strips again, so the narrower blocks that more threads
# would need are slower overall.
_MAX_STRIP_THREADS = 6


class Block(NamedTuple):
    """The `pixels` of `window` and of the halo around it. Those outside the grid are nodata."""

    window: Window
    pixels: Pixels

    def crop_to_window(self, window: Window, halo: int = 0) -> Block:
        """Return a view for `window`, which with `halo` must lie within this block's pixels."""
        values, nodata_mask = self.pixels
        padded_window = self.window.pad((values.shape[1] - self.window.height) // 2)
        slices = (slice(None), *window.pad(halo).to_slices(padded_window))
        return Block(
            window, Pixels(values[slices], None if nodata_mask is None else nodata_mask[slices])
        )

    def strip_halo(self) -> Pixels:
        """Return the window's pixels, without the halo."""
        return self.crop_to_window(self.window).pixels

    def get_valid_mask(self) -> np.ndarray | None:
        """Return the flat mask of the window's pixels that have every band, or None if all do."""
        nodata_mask = self.strip_halo().nodata_mask
        if nodata_mask is None or not nodata_mask.any():
            return None
        return ~nodata_mask.any(axis=0).ravel()


@dataclass(frozen=True)
class BlockLoop:
    """Runs a function on each block of a source, concurrently and in bounded memory.

    Attributes:
        stack: The source of the pixels.
        thread_count: The maximum number of threads.
        output_bytes: The size of the function's result for one pixel.
        shape: The block width and height. By default they follow the source's storage layout.
        halo: The number of pixels that the function also gets on each side of a block.
        executor: Runs the blocks. By default, as many threads as fit the memory budget do.
    """

    stack: BlockSource
    thread_count: int
    output_bytes: int = 0
    shape: tuple[int, int] | None = None
    halo: int = 0
    executor: Executor | None = None

    @cached_property
    def block_shape(self) -> tuple[int, int]:
        """The block width and height. More threads get smaller blocks, to share memory and work.

        The shape is independent of `thread_count` for a pass without a per-pixel result, so that
        its sums are rounded alike, and for a source that is not `is_window_invariant`.
        """
        if self.shape:
            return self.shape
        grid, layout = self.stack.grid, self.stack.storage_layout
        is_adaptable = self.output_bytes and self.stack.is_window_invariant and not self.executor
        thread_count = self._max_threads if is_adaptable else 1
        if self.halo and layout.is_striped and layout.decodes_full_tiles:
            thread_count = min(thread_count, _MAX_STRIP_THREADS)
        pixel_count = _MAX_BLOCK_PIXELS
        if thread_count > 1:
            balanced_count = grid.window.size // (_BLOCKS_PER_THREAD * thread_count)
            min_count = 2 * TILE_SIZE**2 if self.halo else _MIN_BLOCK_PIXELS
            pixel_count = min(max(balanced_count, min_count), pixel_count)
        max_count = self._get_max_block_pixels(thread_count)
        if self.halo:
            return self._choose_halo_block_shape(layout.is_striped, max_count, pixel_count)
        pixel_count = max(1, min(pixel_count, max_count, _MAX_BLOCK_BYTES // self._pixel_bytes))
        if layout.is_striped:
            return grid.width, 1 << int(math.log2(max(1, pixel_count / grid.width)))
        width, height = (
            TILE_SIZE * math.ceil(min(size, 1024) / TILE_SIZE) for size in layout.tile_shape
        )
        width *= max(1, pixel_count // (width * height))
        if layout.decodes_full_tiles:
            # Each part of a tile would decode all of it, so only the memory limit splits one.
            pixel_count = self._get_max_block_pixels(1)
        while width * height > pixel_count and height > 1:
            height //= 2
        return width, height

    def _choose_halo_block_shape(
        self, is_striped: bool, max_pixels: int, default_pixels: int
    ) -> tuple[int, int]:
        """Return a shape large and square enough that halos are a small part of the work."""
        margin = 2 * self.halo
        # In smaller blocks, a wide halo would cost more than the additional threads gain.
        max_pixels = max(
            max_pixels, min((TILE_SIZE + margin) * 3 * margin, self._get_max_block_pixels(1))
        )
        pixel_count = min(max_pixels, max(default_pixels, (6 * margin) ** 2))
        width = max(TILE_SIZE, (math.isqrt(pixel_count) - margin) // TILE_SIZE * TILE_SIZE)
        if is_striped:
            # Each column of blocks reads the strips again, so there should be few columns.
            min_padded_height = 16 + 5 * margin
            max_width = (max_pixels // min_padded_height - margin) // TILE_SIZE * TILE_SIZE
            width = min(self.stack.grid.width, max(width, max_width))
            if width <= max_width:
                pixel_count = max(pixel_count, (width + margin) * min_padded_height)
        height = pixel_count // (width + margin) - margin
        multiple = TILE_SIZE if height >= TILE_SIZE else 16
        return width, max(16, height // multiple * multiple)

    def list_windows(self) -> list[Window]:
        """Return the blocks' windows, which tile the grid in row-major order."""
        return self.stack.grid.list_tiles(*self.block_shape)

    def sort_by_tile(self, windows: Sequence[Window]) -> list[Window]:
        """Return row-major `windows` with those that split one stored tile together.

        A cache then needs only that tile, and not its whole row.
        """
        (width, height), is_striped, _ = self.stack.storage_layout
        if is_striped or self.block_shape[1] >= height:
            return list(windows)
        return sorted(windows, key=lambda window: (window.row // height, window.col // width))

    def map_blocks(
        self,
        function: Callable[[Block], Result],
        feedback: Feedback,
        windows: Sequence[Window] | None = None,
    ) -> Iterator[Result]:
        """Yield the function's result for each window (by default the whole grid), in order."""
        task = partial(_process_block, function, self.stack, self.halo)
        windows = self.list_windows() if windows is None else windows
        executor: Executor = self.executor or ThreadExecutor(self.effective_thread_count)
        return executor.map_ordered(task, windows, feedback)

    @property
    def effective_thread_count(self) -> int:
        """The number of threads, up to `thread_count`, whose blocks fit the memory budget."""
        padded_pixels = math.prod(size + 2 * self.halo for size in self.block_shape)
        thread_bytes = _BUFFERS_PER_THREAD * padded_pixels * self._pixel_bytes + self._scratch_bytes
        return max(1, min(self._max_threads, _MEMORY_BUDGET_BYTES // thread_bytes))

    def _get_max_block_pixels(self, thread_count: int) -> int:
        """Return the most pixels of a padded block that fit in memory, for two threads or more."""
        return (_MEMORY_BUDGET_BYTES // max(2, thread_count) - self._scratch_bytes) // (
            _BUFFERS_PER_THREAD * self._pixel_bytes
        )

    @property
    def _max_threads(self) -> int:
        """Scratch space may take up to half of the memory budget."""
        return min(self.thread_count, _MEMORY_BUDGET_BYTES // (2 * self._scratch_bytes))

    @cached_property
    def _scratch_bytes(self) -> int:
        """A caller that sets `shape` includes its work on the halo in `output_bytes`."""
        halo_bytes = _HALO_SCRATCH_BYTES if self.halo and not self.shape else 0
        band_bytes = _BAND_SCRATCH_BYTES * min(len(self.stack.band_infos), 512)
        return _SCRATCH_BYTES + band_bytes + halo_bytes

    @cached_property
    def _pixel_bytes(self) -> int:
        return len(self.stack.band_infos) * (self.stack.dtype.itemsize + 1) + self.output_bytes


def _process_block(
    function: Callable[[Block], Result], source: BlockSource, halo: int, window: Window
) -> Result:
    return function(Block(window, source.read_window(window, halo)))
