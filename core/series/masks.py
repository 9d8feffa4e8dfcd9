"""The cloud masks of a series: which bands they are, and which of their values mean cloud."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ..errors import ThematicaError
from ..options.series import SeriesOptions
from ..raster.quality_codings import CODINGS, QualityCoding, format_fmask_error, parse_quality_rule
from ..sensors import identify_quality_kind
from .dating import Layer
from .variables import strip_scene_name

# These words are too common to mark a quality band, except as all of its name or in QUALITY.
_KIND_BY_WORD = {"cloud": "cloud_flag", "clouds": "cloud_flag", "reliability": "reliability"}


def recognize_mask(layer: Layer) -> Layer:
    """Return a layer of INPUT, as a quality band if it has a date and a name such as `cloud`."""
    info = layer.band.info
    kind = _KIND_BY_WORD.get(strip_scene_name(info.name or info.stem).casefold())
    return layer.replace_info(quality=kind) if kind and layer.date else layer


def select_masks(layers: Sequence[Layer], options: SeriesOptions) -> list[Layer]:
    """Return the band of each raster and date of QUALITY that is its mask, with its kind.

    Without a rule in `options`, the kind comes from the names. With one, it is `auxiliary`.
    """
    acquisitions: dict[object, list[Layer]] = {}
    for layer in layers:
        acquisitions.setdefault((layer.raster, layer.date), []).append(layer)
    masks = []
    for bands in acquisitions.values():
        named_masks = [layer for layer in bands if layer.band.info.quality in CODINGS]
        if options.quality_band and len(bands) > 1:
            if options.quality_band > len(bands):
                raise ThematicaError(
                    f"QUALITY_BAND is {options.quality_band}, but '{bands[0].raster.name}' has "
                    f"{len(bands)} bands."
                )
            masks.append(bands[options.quality_band - 1])
        elif named_masks:
            masks += named_masks
        elif bands[0].date and 1 < len(bands) == len(bands[0].raster.bands):
            raise ThematicaError(
                f"The quality layer '{bands[0].raster.name}' has {len(bands)} bands; set "
                "QUALITY_BAND to the one that holds the quality values."
            )
        else:
            masks += bands
    has_rule = parse_typed_coding(options, has_layers=bool(layers)) is not None
    return [
        mask.replace_info(quality="auxiliary" if has_rule else _find_kind(mask)) for mask in masks
    ]


def parse_typed_coding(options: SeriesOptions, *, has_layers: bool = True) -> QualityCoding | None:
    """Return the coding that `options` define, or None if it comes from each mask's name."""
    values, bits = parse_quality_rule(
        options.quality_preset, options.quality_values, options.quality_bits, has_layers=has_layers
    )
    if options.quality_preset == "auto" and not (values or bits):
        return None
    return CODINGS.get(options.quality_preset, QualityCoding()).extend_flags(values, bits)


def reconcile_fmask_codings(
    masks: Sequence[Layer], codings: Sequence[QualityCoding | None]
) -> list[QualityCoding]:
    """Return `codings`, where an Fmask whose values leave its coding open follows the others.

    A scene of nothing but cloud looks alike in Fmask's three codings.
    """
    votes = Counter(
        coding
        for mask, coding in zip(masks, codings, strict=True)
        if coding and mask.band.info.quality == "fmask"
    )
    shared = max(votes, key=votes.__getitem__, default=None)
    result = []
    for mask, coding in zip(masks, codings, strict=True):
        coding = coding or shared
        if coding is None:
            message = format_fmask_error(mask.band.info.label)
            raise ThematicaError(message.replace("to prepareimagery ", ""))
        result.append(coding)
    return result


def _find_kind(mask: Layer) -> str:
    names = [mask.band.info.label, mask.raster.source.stem, mask.raster.name]
    kinds = [mask.band.info.quality, *(identify_quality_kind(name.casefold()) for name in names)]
    words = re.findall("[a-z]+", " ".join(names).casefold())
    kinds += [_KIND_BY_WORD.get(word, "") for word in words if not {"free", "clear"} & {*words}]
    if kind := next((kind for kind in kinds if kind in CODINGS), ""):
        return kind
    raise ThematicaError(
        f"The name of '{mask.raster.name}' does not tell what kind of quality layer it is; set "
        "QUALITY_PRESET, QUALITY_VALUES or QUALITY_BITS."
    )
