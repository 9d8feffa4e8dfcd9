"""Selection of the bands that spectral indices read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..bands import parse_band_indices
from ..errors import ThematicaError
from ..raster.stack import BandStack
from .band_roles import BandCandidate, find_band_by_role


def list_band_candidates(stack: BandStack) -> list[BandCandidate]:
    """Return each band of `stack` with the index of its raster."""
    return [BandCandidate(band.info, raster_index) for raster_index, band in stack.bands]


def resolve_role_bands(
    selections: Mapping[str, str | None], bands: Sequence[BandCandidate], sensor: str
) -> list[int]:
    """Return a distinct index into `bands` for each role in `selections`.

    `selections` maps a role to a band number or name, or to None to find it by its description.
    """
    roles = list(selections)
    band_indices: list[int] = []
    for role, selection in selections.items():
        if selection:
            infos = [band.info for band in bands]
            index, *extra_indices = parse_band_indices(selection, infos, role.upper())
            if extra_indices:
                raise ThematicaError(f"{role.upper()} must be one band, not '{selection}'.")
        else:
            index = find_band_by_role(role, bands, sensor)
        if index in band_indices:
            raise ThematicaError(
                f"{roles[band_indices.index(index)].upper()} and {role.upper()} are both band "
                f"{index + 1}; each needs its own."
            )
        band_indices.append(index)
    return band_indices
