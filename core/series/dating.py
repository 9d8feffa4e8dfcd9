"""The date of every band of some rasters, from their descriptions or from a typed list."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..dates import find_name_dates, parse_date_list, resolve_name_dates
from ..errors import ThematicaError
from ..raster.source import Band, Raster

# Such as `2023-05-31/R10m/B04.tif`.
_MAX_DIRECTORY_DEPTH = 2


class Layer(NamedTuple):
    """One band of a raster, with its index in `raster.bands`. Its date is `band.info.date`."""

    raster: Raster
    band_index: int
    band: Band

    @property
    def date(self) -> str:
        return self.band.info.date

    def replace_info(self, **changes: str) -> Layer:
        """Return the layer with these fields of its `BandInfo` changed."""
        info = replace(self.band.info, **changes)  # type: ignore[arg-type]
        return self._replace(band=replace(self.band, info=info))


def list_layers(rasters: Sequence[Raster]) -> list[Layer]:
    """Return every band of `rasters`, except those flagged as bad."""
    return [
        Layer(raster, index, band)
        for raster in rasters
        for index, band in enumerate(raster.bands)
        if not band.is_flagged_bad
    ]


def infer_dates(layers: Sequence[Layer], *, is_lenient: bool) -> list[Layer]:
    """Date the undated `layers` by comparing all the names, and by the names of directories.

    Raises:
        ThematicaError: A name's date is ambiguous.
    """
    has_band_dates = {
        layer.raster
        for layer in layers
        if layer.date or find_name_dates(layer.band.info.name, is_lenient=is_lenient)
    }
    # A directory that holds several dates, or the whole project, is no scene's own.
    directory_dates: dict[str, set[str]] = {}
    for layer in layers:
        for directory in _list_directories(layer.raster):
            directory_dates.setdefault(directory, set()).add(layer.date)
    shared_directories = {
        directory for directory, dates in directory_dates.items() if len(dates) > 1
    } | set.intersection(*(set(_list_directories(layer.raster)) for layer in layers))

    def find_dated_name(layer: Layer) -> str:
        names = [layer.band.info.name]
        if layer.raster not in has_band_dates:
            directories = _list_directories(layer.raster)
            names += [layer.raster.source.stem or layer.raster.name]
            names += [
                path.rpartition("/")[2] for path in directories if path not in shared_directories
            ]
        # A layer that is dated already may show the order of day and month in the others.
        if layer.date:
            names = [layer.band.info.name, layer.raster.source.stem or layer.raster.name]
            return next((name for name in names if len(find_name_dates(name)) == 1), "")
        return next((name for name in names if find_name_dates(name, is_lenient=is_lenient)), "")

    if all(layer.date for layer in layers):
        return list(layers)
    dates = resolve_name_dates(list(map(find_dated_name, layers)), is_lenient=is_lenient)
    return [
        layer.replace_info(date=layer.date or date)
        for layer, date in zip(layers, dates, strict=True)
    ]


def assign_typed_dates(layers: Sequence[Layer], text: str) -> list[Layer]:
    """Date `layers` from DATES: a date for each raster, or for each repetition of the bands."""
    dates = parse_date_list(text, "DATES")
    raster_indices = {
        raster: index for index, raster in enumerate(Counter(layer.raster for layer in layers))
    }
    names = [layer.band.info.token or layer.band.info.name for layer in layers]
    if len(dates) == len(raster_indices):
        indices = [raster_indices[layer.raster] for layer in layers]
    elif all(names) and set(Counter(names).values()) == {len(dates)}:
        indices = count_occurrences(names)
    elif set(Counter(layer.raster for layer in layers).values()) == {len(dates)}:
        indices = count_occurrences([layer.raster for layer in layers])
    elif dates and len(layers) % len(dates) == 0:
        indices = [index * len(dates) // len(layers) for index in range(len(layers))]
    else:
        raise ThematicaError(
            f"DATES has {len(dates)} dates, but INPUT has {len(raster_indices)} rasters with "
            f"{len(layers)} bands; give one date for each raster, each band or each scene."
        )
    return [
        layer.replace_info(date=dates[index]) for layer, index in zip(layers, indices, strict=True)
    ]


def count_occurrences(keys: Sequence[object]) -> list[int]:
    """Return how many equal keys precede each of `keys`."""
    counts: Counter[object] = Counter()
    numbers = []
    for key in keys:
        numbers.append(counts[key])
        counts[key] += 1
    return numbers


def _list_directories(raster: Raster) -> list[str]:
    """Return the paths of the directories that contain the raster, innermost first."""
    parts = re.split(r"[/\\]", raster.source.uri.partition("?")[0])[:-1]
    return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)][:_MAX_DIRECTORY_DEPTH]
