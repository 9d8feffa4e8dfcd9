"""Which band is red, which near infrared, and so on: from its description, never its position."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..sensors import ROLES


@dataclass(frozen=True)
class BandCandidate:
    """A band, with its raster's index in the input."""

    info: BandInfo
    raster_index: int


def find_band_by_role(
    role: str, bands: Sequence[BandCandidate], sensor: str, selection_hint: str = ""
) -> int:
    """Return the index of the one band with `role`. `selection_hint` goes into the errors."""
    infos = {
        index: band.info if sensor == "auto" else band.info.override_sensor(sensor)
        for index, band in enumerate(bands)
        if not (band.info.recipe or band.info.quality)
    }
    matches = [index for index, info in infos.items() if info.role == role]
    if not matches:
        wavelengths = {
            index: info.wavelength
            for index, info in infos.items()
            # A sensor's other bands are known not to have the role, except the narrow infrared.
            if info.wavelength and not info.role and (not info.sensor or info.token in ("", "b8a"))
        }
        matches = _find_nearest_bands(role, wavelengths, bands)
    if len(matches) == 1:
        return matches[0]
    labels = format_list(
        (f"{index + 1} {bands[index].info.label}" for index in matches or infos), 24
    )
    if matches:
        raise ThematicaError(
            f"Several bands could be {role.upper()} ({labels}); "
            f"{selection_hint or 'set it to one'}."
        )
    hint = ", or set SENSOR" if sensor == "auto" and any(band.info.token for band in bands) else ""
    selection_hint = selection_hint or f"set {role.upper()} to its number"
    raise ThematicaError(
        f"No band's name shows that it is {role.upper()} ({labels}); {selection_hint}{hint}."
    )


def _find_nearest_bands(
    role: str, wavelengths: dict[int, float], bands: Sequence[BandCandidate]
) -> list[int]:
    """Return the bands nearest to the role in each raster, since two rasters may be two dates."""
    spectrum = ROLES[role]
    distances = {
        # The fraction settles a tie between neighbours, but not between two dates.
        index: abs(wavelength - spectrum.wavelength - 1e-3)
        for index, wavelength in wavelengths.items()
        if spectrum.min_wavelength <= wavelength <= spectrum.max_wavelength
    }
    min_distances: dict[int, float] = {}
    for index, distance in distances.items():
        raster_index = bands[index].raster_index
        min_distances[raster_index] = min(distance, min_distances.get(raster_index, distance))
    return [
        index
        for index, distance in distances.items()
        if distance == min_distances[bands[index].raster_index]
    ]
