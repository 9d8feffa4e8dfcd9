"""The coordinates in which the audit measures: the bands, or the leading components of many."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..errors import ThematicaError
from ..outliers import remove_outliers

# In many more dimensions than this, sampling noise alone makes any two classes look separable.
MAX_DIMENSIONS = 16


class SpectralProjection(NamedTuple):
    """A linear map from band values to the audit's coordinates.

    `axes` is (dimensions, bands), with zeros for the bands that are not in `used_bands`.
    `value_range` is the (2, bands) minimum and maximum of the training pixels.
    """

    origin: np.ndarray
    axes: np.ndarray
    used_bands: np.ndarray
    value_range: np.ndarray

    @classmethod
    def from_pixels(
        cls, values: np.ndarray, pixel_sample: np.ndarray, is_row_ordered: bool
    ) -> SpectralProjection:
        """Fit on (samples, bands) training `values` and a (bands, n) `pixel_sample` of the image.

        The image contributes to the components, so that they can show what the training set lacks.
        Labels do not, so that a label error cannot mask itself. With `is_row_ordered`, differences
        between consecutive pixels estimate the noise, and the components minimize the noise
        fraction (MNF; Green et al. 1988).
        """
        minimum, maximum = values.min(axis=0), values.max(axis=0)
        used_bands = np.flatnonzero(minimum != maximum)
        if not len(used_bands):
            raise ThematicaError("Every band is constant over the training pixels.")
        origin, std = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
        axes = np.eye(len(origin))[used_bands] / std[used_bands, None]
        if len(used_bands) > MAX_DIMENSIONS:
            pixel_sample = remove_outliers(pixel_sample) if is_row_ordered else pixel_sample
            subsets = [
                subset[:: 1 + len(subset) // 5000]
                for subset in (values, pixel_sample.T)
                if len(subset) > 1
            ]
            # Clip, so that a few outliers cannot dominate the components.
            standardized = [
                ((subset - origin)[:, used_bands] / std[used_bands]).clip(-6, 6)
                for subset in subsets
            ]
            covariance, noise_whitening = (
                sum(np.cov(subset.T) for subset in standardized),
                np.eye(len(used_bands)),
            )
            if is_row_ordered and pixel_sample.shape[1] > 10 * len(used_bands):
                noise_whitening = _compute_noise_whitening(
                    pixel_sample[used_bands] / std[used_bands, None]
                )
            variances, vectors = np.linalg.eigh(noise_whitening @ covariance @ noise_whitening.T)
            leading = np.flatnonzero(variances > 1e-10 * variances[-1])[::-1][:MAX_DIMENSIONS]
            axes = vectors[:, leading].T @ noise_whitening @ axes
        return cls(origin, axes, used_bands, np.array([minimum, maximum], float))

    @property
    def is_reduced(self) -> bool:
        return len(self.axes) < len(self.used_bands)

    def project_values(self, values: np.ndarray) -> np.ndarray:
        """Project (samples, bands) `values` to (samples, dimensions)."""
        return (self.axes @ (values.T - self.origin[:, None])).T


def _compute_noise_whitening(pixels: np.ndarray) -> np.ndarray:
    """Return a (bands, bands) noise whitening from standardized (bands, n) pixels in row order."""
    variances, vectors = np.linalg.eigh(np.cov(np.diff(pixels).clip(-6, 6)))
    return (vectors / np.sqrt(variances.clip(1e-8))).T
