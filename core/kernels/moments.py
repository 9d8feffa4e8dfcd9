"""Means and covariances, accumulated block by block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_CHUNK_VALUES = 1 << 17


def iterate_chunks(band_count: int, pixel_count: int) -> Iterator[slice]:
    """Yield slices of pixels whose float64 values fit the CPU cache."""
    # OpenBLAS multiplied six bands thirty times slower in chunks much longer than this.
    chunk_size = min(8192, max(512, _CHUNK_VALUES // band_count))
    return (slice(start, start + chunk_size) for start in range(0, pixel_count, chunk_size))


@dataclass(frozen=True)
class Moments:
    """The count, sums and sums of products of pixel offsets from an origin.

    An origin near the values avoids cancellation for 10⁶ ± 1, and keeps integer sums exact.
    """

    count: int
    sums: np.ndarray
    products: np.ndarray

    @classmethod
    def create_empty(cls, band_count: int) -> Moments:
        """Return the moments of zero pixels."""
        return cls(0, np.zeros(band_count), np.zeros((band_count, band_count)))

    @classmethod
    def from_pixels(
        cls, values: np.ndarray, origin: np.ndarray, valid_mask: np.ndarray | None
    ) -> Moments:
        """Accumulate the (bands, pixels) `values` in `valid_mask`, or all of them if it is None.

        `origin` has the shape of `values`, or (bands, 1).
        """
        total = cls.create_empty(len(values))
        for chunk in iterate_chunks(*values.shape):
            with np.errstate(all="ignore"):
                offsets = values[:, chunk].astype(np.float64)
                offsets -= origin if origin.shape[1] == 1 else origin[:, chunk]
            if valid_mask is not None and not valid_mask[chunk].all():
                offsets = offsets.compress(valid_mask[chunk], axis=1)
            total += cls(offsets.shape[1], offsets.sum(axis=1), offsets @ offsets.T)
        return total

    @classmethod
    def from_neighbor_differences(
        cls, values: np.ndarray, valid_mask: np.ndarray | None
    ) -> Moments:
        """Accumulate differences from the right and lower neighbors in a block with a halo of 1."""
        total, interior = cls.create_empty(len(values)), np.s_[1:-1, 1:-1]
        interior_values = values[:, 1:-1, 1:-1].reshape(len(values), -1)
        for rows, cols in (np.s_[1:-1, 2:], np.s_[2:, 1:-1]):
            pair_mask = (
                None
                if valid_mask is None
                else (valid_mask[interior] & valid_mask[rows, cols]).ravel()
            )
            total += cls.from_pixels(
                interior_values, values[:, rows, cols].reshape(len(values), -1), pair_mask
            )
        return total

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.count + other.count, self.sums + other.sums, self.products + other.products
        )

    @property
    def mean(self) -> np.ndarray:
        """The mean offset from the origin."""
        return self.sums / self.count

    @property
    def covariance(self) -> np.ndarray:
        return (self.products - np.outer(self.sums, self.mean)) / (self.count - 1)
