"""Each band's gray levels for co-occurrence: fitted, entered, or read from a raster."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..kernels.glcm import MEASURES
from ..legend import get_name_key
from ..outliers import remove_outliers
from ..raster.band_sampling import sample_bands_on_lattice
from ..raster.pixel_size import has_size_mismatch, measure_pixel_size
from ..raster.source import Raster, RasterSource
from ..raster.stack import BandStack, open_source
from .quantization import GrayLevelQuantizer


def resolve_gray_levels(
    stack: BandStack,
    titles: Sequence[str],
    thread_count: int,
    feedback: Feedback,
    *,
    level_count: int,
    value_range: str | None,
    like: RasterSource | None,
) -> list[GrayLevelQuantizer]:
    """Return a quantizer for each band: from `like`, from `value_range`, or else fitted."""
    if like:
        if value_range:
            raise ThematicaError("LIKE and RANGE both set the grey levels; leave one blank.")
        like_raster = open_source(like)
        quantizers = _read_gray_levels(like_raster, titles)
        _check_pixel_size(like_raster, stack, feedback)
        return quantizers
    if not value_range:
        samples = sample_bands_on_lattice(stack, thread_count, feedback)
        return [GrayLevelQuantizer.fit(remove_outliers(sample), level_count) for sample in samples]
    range_texts = [text for text in value_range.replace("\n", ";").split(";") if text.strip()]
    if len(range_texts) not in (1, len(titles)):
        raise ThematicaError(f"RANGE has {len(range_texts)} ranges for {len(titles)} bands.")
    quantizers = [GrayLevelQuantizer.from_range_text(text, level_count) for text in range_texts]
    return quantizers * (len(titles) // len(range_texts))


def _read_gray_levels(raster: Raster, titles: Sequence[str]) -> list[GrayLevelQuantizer]:
    quantizers = {}
    for band in raster.bands:
        if quantizer := GrayLevelQuantizer.from_recipe(band.info.recipe):
            words = band.info.label.split(" ")
            end = max((index for index, word in enumerate(words) if word in MEASURES), default=0)
            quantizers[get_name_key(" ".join(words[:end]))] = quantizer
    if missing_titles := [title for title in titles if get_name_key(title) not in quantizers]:
        raise ThematicaError(
            f"LIKE: '{raster.name}' has no co-occurrence measure of {format_list(missing_titles)}; "
            "choose an output of texture for the same bands."
        )
    return [quantizers[get_name_key(title)] for title in titles]


def _check_pixel_size(like_raster: Raster, stack: BandStack, feedback: Feedback) -> None:
    """Warn if `like_raster` has another pixel size; raise if its bands do not record that size."""
    recorded_size = max(band.info.pixel_size or 0 for band in like_raster.bands)
    expected_size = recorded_size or measure_pixel_size(like_raster.grid)
    actual_size = measure_pixel_size(stack.grid)
    if not has_size_mismatch(expected_size, actual_size):
        return
    problem = (
        f"LIKE has pixels of {expected_size:g} m and INPUT has {actual_size:g} m, so a model of "
        f"'{like_raster.name}' does not suit this texture; resample INPUT to {expected_size:g} m "
        "(GRID in prepareimagery)"
    )
    if not recorded_size:
        raise ThematicaError(f"{problem}, or set RANGE instead of LIKE.")
    feedback.log_warning(f"{problem}.")


def check_quantization_range(
    gray_levels: Sequence[GrayLevelQuantizer], samples: Sequence[np.ndarray], titles: Sequence[str]
) -> None:
    """Reject gray levels made for other units, which would make a band look constant."""
    for quantizer, sample, title in zip(gray_levels, samples, titles, strict=True):
        if len(sample) > 100:
            low, high = np.percentile(sample.astype(float), (5, 95))
            if low < high and np.ptp(quantizer.quantize_values(sample, None)) == 0:
                raise ThematicaError(
                    f"All of {title}, mostly {low:.4g} to {high:.4g}, falls in one of the "
                    f"{quantizer}; set RANGE or LIKE in the band's own units."
                )
