"""Adjacency and containment of objects. Object 0 is nodata and everything outside the grid."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from ..raster.ground_metric import GroundMetric

# Pairs of object ids packed into int64 keys, the lower id first, and the length of each border.
Borders = tuple[np.ndarray, np.ndarray]
# One `id:fraction` entry of the `borders` field. Zero bytes are padding, and are removed.
_BORDER_ENTRY_DTYPE = np.dtype([("high", "S4"), ("low", "S4"), ("fraction", "S11"), ("end", "S1")])


def find_borders(
    label_image: np.ndarray, row_offset: int, ground_metric: GroundMetric, backend: Any
) -> Borders:
    """Return the borders above and left of each pixel, from the second row of `label_image` on."""
    width, flat, keys, lengths = label_image.shape[1], label_image.ravel(), [], []
    for step in (1, width):
        ids, neighbor_ids = flat[width:], flat[width - step : -step]
        indices = np.flatnonzero(ids != neighbor_ids)
        a, b = ids.take(indices), neighbor_ids.take(indices)
        keys.append(np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b))
        rows, cols = np.divmod(indices[:1] if ground_metric.is_uniform else indices, width)
        is_horizontal = step > 1
        side_lengths = ground_metric.compute_pixel_length(
            cols - 1 + is_horizontal / 2,
            rows + row_offset + 0.5 - is_horizontal / 2,
            not is_horizontal,
        )
        lengths.append(np.broadcast_to(side_lengths, indices.shape))
    borders: Borders = backend.sum_by_key(np.concatenate(keys), np.concatenate(lengths))
    return borders


class ObjectRelations:
    """The adjacency graph of all objects, weighted by border length."""

    def __init__(self, borders: Iterable[Borders], object_count: int, backend: Any) -> None:
        from scipy.sparse import coo_matrix

        chunks = (((keys >> 32).astype("i4"), keys.astype("i4"), sums) for keys, sums in borders)
        a, b, lengths = map(np.concatenate, zip(*chunks, strict=True))
        upper = coo_matrix((lengths, (a, b)), (object_count + 1,) * 2).tocsr()
        del a, b, lengths
        upper.data = upper.data.astype(np.float32)
        self._graph = (upper + upper.T).tocsr()
        self._graph.sort_indices()
        self._enclosing_ids = backend.find_enclosing_nodes(self._graph.indptr, self._graph.indices)

    def build_columns(self, start: int, stop: int) -> dict[str, Any]:
        """Return the relation fields of the objects with ids in [start, stop)."""
        starts = self._graph.indptr[start : stop + 1]
        span, starts = slice(starts[0], starts[-1]), starts - starts[0]
        neighbor_ids, lengths = self._graph.indices[span], self._graph.data[span].astype(float)
        fractions = lengths / np.add.reduceat(lengths, starts[:-1]).repeat(np.diff(starts))
        touches_edge, enclosing_ids = (
            neighbor_ids[starts[:-1]] == 0,
            self._enclosing_ids[start:stop],
        )
        return {
            "edge_share": (fractions[starts[:-1]] * touches_edge).round(6),
            "inside": np.where(enclosing_ids, enclosing_ids, np.nan),
            "neighbours": np.diff(starts) - touches_edge,
            "borders": _format_borders(neighbor_ids, fractions, starts),
        }


def _format_borders(
    neighbor_ids: np.ndarray, border_fractions: np.ndarray, offsets: np.ndarray
) -> list[str]:
    """Return each object's text, such as `7:0.25 9:0.75`, to four significant digits."""
    entries = np.zeros(len(neighbor_ids), _BORDER_ENTRY_DTYPE)
    high, low = np.divmod(neighbor_ids, 10_000)
    zero_counts = np.floor(-np.log10(border_fractions.clip(1e-9, 0.9))).astype(np.intp)
    digits = np.rint(border_fractions * (10.0 ** np.arange(4, 14)).take(zero_counts)).astype(
        np.intp
    )
    entries["high"] = _build_digit_table().take(high)
    entries["low"] = _build_digit_table().take(low + 10_000 * (high > 0))
    entries["fraction"] = np.concatenate(
        [*map(_build_fraction_table, range(zero_counts.max() + 1))]
    )[zero_counts * 10_001 + digits]
    entries["end"] = b" "
    entries[neighbor_ids == 0] = np.zeros(1, _BORDER_ENTRY_DTYPE)
    entries["end"][offsets[1:] - 1] = b"\n"
    return entries.tobytes().translate(None, b"\0").decode().splitlines()


@cache
def _build_digit_table() -> np.ndarray:
    """Return the numbers under 10,000 as text with 0 blank, then all again zero-padded."""
    return np.array(["", *map(str, range(1, 10_000)), *(f"{n:04}" for n in range(10_000))], "S4")


@cache
def _build_fraction_table(leading_zero_count: int) -> np.ndarray:
    """Return the text of the fractions with this many leading zeros, by their next four digits."""
    return np.array(
        [f":{digits / 10 ** (leading_zero_count + 4):.4g}" for digits in range(10_001)], "S11"
    )
