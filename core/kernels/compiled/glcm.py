"""The numba form of `Cooccurrence._add_direction`.

numba's cache watches only this file, so delete `__pycache__` after changing `compute_measures`.
"""

from __future__ import annotations

import numpy as np
from numba.extending import register_jitable

from ..glcm import MAX_WIDTH, MEASURES, compute_measures
from .jit import compile_kernel

register_jitable(inline="always")(compute_measures)
# A row's sums and measures share one array with a fixed stride, which lets LLVM see that they do
# not overlap, and vectorize. The padding avoids cache set conflicts.
_STRIDE = MAX_WIDTH + 8
_SUM_COUNT = 10
_BUFFER_ROW_COUNT = _SUM_COUNT + len(MEASURES)


@compile_kernel
def add_direction(
    codes: np.ndarray,
    terms: np.ndarray,
    initial_counts: np.ndarray,
    count_increments: np.ndarray,
    n_log_n_table: np.ndarray,
    measure_indices: np.ndarray,
    needs_counts: bool,
    totals: np.ndarray,
    direction_counts: np.ndarray,
) -> None:
    height, width = direction_counts.shape
    window_height, window_width = codes.shape[0] - height + 1, codes.shape[1] - width + 1
    columns, empty_codes = np.zeros((codes.shape[1], 8)), np.zeros(codes.shape[1], np.uint16)
    buffer = np.zeros((_BUFFER_ROW_COUNT, _STRIDE))
    sums, measures = buffer[:_SUM_COUNT], buffer[_SUM_COUNT:]
    counts = initial_counts.copy()
    for last_row in range(len(codes)):
        row = last_row - window_height + 1
        _update_column_sums(
            columns, terms, codes[last_row], codes[row - 1] if row > 0 else empty_codes
        )
        if row < 0:
            continue
        _sum_along_row(columns, window_width, sums)
        if needs_counts:
            _count_along_row(
                codes[row : last_row + 1],
                window_width,
                counts,
                count_increments,
                n_log_n_table,
                sums,
            )
        _compute_row_measures(buffer.ravel())
        pair_counts, row_counts = sums[0], direction_counts[row]
        for x in range(width):
            row_counts[x] += pair_counts[x] > 0
        for index in range(len(measure_indices)):
            row_totals, values = totals[index, row], measures[measure_indices[index]]
            for x in range(width):
                value = values[x]
                row_totals[x] += value if pair_counts[x] > 0 else 0.0


@compile_kernel
def _update_column_sums(
    columns: np.ndarray, terms: np.ndarray, entering: np.ndarray, leaving: np.ndarray
) -> None:
    for x in range(len(columns)):
        entering_code, leaving_code = entering[x], leaving[x]
        for k in range(8):
            columns[x, k] += terms[entering_code, k] - terms[leaving_code, k]


@compile_kernel
def _sum_along_row(columns: np.ndarray, window_width: int, sums: np.ndarray) -> None:
    entering = columns[window_width - 1 :]
    # Four sums at a time, to hide the latency of dependent additions.
    for k in (0, 4):
        a = b = c = d = 0.0
        for x in range(window_width - 1):
            a, b = a + columns[x, k], b + columns[x, k + 1]
            c, d = c + columns[x, k + 2], d + columns[x, k + 3]
        for x in range(len(entering)):
            a, b = a + entering[x, k], b + entering[x, k + 1]
            c, d = c + entering[x, k + 2], d + entering[x, k + 3]
            sums[k, x], sums[k + 1, x], sums[k + 2, x], sums[k + 3, x] = a, b, c, d
            a, b = a - columns[x, k], b - columns[x, k + 1]
            c, d = c - columns[x, k + 2], d - columns[x, k + 3]


@compile_kernel
def _count_along_row(
    codes: np.ndarray,
    window_width: int,
    counts: np.ndarray,
    count_increments: np.ndarray,
    n_log_n_table: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Slide the window along one row and past its end, which restores `counts`."""
    square_sum = log_sum = 0.0
    for x in range(codes.shape[1] + window_width):
        added_squares = added_logs = removed_squares = removed_logs = 0.0
        # Unsigned indices avoid numba's check for negative ones.
        entering, leaving = np.uintp(x), np.uintp(x - window_width)
        if x >= window_width:
            for y in range(len(codes)):
                code = codes[y, leaving]
                count = np.uint16(counts[code] - 1)
                counts[code] = count
                removed_squares += count_increments[count, 0]
                removed_logs += count_increments[count, 1]
        if x < codes.shape[1]:
            for y in range(len(codes)):
                code = codes[y, entering]
                count = counts[code]
                counts[code] = count + 1
                added_squares += count_increments[count, 0]
                added_logs += count_increments[count, 1]
            square_sum += added_squares - removed_squares
            log_sum += added_logs - removed_logs
            if x >= window_width - 1:
                column = np.uintp(x - window_width + 1)
                sums[8, column], sums[9, column] = (
                    square_sum,
                    n_log_n_table[np.uint32(sums[0, column])] - log_sum,
                )


@compile_kernel
def _compute_row_measures(buffer: np.ndarray) -> None:
    n = _STRIDE
    for x in range(MAX_WIDTH):
        differences = buffer[x], buffer[x + n], buffer[x + 2 * n], buffer[x + 3 * n]
        powers = buffer[x + 4 * n], buffer[x + 5 * n], buffer[x + 6 * n], buffer[x + 7 * n]
        (
            buffer[x + 10 * n], buffer[x + 11 * n], buffer[x + 12 * n], buffer[x + 13 * n],
            buffer[x + 14 * n], buffer[x + 15 * n], buffer[x + 16 * n], buffer[x + 17 * n],
            buffer[x + 18 * n], buffer[x + 19 * n], buffer[x + 20 * n], buffer[x + 21 * n],
        ) = compute_measures(
            differences + powers, buffer[x + 8 * n], buffer[x + 9 * n]
        )  # fmt: skip
