"""A few components of the bands that resist outliers, as the input of spatial filters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..archive import ArchiveReader, is_index_subset, require_valid
from ..errors import ThematicaError
from ..kernels.decomposition import compute_principal_axes
from ..kernels.moments import Moments, iterate_chunks
from ..kernels.scores import compress_tails
from ..raster.source import Pixels

# With more bands than this, components are minimum noise fractions, and not principal components.
_MAX_PCA_BANDS, _MAX_COMPONENTS = 12, 20
_MAX_QUANTILE_PIXELS = 20_000
# The interval from the 10th to the 90th percentile of a normal distribution, in deviations.
_DECILE_RANGE = 2.56
_MIN_VARIANCE_RATIO = 1e-6
_ARRAY_LAYOUTS = {
    "columns": "int64 varying",
    "centers": "float64 varying",
    "gains": "float64 varying",
    "axes": "float64 components varying",
    "stds": "float64 components",
    "step": "float64",
}


@dataclass(frozen=True)
class RobustComponents:
    """components = `axes` @ compress_tails((bands[`columns`] - `centers`) × `gains`).

    Attributes:
        stds: The standard deviation of each component.
        step: The mean distance between adjacent pixels, in the first `guide_count` components.
    """

    columns: np.ndarray
    centers: np.ndarray
    gains: np.ndarray
    axes: np.ndarray
    stds: np.ndarray
    step: np.ndarray

    @property
    def guide_count(self) -> int:
        """The number of leading components that define the imagery's edges."""
        return min(len(self.axes), 8 if len(self.columns) > _MAX_PCA_BANDS else 3)

    @classmethod
    def fit(cls, windows: Sequence[Pixels]) -> RobustComponents:
        """Fit to sample windows of the imagery, some of whose pixels must be valid."""
        masks = [get_valid_mask(pixels) for pixels in windows]
        stride = 1 + sum(mask.sum() for mask in masks) // _MAX_QUANTILE_PIXELS
        sample = np.hstack(
            [
                pixels.values[:, mask][:, ::stride]
                for pixels, mask in zip(windows, masks, strict=True)
            ]
        )
        minimum, low, median, high, maximum = np.quantile(sample, (0, 0.1, 0.5, 0.9, 1), axis=1)
        if not len(columns := np.flatnonzero(minimum < maximum)):
            raise ThematicaError("Every band is constant over the training pixels.")
        # A band that is mostly one value, such as a mask, has no spread between its deciles.
        spreads = np.where(low < high, high - low, maximum - minimum)[columns] / _DECILE_RANGE
        identity = cls(
            columns, median[columns], 1 / spreads, np.eye(len(columns)), spreads, spreads
        )
        signal = noise = Moments.create_empty(len(columns))
        for pixels, mask in zip(windows, masks, strict=True):
            values = identity._standardize(pixels.values.reshape(len(pixels.values), -1))
            signal += Moments.from_pixels(values, np.zeros((len(values), 1)), mask.ravel())
            noise += Moments.from_neighbor_differences(values.reshape(-1, *mask.shape), mask)
        noise_covariance = noise.products / (2 * max(noise.count, 1))
        is_mnf = len(columns) > _MAX_PCA_BANDS and noise.count > 2 * len(columns)
        variances, axes = compute_principal_axes(
            signal.covariance, noise_covariance if is_mnf else None
        )
        count = min(_MAX_COMPONENTS, int((variances > _MIN_VARIANCE_RATIO * variances[0]).sum()))
        fitted = replace(identity, axes=axes[:count], stds=np.sqrt(variances[:count]))
        return replace(fitted, step=np.array(fitted._measure_step(windows, masks)))

    def transform_pixels(
        self, values: np.ndarray, valid_mask: np.ndarray | None, count: int | None = None
    ) -> np.ndarray:
        """Return the first `count` float32 components of (bands, height, width); 0 at nodata."""
        flat, axes = values.reshape(len(values), -1), self.axes[:count]
        result = np.empty((len(axes), flat.shape[1]), np.float32)
        with np.errstate(all="ignore"):
            for chunk in iterate_chunks(*flat.shape):
                # In float64, the order of the sum, which varies with the block, is rounded away.
                result[:, chunk] = axes @ self._standardize(flat[:, chunk]).astype(np.float64)
        result = result.reshape(-1, *values.shape[1:])
        if valid_mask is not None:
            np.copyto(result, 0, where=~valid_mask)
        return result

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `from_archive` reads."""
        return {name: getattr(self, name) for name in _ARRAY_LAYOUTS}

    @classmethod
    def from_archive(cls, archive: ArchiveReader, band_count: int) -> RobustComponents:
        """Read the arrays of `to_arrays`. Raises ValueError if they are invalid."""
        result = cls(*(archive.read_array(*entry) for entry in _ARRAY_LAYOUTS.items()))
        require_valid(is_index_subset(result.columns, band_count), "component bands")
        is_positive = (result.stds > 0).all() and float(result.step) > 0
        require_valid(is_positive and 0 < len(result.axes) <= _MAX_COMPONENTS, "components")
        return result

    def _standardize(self, values: np.ndarray) -> np.ndarray:
        values = values if len(values) == len(self.columns) else values[self.columns]
        dtype = np.result_type(values.dtype, np.float32)
        with np.errstate(all="ignore"):
            scores = np.subtract(values, self.centers[:, None].astype(dtype), dtype=dtype)
            scores *= self.gains[:, None].astype(dtype)
            return compress_tails(scores.astype(np.float32, copy=False))

    def _measure_step(self, windows: Sequence[Pixels], masks: Sequence[np.ndarray]) -> float:
        distances = []
        for pixels, mask in zip(windows, masks, strict=True):
            guides = self.transform_pixels(pixels.values, mask, self.guide_count)
            lengths = np.linalg.norm(np.diff(guides), axis=0)
            distances.append(lengths[mask[:, 1:] & mask[:, :-1]])
        pooled = np.concatenate(distances).astype(float)
        return float(pooled.mean() if pooled.any() else self.stds[0])


def get_valid_mask(pixels: Pixels) -> np.ndarray:
    """Return the (height, width) mask of the pixels that have every band."""
    if pixels.nodata_mask is None:
        return np.ones(pixels.values.shape[1:], bool)
    return ~pixels.nodata_mask.any(axis=0)
