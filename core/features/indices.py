"""Spectral indices. A formula's parameters name the bands that it needs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SpectralIndex:
    """`needs_reflectance` marks a formula with constants, whose result depends on the unit."""

    formula: Callable[..., np.ndarray]
    needs_reflectance: bool = False

    @property
    def roles(self) -> list[str]:
        return list(inspect.signature(self.formula).parameters)


def _compute_normalized_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _compute_ratio(first - second, first + second)


def _compute_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide; the result is not finite if `denominator` is zero or only an offset's rounding."""
    if denominator.dtype == np.float64:
        denominator[np.abs(denominator) < 1e-12 * np.abs(numerator)] = 0
    return numerator / denominator


def _compute_msavi(red: np.ndarray, nir: np.ndarray) -> np.ndarray:
    return nir + 0.5 - np.sqrt((nir - 0.5) ** 2 + 2 * red)


INDICES = {
    "ndvi": SpectralIndex(lambda red, nir: _compute_normalized_difference(nir, red)),
    "gndvi": SpectralIndex(lambda green, nir: _compute_normalized_difference(nir, green)),
    "ndre": SpectralIndex(lambda red_edge, nir: _compute_normalized_difference(nir, red_edge)),
    "sr": SpectralIndex(lambda red, nir: _compute_ratio(nir, red)),
    "arvi": SpectralIndex(
        lambda blue, red, nir: _compute_normalized_difference(nir, 2 * red - blue)
    ),
    "vari": SpectralIndex(lambda blue, green, red: _compute_ratio(green - red, green + red - blue)),
    "evi": SpectralIndex(
        lambda blue, red, nir: _compute_ratio(2.5 * (nir - red), nir + 6 * red - 7.5 * blue + 1),
        True,
    ),
    "evi2": SpectralIndex(
        lambda red, nir: _compute_ratio(2.5 * (nir - red), nir + 2.4 * red + 1), True
    ),
    "savi": SpectralIndex(
        lambda red, nir: _compute_ratio(1.5 * (nir - red), nir + red + 0.5), True
    ),
    "osavi": SpectralIndex(lambda red, nir: _compute_ratio(nir - red, nir + red + 0.16), True),
    "msavi": SpectralIndex(_compute_msavi, True),
    "ndwi": SpectralIndex(lambda green, nir: _compute_normalized_difference(green, nir)),
    "mndwi": SpectralIndex(lambda green, swir1: _compute_normalized_difference(green, swir1)),
    "ndsi": SpectralIndex(lambda green, swir1: _compute_normalized_difference(green, swir1)),
    "ndmi": SpectralIndex(lambda nir, swir1: _compute_normalized_difference(nir, swir1)),
    "ndbi": SpectralIndex(lambda nir, swir1: _compute_normalized_difference(swir1, nir)),
    "bsi": SpectralIndex(
        lambda blue, red, nir, swir1: _compute_normalized_difference(swir1 + red, nir + blue)
    ),
    "nbr": SpectralIndex(lambda nir, swir2: _compute_normalized_difference(nir, swir2)),
    "nbr2": SpectralIndex(lambda swir1, swir2: _compute_normalized_difference(swir1, swir2)),
    "bai": SpectralIndex(lambda red, nir: 1 / ((0.1 - red) ** 2 + (0.06 - nir) ** 2), True),
}
