"""Finding a model's bands, and its units, in other imagery."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from .bands import BandInfo
from .errors import ThematicaError, format_list
from .legend import get_name_key
from .sensors import ROLES

# The largest ratio between the wavelengths of corresponding bands of two sensors. A role's
# wavelength is only nominal, so it has a wider tolerance.
_WAVELENGTH_TOLERANCE, _ROLE_TOLERANCE = 1.055, 1.1


def match_bands(
    expected: Sequence[BandInfo],
    actual: Sequence[BandInfo],
    by_name: bool,
    required_indices: Collection[int] = (),
) -> list[int]:
    """Return the index in `actual` of each expected band.

    A quality band need not be on both sides, unless its index in `expected` is among
    `required_indices`. One that is left out has the index -1.
    """
    required_kinds = {expected[index].quality for index in required_indices} | {""}
    expected_indices, actual_indices = (
        [index for index, band in enumerate(bands) if band.quality in required_kinds]
        for bands in (expected, actual)
    )
    if len(expected) == len(actual) and (
        len(expected_indices) != len(actual_indices) or not by_name
    ):
        # Only one side names its quality band, or names are to be ignored.
        expected_indices = actual_indices = list(range(len(expected)))
    matches = _match_all_bands(
        [expected[index] for index in expected_indices],
        [actual[index] for index in actual_indices],
        by_name,
    )
    order = [-1] * len(expected)
    for index, match in zip(expected_indices, matches, strict=True):
        order[index] = actual_indices[match]
    return order


def find_counterpart(expected: BandInfo, bands: Sequence[BandInfo]) -> int | None:
    """Return the index of the band of the same name or else the nearest wavelength, if one fits."""
    if expected.quality or expected.recipe:
        return None
    distances = {
        index: (band.name != expected.name, abs(_get_wavelength(band) - _get_wavelength(expected)))
        for index, band in enumerate(bands)
        if _compare_spectra(expected, band) or (band.name == expected.name and not band.wavelength)
    }
    return min(distances, key=distances.__getitem__, default=None)


def compute_conversion(expected: BandInfo, actual: BandInfo) -> tuple[float, float] | None:
    """Return the scale and offset from `actual`'s values to `expected`'s.

    The result is None if they are the same, or if either band's units are unknown.
    """
    if expected.units != actual.units or actual.units in ("", "counts"):
        return None
    scale, offset = (
        actual.scale / expected.scale,
        (actual.offset - expected.offset) / expected.scale,
    )
    return None if math.isclose(scale, 1) and not offset else (scale, round(offset, 9))


def _match_all_bands(
    expected: Sequence[BandInfo], actual: Sequence[BandInfo], by_name: bool
) -> list[int]:
    """Match by name and date, name, token, role, wavelength and then position."""
    both_lists = (
        f"the model has {format_list(band.label for band in expected)}; "
        f"the imagery has {format_list(band.label for band in actual)}"
    )
    if len(expected) != len(actual):
        raise ThematicaError(
            f"The model needs {len(expected)} bands, not {len(actual)}: {both_lists}."
        )
    if not by_name:
        return list(range(len(actual)))

    # File names count only when all match: one of two dates may be another model's second date.
    pairs = _pair_by_key(expected, actual, lambda band: get_name_key(band.stem or band.label))
    if len(pairs) < len(expected):
        pairs = {}
        # In other years, only the order of INPUT tells which date stands for which.
        has_same_dates = {band.date for band in expected} == {band.date for band in actual}
        for candidates in (
            _pair_by_key(expected, actual, _get_dated_name) if has_same_dates else {},
            _pair_by_key(expected, actual, lambda band: band.name),
            _pair_by_key(expected, actual, lambda band: band.token),
            _pair_by_key(expected, actual, lambda band: band.role),
            _pair_by_wavelength(expected, actual),
        ):
            for index, match in candidates.items():
                if index not in pairs and match not in pairs.values():
                    pairs[index] = match
    unmatched = iter(sorted(set(range(len(actual))) - set(pairs.values())))
    order = [pairs[index] if index in pairs else next(unmatched) for index in range(len(expected))]
    for index, match in enumerate(order):
        if _is_contradiction(expected[index], actual[match]) and index not in pairs:
            raise ThematicaError(
                f"Band '{actual[match].label}'{_format_spectrum(actual[match])} is not the model's "
                f"'{expected[index].label}'{_format_spectrum(expected[index])} ({both_lists}); "
                "if they are the same bands in the same order, set MATCH_BANDS=position."
            )
    return order


def _get_dated_name(band: BandInfo) -> str:
    name = band.name or band.token
    return f"{name} {band.date}" if name and band.date else ""


def _pair_by_key(
    expected: Sequence[BandInfo], actual: Sequence[BandInfo], get_key: Callable[[BandInfo], str]
) -> dict[int, int]:
    """Pair the bands whose key is unique on both sides, unless their spectra differ."""
    expected_keys, actual_keys = list(map(get_key, expected)), list(map(get_key, actual))
    expected_counts, actual_counts = Counter(expected_keys), Counter(actual_keys)
    pairs = {
        index: actual_keys.index(key)
        for index, key in enumerate(expected_keys)
        if key and expected_counts[key] == actual_counts[key] == 1
    }
    return {
        index: match
        for index, match in pairs.items()
        if _compare_spectra(expected[index], actual[match]) is not False
    }


def _pair_by_wavelength(expected: Sequence[BandInfo], actual: Sequence[BandInfo]) -> dict[int, int]:
    """Pair the bands in order of wavelength, if every one has a wavelength of its own."""
    orders = []
    for bands in (expected, actual):
        wavelengths = {_get_wavelength(band): index for index, band in enumerate(bands)}
        if 0 in wavelengths or len(wavelengths) < len(bands):
            return {}
        orders.append([wavelengths[wavelength] for wavelength in sorted(wavelengths)])
    return {
        index: match
        for index, match in zip(*orders, strict=True)
        if not _is_contradiction(expected[index], actual[match])
    }


def _is_contradiction(first: BandInfo, second: BandInfo) -> bool:
    spectra_agree = _compare_spectra(first, second)
    if spectra_agree is False:
        return True
    if first.token and second.token:
        # Two sensors number their bands differently.
        return first.token != second.token and not (spectra_agree and first.sensor != second.sensor)
    return bool(first.name and second.name) and first.name != second.name and not spectra_agree


def _compare_spectra(first: BandInfo, second: BandInfo) -> bool | None:
    """Return whether two bands measure the same part of the spectrum, or None if unknown."""
    if first.role and second.role:
        return first.role == second.role
    shorter, longer = sorted(map(_get_wavelength, (first, second)))
    tolerance = _WAVELENGTH_TOLERANCE if first.wavelength and second.wavelength else _ROLE_TOLERANCE
    return longer <= tolerance * shorter if shorter else None


def _get_wavelength(band: BandInfo) -> float:
    """Return the band's wavelength, or else its role's, or else 0."""
    return band.wavelength or (ROLES[band.role].wavelength if band.role in ROLES else 0)


def _format_spectrum(band: BandInfo) -> str:
    return f" at {band.wavelength:.0f} nm" if band.wavelength else ""
