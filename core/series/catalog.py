"""The scenes and masks that some rasters hold, found without reading their pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..options.series import SeriesOptions
from ..raster.quality_codings import CODINGS
from ..raster.raster_cache import RasterCache
from ..raster.source import Raster, RasterSource
from .dating import assign_typed_dates, infer_dates, list_layers
from .masks import recognize_mask, select_masks
from .scenes import Scene, assign_masks, describe_variables, group_scenes
from .variables import attach_date


@dataclass(frozen=True)
class Catalog:
    """The scenes of INPUT.

    Attributes:
        variables: The description of each variable, by the key that the scenes have it under.
        bands: The (variable's key, date) of each distinct band, in the order of INPUT.
    """

    scenes: list[Scene]
    variables: dict[str, BandInfo]
    bands: list[tuple[str, str]]
    first_raster: Raster
    options: SeriesOptions
    opener: RasterCache

    @property
    def band_infos(self) -> list[BandInfo]:
        return [attach_date(self.variables[key], date) for key, date in self.bands]

    @property
    def dates(self) -> list[str]:
        """The distinct dates, in ascending order."""
        return sorted({scene.date for scene in self.scenes} - {""})

    def select_bands(self, bands: Sequence[tuple[str, str]]) -> Catalog:
        """Return the catalog of only these (variable's key, date) pairs."""
        selected = set(bands)
        scenes = [
            replace(scene, layers=layers)
            for scene in self.scenes
            if (layers := {k: x for k, x in scene.layers.items() if (k, scene.date) in selected})
        ]
        variables = {key: self.variables[key] for key, _ in bands}
        return replace(self, scenes=scenes, variables=variables, bands=list(bands))

    def require_dates(self) -> None:
        """Raise `ThematicaError` if a band has no date."""
        if labels := [f"'{self.variables[key].label}'" for key, date in self.bands if not date]:
            raise ThematicaError(
                f"No date was found in the metadata or the name of {format_list(labels, 4)}; set "
                "DATES."
            )


def build_catalog(
    sources: Sequence[RasterSource],
    quality_sources: Sequence[RasterSource],
    options: SeriesOptions,
    feedback: Feedback,
    *,
    opener: RasterCache | None = None,
    is_lenient: bool = True,
) -> Catalog:
    """Date the bands of `sources`, and sort them into scenes, each with its masks.

    `is_lenient` also accepts spellings of dates that other numbers in names resemble, and takes
    files with unrelated names for one variable.
    """
    if not sources:
        raise ThematicaError("INPUT is empty; choose at least one raster.")
    opener = opener or RasterCache()
    layers = list_layers(list(map(opener, sources)))
    quality_layers = list_layers(list(map(opener, quality_sources)))
    if options.dates:
        layers = assign_typed_dates(layers, options.dates)
        # The masks' names may be as ambiguous as the imagery's, so they may go by position.
        mask_dates, typed_dates = ({x.date for x in group} for group in (quality_layers, layers))
        if not mask_dates >= typed_dates - {""} and (
            "" in mask_dates or mask_dates.isdisjoint(typed_dates)
        ):
            quality_layers = [layer.replace_info(date="") for layer in quality_layers]
    else:
        all_layers = infer_dates([*layers, *quality_layers], is_lenient=is_lenient)
        layers, quality_layers = all_layers[: len(layers)], all_layers[len(layers) :]
    masks = select_masks(quality_layers, options)
    mask_bands = {(mask.raster.source.uri, mask.band_index) for mask in masks}
    layers = [
        recognize_mask(layer)
        for layer in layers
        if (layer.raster.source.uri, layer.band_index) not in mask_bands
    ]
    imagery = [layer for layer in layers if not layer.band.info.quality]
    if not imagery:
        raise ThematicaError("INPUT has only quality bands, or bands flagged as bad.")

    scenes = group_scenes(
        imagery, feedback, has_typed_dates=bool(options.dates), is_lenient=is_lenient
    )
    assign_masks(scenes, masks)
    if masks:
        _require_masks(scenes)
    assign_masks(scenes, [layer for layer in layers if layer.band.info.quality in CODINGS])
    positions = {id(layer): index for index, layer in enumerate(imagery)}
    entries = sorted(
        (positions[id(layer)], key, scene.date)
        for scene in scenes
        for key, layer in scene.layers.items()
    )
    bands = list(dict.fromkeys((key, date) for _, key, date in entries))
    return Catalog(scenes, describe_variables(scenes), bands, imagery[0].raster, options, opener)


def _require_masks(scenes: Sequence[Scene]) -> None:
    """Refuse a scene without a mask, unless it is another sensor's, such as a radar's."""
    masked_keys = {key for scene in scenes if scene.masks for key in scene.layers}
    if dates := {
        scene.date
        for scene in scenes
        if scene.date and not scene.masks and (not masked_keys or masked_keys & scene.layers.keys())
    }:
        raise ThematicaError(
            f"QUALITY has no mask for a scene of {format_list(sorted(dates), 6)}; give one for "
            "each scene, with its date in its name."
        )
