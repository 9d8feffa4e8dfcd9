"""Windows that cover some pixels of a raster at the least cost, for work that needs a halo."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .grid import Window

# The fixed cost of a window, in pixels of work.
_WINDOW_OVERHEAD = 4_000


def build_pixel_mask(window: Window, pixel_indices: np.ndarray | None) -> np.ndarray:
    """Return the (height, width) mask of the row-major `pixel_indices`; None selects all."""
    mask = np.full((window.height, window.width), pixel_indices is None)
    if pixel_indices is not None:
        mask.ravel()[pixel_indices] = True
    return mask


def cover_pixels(mask: np.ndarray, extent: Window, halo: int, max_pixels: int) -> Iterator[Window]:
    """Yield disjoint windows of at most `max_pixels` that contain the true pixels of `mask`.

    `mask` is (height, width) and covers `extent`. A window is halved if that saves more pixels than
    the second halo adds.
    """

    def shrink_window(window: Window) -> list[Window]:
        window_mask = mask[window.to_slices(extent)]
        cols, rows = (np.flatnonzero(window_mask.any(axis=axis)) for axis in (0, 1))
        return [Window.from_pixels(cols + window.col, rows + window.row)] if len(rows) else []

    def estimate_cost(*windows: Window) -> int:
        return sum(window.pad(halo).size + _WINDOW_OVERHEAD for window in windows)

    pending_windows = shrink_window(extent)
    while pending_windows:
        window = pending_windows.pop()
        parts = [part for half in window.split_in_half() for part in shrink_window(half)]
        if window.size > max_pixels or estimate_cost(*parts) < estimate_cost(window):
            pending_windows += parts
        else:
            yield window
