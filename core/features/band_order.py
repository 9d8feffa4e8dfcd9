"""Whether unnamed bands fit a model's training imagery clearly better in another order.

There are two tests. Percentiles find the same land cover in another order, however similar the
bands are. The distance from each pixel to the nearest training spectrum does not depend on how
much of each land cover, or cloud, there is, so it also works on neighbouring scenes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np

from ..bands import BandInfo
from ..legend import get_name_key
from .band_ranges import BandRanges

_MAX_SWAPPED_BANDS = 13
_MAX_PIXELS = 128
# Renumbering must divide the error in the logarithms of the percentiles by this.
_MIN_SHIFT_GAIN = 1.5
# Added to the covariance's diagonal, as a fraction of its mean.
_SHRINKAGE = 0.01


def find_unidentified_bands(expected: Sequence[BandInfo], actual: Sequence[BandInfo]) -> np.ndarray:
    """Return the indices of the pairs of bands that only their position has matched."""

    def list_keys(band: BandInfo) -> tuple[object, ...]:
        return band.name, band.token, band.role, band.wavelength, get_name_key(band.stem)

    def is_identified(first: BandInfo, second: BandInfo) -> bool:
        pairs = zip(list_keys(first), list_keys(second), strict=True)
        return any(key and key == other_key for key, other_key in pairs)

    return np.flatnonzero([not is_identified(*pair) for pair in zip(expected, actual, strict=True)])


def find_numbering_shift(
    expected: Sequence[BandInfo],
    actual: Sequence[BandInfo],
    training_ranges: BandRanges,
    actual_ranges: BandRanges,
) -> int:
    """Return 1 or -1 if the bands fit those of the model with that much higher numbers; else 0.

    Landsat 8 numbers blue to near infrared from 2 to 5, and earlier Landsats from 1 to 4. Only
    bands that nothing but their number has matched are compared, and none if a band 8 shows that
    the imagery is Sentinel-2's.
    """
    indices = {
        int(first.token[1]): index
        for index, (first, second) in enumerate(zip(expected, actual, strict=True))
        if first.token == second.token
        and re.fullmatch("b[1-6]", first.token)
        and not all(band.role or band.wavelength for band in (first, second))
    }
    # Cloud changes the highest percentile.
    percentiles = np.array([training_ranges.percentiles[:3], actual_ranges.percentiles[:3]])
    floor = percentiles[..., list(indices.values())].max(initial=0) / 1000
    if floor <= 0 or any(band.token in ("b8", "b8a") for band in expected):
        return 0
    training_values, values = np.log(percentiles.clip(floor))

    def compute_error(shift: int) -> float:
        errors = [
            np.abs(training_values[:, indices[number + shift]] - values[:, index]).mean()
            for number, index in indices.items()
            if number + shift in indices
        ]
        return float(np.mean(errors)) if len(errors) >= 3 else np.inf

    shift = min((1, -1), key=compute_error)
    return shift if _MIN_SHIFT_GAIN * compute_error(shift) < compute_error(0) else 0


def find_better_order(
    training_ranges: BandRanges, actual: BandRanges, movable_indices: np.ndarray
) -> np.ndarray | None:
    """Return the index in `actual` that fits each training band, or None if the order is right.

    Args:
        training_ranges: The distribution of the training imagery.
        actual: That of the new imagery.
        movable_indices: Indices of the bands that no name identifies.
    """
    if len(movable_indices) < 2:
        return None
    orders = _list_orders(
        training_ranges.percentiles.median, actual.percentiles.median, movable_indices
    )
    # In another year, one date of an index series often resembles a different date by chance.
    is_series = any(
        ranges.select_bands(movable_indices).percentiles.is_index_series()
        for ranges in (training_ranges, actual)
    )
    order = _match_percentiles(training_ranges, actual, orders, min_ratio=20 if is_series else 6)
    if (
        order is None
        and not is_series
        and training_ranges.spectra is not None
        and actual.spectra is not None
    ):
        return _match_spectra(training_ranges.spectra, actual.spectra, orders)
    return order


def _list_orders(expected: np.ndarray, actual: np.ndarray, movable: np.ndarray) -> np.ndarray:
    """Return (orders, bands), the identity first: all orders of a few bands, or the likely ones.

    `expected` and `actual` are the bands' medians.
    """
    count = len(movable)
    identity = np.arange(count)
    if count <= 4:
        candidates = [np.array(order) for order in permutations(identity)]
    else:
        by_median = np.argsort(actual[movable])[np.argsort(np.argsort(expected[movable]))]
        # A directory listing puts band 10 before band 2.
        by_text = np.argsort((identity + 1).astype(str))
        candidates = [identity, identity[::-1], np.roll(identity, 1), np.roll(identity, -1)]
        candidates += [by_median, by_text, np.argsort(by_text)]
        for pair in combinations(range(count if count <= _MAX_SWAPPED_BANDS else 4), 2):
            candidates.append(identity.copy())
            candidates[-1][list(pair)] = pair[::-1]
    orders = np.tile(np.arange(len(expected)), (len(candidates), 1))
    orders[:, movable] = movable[np.array(candidates)]
    return orders


def _match_percentiles(
    training_ranges: BandRanges, actual: BandRanges, orders: np.ndarray, *, min_ratio: float
) -> np.ndarray | None:
    """Return the order that cuts the moved bands' percentile errors by `min_ratio`, if any."""
    spans = training_ranges.percentiles.high - training_ranges.percentiles.low
    differences = (
        np.array(actual.percentiles)[:, orders] - np.array(training_ranges.percentiles)[:, None]
    )
    errors = (np.abs(differences) / np.where(spans > 0, spans, np.inf)).mean(axis=0)
    best_index = errors.sum(axis=1).argmin()
    is_moved = orders[best_index] != orders[0]
    if not is_moved.any():
        return None
    # The constant allows for sampling noise, by which bands of one distribution differ.
    error, best_error = errors[0, is_moved].mean(), errors[best_index, is_moved].mean()
    is_better = error > min_ratio * best_error + 0.015 and errors[best_index].mean() < 0.1
    return orders[best_index] if is_better else None


