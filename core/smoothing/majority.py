"""The most frequent class in a moving window."""

from __future__ import annotations

from functools import cache

import numpy as np

from ..kernels.hashing import hash_positions

# Pixels counted at a time, so that the counts stay in the processor's cache.
_CHUNK_PIXELS = 1 << 17
_MAX_COUNTERS = 1 << 23


def apply_majority_filter(
    labels: np.ndarray,
    target_label_count: int,
    source_label_count: int,
    radius: int,
    circular: bool = False,
    origin: tuple[int, int] = (0, 0),
) -> np.ndarray:
    """Return the mode of (height, width) `labels`, cropped by `radius` pixels on each side.

    Only labels in [0, target_label_count) are counted, and only those in [0, source_label_count)
    change. Of tied classes, the one with a pixel nearest the center wins, so the center's class
    comes first. Equidistant pixels are ranked by a hash of their position on the map, in which
    `origin` is the first (row, column).
    """
    height, width = labels.shape
    present_labels = np.arange(target_label_count)
    if target_label_count > 16:
        present_labels = np.flatnonzero(np.bincount(labels.ravel())[:target_label_count])
    result = labels[radius : height - radius].copy()
    if len(present_labels):
        chunk_height = max(
            4 * radius, min(_CHUNK_PIXELS, _MAX_COUNTERS // len(present_labels)) // width
        )
        for top in range(0, len(result), chunk_height):
            chunk = labels[top : top + chunk_height + 2 * radius]
            chunk_origin = (origin[0] + top, origin[1])
            _filter_chunk(
                chunk,
                present_labels,
                source_label_count,
                radius,
                circular,
                chunk_origin,
                result[top : top + chunk_height],
            )
    return result[:, radius : width - radius]


def _filter_chunk(
    labels: np.ndarray,
    present_labels: np.ndarray,
    source_label_count: int,
    radius: int,
    circular: bool,
    origin: tuple[int, int],
    out: np.ndarray,
) -> None:
    # Flattened, a shift is a slice. Windows wrap around only in the columns that are cut off.
    width, flat = labels.shape[1], labels.ravel()
    first_index = radius * width + radius
    result = out.reshape(-1)[radius:-radius]
    # The last row, of zeros, is for labels that do not vote.
    counts = np.zeros(
        (len(present_labels) + 1, len(result)), np.min_scalar_type((2 * radius + 1) ** 2)
    )
    for label, count in zip(present_labels.tolist(), counts, strict=False):
        _add_window_sums(
            (flat == label).view(np.uint8), width, _compute_half_widths(radius, circular), count
        )
    max_counts = counts.max(axis=0)
    winning_labels, winner_counts = np.zeros_like(result), np.zeros_like(result)
    for label, count in zip(present_labels.astype(flat.dtype), counts, strict=False):
        is_winner = (count == max_counts).view(np.uint8)
        winner_counts += is_winner
        winning_labels += is_winner * label
    replaceable_mask = (result < source_label_count) & (max_counts > 0)
    result += (winning_labels - result) * (replaceable_mask & (winner_counts == 1)).view(np.uint8)

    label_to_row = np.full(int(max(flat.max(), present_labels[-1])) + 1, len(present_labels))
    label_to_row[present_labels] = np.arange(len(present_labels))

    def is_mode(candidates: np.ndarray, pixel_indices: np.ndarray) -> np.ndarray:
        return counts.take(
            label_to_row.take(candidates) * len(result) + pixel_indices
        ) == max_counts.take(pixel_indices)

    tied_indices = np.flatnonzero(replaceable_mask & (winner_counts > 1))
    tied_indices = tied_indices[~is_mode(result[tied_indices], tied_indices)]
    for row_offsets, col_offsets in _compute_ring_offsets(radius, circular):
        if not len(tied_indices):
            break
        neighbor_indices = tied_indices + first_index + (row_offsets * width + col_offsets)[:, None]
        candidates = flat.take(neighbor_indices)
        rows, cols = np.divmod(tied_indices + first_index, width)
        tie_break_keys = hash_positions(
            rows + origin[0] + row_offsets[:, None], cols + origin[1] + col_offsets[:, None]
        )
        mode_mask = is_mode(candidates, tied_indices)
        best_indices = ((tie_break_keys + np.ones(1, np.int64)) * mode_mask).argmax(axis=0)
        resolved_mask = mode_mask.any(axis=0)
        result[tied_indices[resolved_mask]] = candidates[
            best_indices, np.arange(len(tied_indices))
        ][resolved_mask]
        tied_indices = tied_indices[~resolved_mask]


def _add_window_sums(
    class_mask: np.ndarray, width: int, half_widths: list[int], window_counts: np.ndarray
) -> None:
    """Add window sums to `window_counts`, widening row sums and adding each row at its width."""
    radius = len(half_widths) // 2
    end = len(class_mask) - radius
    row_sums = class_mask[radius:end]
    for half_width in range(radius + 1):
        if half_width:
            row_sums = row_sums + class_mask[radius - half_width : end - half_width]
            row_sums += class_mask[radius + half_width : end + half_width]
        for row, row_half_width in enumerate(half_widths):
            if row_half_width == half_width:
                window_counts += row_sums[row * width : row * width + len(window_counts)]


def _build_footprint(radius: int, circular: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the (2, pixels) offsets of the window, row by row, and their squared distances."""
    offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    if circular:
        offsets = offsets[:, (offsets**2).sum(axis=0) <= radius**2]
    return offsets, (offsets**2).sum(axis=0)


@cache
def _compute_half_widths(radius: int, circular: bool) -> list[int]:
    """Return how far each row of the window extends from its middle column."""
    offsets, _ = _build_footprint(radius, circular)
    return [int(width) // 2 for width in np.bincount(offsets[0] + radius)]


@cache
def _compute_ring_offsets(radius: int, circular: bool) -> list[np.ndarray]:
    """Return the (2, pixels) offsets at each distance from the center, the nearest first."""
    offsets, distances = _build_footprint(radius, circular)
    return [offsets[:, distances == distance] for distance in np.unique(distances)[1:]]
