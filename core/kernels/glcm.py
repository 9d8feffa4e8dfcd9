"""Measures of the symmetric grey-level co-occurrence matrix (Haralick et al. 1973), in a window.

No per-pixel matrix is built. Most measures follow from the window's sums of powers of each
pair's difference and sum (Unser 1986). Entropy and the angular second moment need the cells'
counts, which change by a few pairs as the window slides. Every sum is exact, so it does not matter
where sliding starts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .focal import reduce_windows

MEASURES = (
    *("contrast", "dissimilarity", "homogeneity", "mean", "variance", "std", "correlation"),
    *("shade", "prominence", "asm", "energy", "entropy"),
)
# The maximum output width of one call.
MAX_WIDTH = 512
_FIRST_COUNT_BASED_MEASURE = MEASURES.index("asm")


def compute_measures(sums: Any, squared_count_sum: Any, entropy_sum: Any) -> tuple[Any, ...]:
    """Return `MEASURES`, for scalars or arrays.

    For pairs (i, j), with d = |i - j| and s = i + j, `sums` are those of 1, d, d², 1 / (1 + d²),
    s, s², s³ and s⁴. For a matrix of counts c with the total N, `squared_count_sum` is Σ c² and
    `entropy_sum` is N ln N - Σ c ln c.
    """
    n, d1, d2, homogeneity_sum, s1, s2, s3, s4 = sums
    inverse_count = 1 / n
    sum_moment, difference_moment = n * s2 - s1 * s1, n * d2
    is_constant = sum_moment + difference_moment == 0
    normalizer = 0.25 * inverse_count * inverse_count
    variance = (sum_moment + difference_moment) * normalizer
    asm = squared_count_sum * normalizer
    m = s1 * inverse_count
    return (
        d2 * inverse_count,
        d1 * inverse_count,
        homogeneity_sum * inverse_count,
        0.5 * m,
        variance,
        np.sqrt(variance),
        (sum_moment - difference_moment + is_constant)
        / (sum_moment + difference_moment + is_constant),
        (s3 - m * (3 * s2 - 2 * m * s1)) * inverse_count,
        (s4 - m * (4 * s3 - m * (6 * s2 - 3 * m * s1))) * inverse_count,
        asm,
        np.sqrt(asm),
        0.5 * entropy_sum * inverse_count,
    )


class Cooccurrence:
    """Computes co-occurrence measures. `backend` is `compiled.glcm`, or None for numpy."""

    def __init__(
        self, level_count: int, window_size: int, direction: str, distance: int, backend: Any = None
    ) -> None:
        self.window_size, self._backend = window_size, backend
        diagonal = round(distance / math.sqrt(2))
        offsets = {
            "horizontal": (0, distance),
            "vertical": (distance, 0),
            "rising": (diagonal, -diagonal),
            "falling": (diagonal, diagonal),
        }
        self._offsets = list(offsets.values()) if direction == "all" else [offsets[direction]]

        # A pair's code is 1 + its cell in the matrix's lower triangle; 0 is a pair with nodata.
        i, j = np.tril_indices(level_count)
        d, s = (i - j).astype(float), (i + j).astype(float)
        terms = [d**0, d, d**2, _round_to_fixed_point(1 / (1 + d**2)), s, s**2, s**3, s**4]
        self._terms = np.vstack([np.zeros(8), np.transpose(terms)]).copy(order="C")

        # A pair adds 1 to two cells, or 2 to a cell on the diagonal. Each kind of code indexes a
        # separate range of `_count_increments`, which stores the increase in Σ c² and in Σ c ln c.
        pair_counts = np.arange(window_size * window_size + 1.0)
        off_diagonal_table, self._n_log_n_table = (
            _round_to_fixed_point(c * np.log(np.maximum(c, 1)))
            for c in (pair_counts, 2 * pair_counts)
        )
        totals = [
            (0 * pair_counts, 0 * pair_counts),
            (2 * pair_counts**2, 2 * off_diagonal_table),
            (4 * pair_counts**2, self._n_log_n_table),
        ]
        self._count_increments = np.vstack(
            [np.diff(count_totals).T for count_totals in totals]
        ).copy(order="C")
        self._initial_counts = (np.r_[0, 1 + (i == j)] * window_size * window_size).astype(
            np.uint16
        )

    def __call__(self, gray_levels: np.ndarray, measure_names: Sequence[str]) -> np.ndarray:
        """Return (measures, height, width) from levels with a halo of `window_size // 2`.

        Nodata is -1 in `gray_levels`. Each measure is averaged over the directions in which the
        window has a valid pair, and is NaN if there is none.
        """
        measure_indices = np.array([MEASURES.index(name) for name in measure_names])
        needs_counts = bool(measure_indices.max() >= _FIRST_COUNT_BASED_MEASURE)
        shape = [length - self.window_size + 1 for length in gray_levels.shape]
        if shape[1] > MAX_WIDTH:
            raise ValueError(f"gray_levels gives {shape[1]} columns; expected at most {MAX_WIDTH}")
        totals, direction_counts = np.zeros((len(measure_names), *shape)), np.zeros(shape)
        for row_offset, column_offset in self._offsets:
            codes = _encode_pairs(gray_levels, row_offset, column_offset)
            if self._backend:
                tables = (
                    self._terms,
                    self._initial_counts,
                    self._count_increments,
                    self._n_log_n_table,
                )
                self._backend.add_direction(
                    codes, *tables, measure_indices, needs_counts, totals, direction_counts
                )
            else:
                self._add_direction(codes, measure_indices, needs_counts, totals, direction_counts)
        with np.errstate(invalid="ignore"):
            return np.divide(totals, direction_counts, out=totals)

    def _add_direction(
        self,
        codes: np.ndarray,
        measure_indices: np.ndarray,
        needs_counts: bool,
        totals: np.ndarray,
        direction_counts: np.ndarray,
    ) -> None:
        window_height, window_width = np.subtract(codes.shape, direction_counts.shape) + 1
        codes = codes.astype(np.intp)
        sums = [
            reduce_windows(term.take(codes), window_height, window_width) for term in self._terms.T
        ]
        square_sums, log_sums = (
            self._compute_count_sums(codes, window_height, window_width) if needs_counts else (0, 0)
        )
        with np.errstate(all="ignore"):
            measures = compute_measures(
                sums, square_sums, self._n_log_n_table.take(sums[0].astype(np.intp)) - log_sums
            )
        has_pairs = sums[0] > 0
        direction_counts += has_pairs
        for total, index in zip(totals, measure_indices, strict=True):
            np.add(total, measures[index], out=total, where=has_pairs)

    def _compute_count_sums(
        self, codes: np.ndarray, window_height: int, window_width: int
    ) -> np.ndarray:
        """Return Σ c² and Σ c ln c, by sliding one row of windows down the image."""
        width = codes.shape[1] - window_width + 1
        counts = np.tile(self._initial_counts, width)
        window_offsets = np.arange(width) * len(self._initial_counts)
        cells = np.lib.stride_tricks.sliding_window_view(codes, width, axis=1)
        changes = np.zeros((len(codes), width, 2))
        cell_counts = np.empty((window_width, width), np.uint16)
        for row in range(len(codes)):
            if row >= window_height:
                for cell, count in zip(
                    cells[row - window_height] + window_offsets, cell_counts, strict=True
                ):
                    counts[cell] = np.subtract(counts.take(cell), 1, out=count)
                changes[row] -= self._count_increments.take(cell_counts, axis=0).sum(axis=0)
            for cell, count in zip(cells[row] + window_offsets, cell_counts, strict=True):
                counts[cell] = counts.take(cell, out=count) + 1
            changes[row] += self._count_increments.take(cell_counts, axis=0).sum(axis=0)
        return np.moveaxis(changes.cumsum(axis=0)[window_height - 1 :], 2, 0)


def _encode_pairs(gray_levels: np.ndarray, row_offset: int, column_offset: int) -> np.ndarray:
    """Return the code of each pair, at the upper left corner of the rectangle that it spans."""
    height, width = gray_levels.shape[0] - row_offset, gray_levels.shape[1] - abs(column_offset)
    first = gray_levels[:height, max(0, -column_offset) :][:, :width]
    second = gray_levels[row_offset:, max(0, column_offset) :][:, :width]
    low, high = np.minimum(first, second), np.maximum(first, second).view(np.uint16)
    codes = (high * (high + 1) >> 1) + low.view(np.uint16) + 1
    codes[low < 0] = 0
    return codes


def _round_to_fixed_point(values: np.ndarray) -> np.ndarray:
    """Round to multiples of 2⁻³⁶, which float64 adds without error up to 2¹⁷."""
    return np.round(values * 2.0**36) / 2.0**36