def _match_spectra(
    spectra: np.ndarray, pixels: np.ndarray, orders: np.ndarray
) -> np.ndarray | None:
    """Return the order that brings (bands, n) `pixels` much nearer to `spectra`, if any."""
    if spectra.shape[1] < 32:
        return None
    pixels = pixels[:, :: -(-pixels.shape[1] // _MAX_PIXELS)]
    center = spectra.mean(axis=1, keepdims=True)
    whitening = _compute_whitening(spectra)
    points = whitening @ (spectra - center)
    norms = (points**2).sum(axis=0)

    def compute_squared_distances(values: np.ndarray) -> np.ndarray:
        queries = whitening @ (values - center)
        return np.asarray((queries**2).sum(axis=0)[:, None] + norms - 2 * queries.T @ points)

    # Distances are in multiples of that between neighbouring training spectra.
    nearest = np.partition(compute_squared_distances(spectra), 1, axis=1)[:, 1]
    squared_spacing = max(np.quantile(nearest, 0.75), 0.01)

    def compute_distances(order: np.ndarray) -> np.ndarray:
        squares = compute_squared_distances(pixels[order]).min(axis=1)
        return np.asarray(np.sqrt(squares.clip(0) / squared_spacing))

    if np.mean(compute_distances(orders[0]) > 1.5) < 0.25:
        return None
    distances = np.array([compute_distances(order) for order in orders])
    gains = np.log((distances[0] + 1) / (distances + 1))
    best_index = gains.mean(axis=1).argmax()
    gain, distance = gains[best_index].mean(), np.median(distances[best_index])
    # Another date fits less closely in any order, so it must gain more.
    is_better = (gain > 0.3 and distance < 1.5) or (gain > 0.7 and distance < 4)
    is_consistent = np.mean(gains[best_index] < -0.4) < 0.1
    return orders[best_index] if is_better and is_consistent else None


def _compute_whitening(spectra: np.ndarray) -> np.ndarray:
    """Return the (bands, bands) matrix that makes colour count as much as brightness."""
    low, median, high = np.quantile(spectra, (0.1, 0.5, 0.9), axis=1, keepdims=True)
    scale = np.where(high > low, high - low, np.abs(median) + 1)
    covariance = np.cov(((spectra - median) / scale).clip(-2, 2))
    covariance += _SHRINKAGE * max(covariance.diagonal().mean(), 1e-6) * np.eye(len(spectra))
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)) / scale.T)
