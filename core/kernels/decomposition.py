"""Principal components, and the minimum noise fraction transform (Green et al. 1988)."""

from __future__ import annotations

import numpy as np

# The lower bound on the noise variance in any direction, as a fraction of the band variance.
_MIN_NOISE_FRACTION = 1e-9


def compute_principal_axes(
    covariance: np.ndarray, noise_covariance: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances in descending order, and their (components, bands) axes.

    With `noise_covariance`, each component has unit noise variance, and the order is by
    signal-to-noise ratio. The largest entry of each axis is positive.
    """
    whitening = np.eye(len(covariance))
    if noise_covariance is not None:
        band_stds = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
        noise_variances, eigenvectors = np.linalg.eigh(
            noise_covariance / np.outer(band_stds, band_stds)
        )
        whitening = (
            eigenvectors / np.sqrt(np.maximum(noise_variances, _MIN_NOISE_FRACTION))
        ).T / band_stds
    variances, eigenvectors = np.linalg.eigh(whitening @ covariance @ whitening.T)
    axes = eigenvectors.T[::-1] @ whitening
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return variances[::-1].clip(0), axes * signs[:, None]
