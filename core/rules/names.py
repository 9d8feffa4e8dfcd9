"""Resolution of band names in rules."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..bands import parse_band_token
from ..errors import ThematicaError, format_list
from ..features.band_roles import BandCandidate
from ..legend import MapClass, get_name_key
from .levels import BandQuantization


@dataclass(frozen=True)
class RuleBand:
    """A band that rules can refer to. `classes` are the named entries of its legend."""

    candidate: BandCandidate
    raster_names: Sequence[str]
    quantization: BandQuantization
    classes: Sequence[MapClass]

    @property
    def label(self) -> str:
        return self.candidate.info.label


def find_band(name: str, bands: Sequence[RuleBand]) -> int | None:
    """Return the index of the band that `name` denotes, or `None` if there is none.

    `name` is the band's name, its raster's name, its sensor band number or its position. An
    ambiguous name raises `ThematicaError`.
    """
    matches = _find_matching_bands(name, bands, range(len(bands)))
    for separator in () if matches else re.finditer("[.@]", name):
        raster_name, band_name = (
            _normalize_name(name[: separator.start()]),
            name[separator.start() :].removeprefix("."),
        )
        raster_bands = [
            index
            for index, band in enumerate(bands)
            if raster_name in map(_normalize_name, band.raster_names)
        ]
        matches += _find_matching_bands(band_name, bands, raster_bands)
    if len(matches) > 1:
        raise ThematicaError(
            f"'{name}' fits several bands ({format_band_list(bands, matches)}); write "
            f"@{matches[0] + 1} or @{matches[1] + 1}."
        )
    return matches[0] if matches else None


def format_band_list(bands: Sequence[RuleBand], band_indices: Sequence[int] = ()) -> str:
    """Format `band_indices` (by default all) as a list of "@position label" for messages."""
    return format_list(
        (f"@{index + 1} {bands[index].label}" for index in band_indices or range(len(bands))), 24
    )


def _find_matching_bands(
    name: str, bands: Sequence[RuleBand], band_indices: Sequence[int]
) -> list[int]:
    key, loose_key = get_name_key(name), _normalize_name(name)
    if re.fullmatch(r"@\d{1,9}", key):
        return list(band_indices[int(key[1:]) - 1 : int(key[1:])])
    matches = [index for index in band_indices if get_name_key(bands[index].label) == key]
    matches = matches or [
        index for index in band_indices if _normalize_name(bands[index].label) == loose_key
    ]
    matches = matches or [
        index
        for index in band_indices
        if loose_key in map(_normalize_name, bands[index].raster_names)
    ]
    if matches or not re.fullmatch(r"b(and)?\d{1,3}a?", loose_key):
        return matches
    token = parse_band_token(loose_key)
    matches = [index for index in band_indices if bands[index].candidate.info.token == token]
    positional_matches = (
        _find_matching_bands(f"@{token[1:]}", bands, band_indices) if token[1:].isdecimal() else []
    )
    # "band 4" may mean the fourth as well as B4. The fourth is no B4 if it has another number.
    if loose_key.startswith("band") and matches:
        return sorted({*matches, *positional_matches})
    return matches or [
        index for index in positional_matches if not bands[index].candidate.info.token
    ]


def _normalize_name(name: str) -> str:
    return re.sub(r"[ _-]", "", get_name_key(name))
