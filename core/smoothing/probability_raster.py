"""Class probabilities read from a raster, with another date's as further evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import ThematicaError
from ..kernels.scores import compute_argmax
from ..legend import MapClass, assign_colors, get_name_key, normalize_name
from ..model.block_predictor import gather_pixels
from ..prediction import Prediction
from ..raster.attribute_table import read_band_class
from ..raster.blocks import Block
from ..raster.stack import BandStack
from ..raster.window_sampling import sample_windows


def read_probability_classes(
    stack: BandStack, parameter_name: str, thread_count: int
) -> list[MapClass]:
    """Return the class of each band, after checking that the bands hold probabilities.

    Bands that do not store a class are numbered from 1, and named by their descriptions.
    """
    error_location = f"{parameter_name}: '{stack.rasters[0].name}'"
    if len(stack.bands) < 2:
        raise ThematicaError(
            f"{error_location} has one band, but probabilities have a band for each class; use a "
            "classifier's OUTPUT_PROBABILITIES, or the majority filter on a map."
        )
    values, sample_mask = sample_windows(stack, thread_count)
    nodata_mask = np.zeros(values.shape, bool) if sample_mask is None else sample_mask
    values = np.where(nodata_mask, 0, values)[:, ~nodata_mask.all(axis=0)].astype(np.float64)
    if values.any():
        low, high = np.quantile(values.sum(axis=0)[values.any(axis=0)], [0.02, 0.98])
        # Percentages and bytes sum to a constant; one-versus-rest scores at least stay under 1.
        if values.min() < 0 or (high > 1.15 * low and values.max() > 1.001):
            raise ThematicaError(
                f"{error_location} does not hold probabilities: its values run from "
                f"{values.min():.4g} to {values.max():.4g}, and a pixel's bands add up to "
                f"{low:.4g} to {high:.4g}."
            )
    classes = list(filter(None, _read_band_classes(stack)))
    if len({entry.code for entry in classes}) < len(stack.bands):
        names = [normalize_name(name.label) if name.name else "" for name in stack.band_infos]
        are_integers = all(name.removeprefix("-").isdecimal() and len(name) < 10 for name in names)
        are_unique_codes = are_integers and len(set(map(int, names))) == len(names)
        codes = list(map(int, names)) if are_unique_codes else list(range(1, len(names) + 1))
        classes = [
            MapClass(
                code, name or str(code), has_generated_code=bool(name) and not are_unique_codes
            )
            for code, name in zip(codes, names, strict=True)
        ]
    return assign_colors(classes)


def compute_class_matches(
    current_classes: list[MapClass], previous_classes: list[MapClass]
) -> np.ndarray:
    """Return a (previous, current) mask of equal classes: by name if all have one, else by code.

    A generated code does not identify a class in another raster, so it is never compared.
    """
    match_by_name = all(entry.has_name for entry in current_classes + previous_classes)
    if not match_by_name and any(
        entry.has_generated_code for entry in current_classes + previous_classes
    ):
        if not all(
            any(entry.has_name for entry in classes)
            for classes in (current_classes, previous_classes)
        ):
            raise _build_matching_error("one has text classes and the other has no class names")
        match_by_name = True
    previous_keys, current_keys = (
        [get_name_key(entry.name) if match_by_name else entry.code for entry in classes]
        for classes in (previous_classes, current_classes)
    )
    return np.array([[key == current_key for current_key in current_keys] for key in previous_keys])


def check_band_numbering(
    stacks: Sequence[BandStack], legends: Sequence[Sequence[MapClass]]
) -> None:
    """Refuse to match bands that have only their position to a different set of class codes."""
    has_anonymous_bands = any(
        not any(band.name for band in stack.band_infos) and not any(_read_band_classes(stack))
        for stack in stacks
    )
    if (
        has_anonymous_bands
        and len({tuple(entry.code for entry in legend) for legend in legends}) > 1
    ):
        raise _build_matching_error("one has unnamed bands, and their class codes differ")


def _read_band_classes(stack: BandStack) -> list[MapClass | None]:
    return [
        read_band_class(stack.rasters[index].dataset.GetRasterBand(band.number))
        for index, band in stack.bands
    ]


def _build_matching_error(cause: str) -> ThematicaError:
    return ThematicaError(
        f"The classes of INPUT and PREVIOUS cannot be matched, because {cause}; set each band's "
        "description to its class, or give a table of TRANSITIONS."
    )


@dataclass(frozen=True)
class TemporalPrior:
    """Another date's probabilities. `transitions[i, j]` is P(current j | previous i)."""

    stack: BandStack
    transitions: np.ndarray
    weight: float


@dataclass(frozen=True)
class ProbabilityRasterPredictor:
    """A block predictor for a stack of probabilities, in any unit. All zeros is nodata."""

    classes: list[MapClass]
    min_probability: float
    temporal_prior: TemporalPrior | None = None
    halo: int = 0

    def estimate_pixel_bytes(self, return_probabilities: bool) -> int:
        """Return the working memory for each pixel of a block."""
        return 8 * len(self.classes) + (
            13 * len(self.temporal_prior.transitions) if self.temporal_prior else 0
        )

    def predict_block(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        """Return normalized probabilities and their labels, at `pixel_indices` or at all."""
        probabilities = _normalize_columns(gather_pixels(block.strip_halo().values, pixel_indices))
        unscored_mask = np.isnan(probabilities[0])
        if self.temporal_prior:
            values, nodata_mask = self.temporal_prior.stack.read_window(block.window)
            values = values if nodata_mask is None else np.where(nodata_mask, 0, values)
            previous = _normalize_columns(gather_pixels(values, pixel_indices))
            expected = np.einsum(
                "en,ec->cn", previous, self.temporal_prior.transitions.astype(np.float32)
            )
            # Where the other date is unknown, NaN gives every class min_probability, a flat prior.
            expected = np.fmax(expected, np.float32(self.min_probability))
            expected /= expected.max(axis=0)
            probabilities = np.maximum(probabilities, np.float32(self.min_probability))
            probabilities = _normalize_columns(
                probabilities * expected ** np.float32(self.temporal_prior.weight)
            )
        labels = compute_argmax(probabilities).astype(np.uint16)
        return Prediction(labels + unscored_mask * np.uint16(1), probabilities)


def _normalize_columns(values: np.ndarray) -> np.ndarray:
    """Return float32 columns that sum to 1, or NaN where all values are 0."""
    normalized = np.maximum(values, np.zeros(values.shape[1], np.float32), dtype=np.float32)
    with np.errstate(invalid="ignore"):
        normalized /= normalized.sum(axis=0)
    return normalized
