"""The strata of a reference sample, and the number of points to draw in each."""

from __future__ import annotations

import math

import numpy as np

from .. import limits
from ..accuracy.maps import MapReader
from ..accuracy.planning import (
    allocate_points,
    compute_expected_standard_error,
    compute_sample_size,
)
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import MapClass
from ..model.priors import parse_class_values
from ..options.accuracy import DesignOptions
from ..parameters import parse_number
from ..report.sample_design import SamplePlan

# The sample size formula assumes optimal allocation; another may exceed the target by this factor.
_STANDARD_ERROR_TOLERANCE = 1.1


def build_sample_plan(
    map_reader: MapReader, options: DesignOptions, feedback: Feedback
) -> tuple[SamplePlan, np.ndarray]:
    """Return the plan, and the stratum index of each of the map's labels (-1 for none)."""
    present_labels = np.flatnonzero(map_reader.pixel_counts)
    strata = [map_reader.strata[label] for label in present_labels]
    pixel_counts, hectares = (
        map_reader.pixel_counts[present_labels],
        map_reader.hectares[present_labels],
    )
    fractions = (
        hectares / hectares.sum() if map_reader.pixel_areas else pixel_counts / pixel_counts.sum()
    )
    # An unclassified pixel is always wrong, so it adds no variance.
    accuracy, classified_mask = (
        np.zeros(len(present_labels)),
        present_labels < len(map_reader.classes),
    )
    accuracy[classified_mask] = _parse_expected_accuracy(
        options.expected_accuracy, strata[: classified_mask.sum()]
    )
    label_to_stratum = np.full(len(map_reader.source.counts), -1)
    label_to_stratum[present_labels] = np.arange(len(present_labels)) * (options.design != "simple")
    if options.design == "simple":
        strata, accuracy = [MapClass(0, "Whole map")], np.array([fractions @ accuracy])
        pixel_counts, hectares, fractions = (
            values.sum(keepdims=True) for values in (pixel_counts, hectares, fractions)
        )

    point_counts = _compute_point_counts(fractions, accuracy, pixel_counts, options, feedback)
    error = compute_expected_standard_error(fractions, accuracy, point_counts, pixel_counts)
    pairs = zip(point_counts.tolist(), strata, strict=True)
    allocation_text = format_list(f"{count} in '{stratum.name}'" for count, stratum in pairs)
    feedback.log_info(f"{point_counts.sum():,} points: {allocation_text}.")
    feedback.log_info(f"The overall accuracy should have a standard error of about {error:.2g}.")
    if not options.sample_size and error > _STANDARD_ERROR_TOLERANCE * options.standard_error:
        feedback.log_warning(
            f"ALLOCATION={options.allocation} spends points on small classes, so the standard "
            f"error will be about {error:.2g}, not {options.standard_error:g}."
        )
    return SamplePlan(
        strata, pixel_counts, hectares, fractions, accuracy, point_counts, error
    ), label_to_stratum


def _compute_point_counts(
    stratum_fractions: np.ndarray,
    accuracy: np.ndarray,
    pixel_counts: np.ndarray,
    options: DesignOptions,
    feedback: Feedback,
) -> np.ndarray:
    allocation = "proportional" if options.design == "simple" else options.allocation
    min_count = options.min_per_class if allocation == "minimum" else 2
    total_count = options.sample_size or compute_sample_size(
        stratum_fractions, accuracy, options.standard_error
    )
    if options.sample_size and total_count < np.minimum(min_count, pixel_counts).sum():
        if total_count < (required_count := np.minimum(2, pixel_counts).sum()):
            raise ThematicaError(
                f"SAMPLE_SIZE must be at least {required_count}, for two points in each "
                "of the strata."
            )
        feedback.log_warning(
            f"{total_count} points are too few for {min_count} a class, so they are shared equally."
        )
        allocation, min_count = "equal", 2
    weights = np.ones(len(stratum_fractions)) if allocation == "equal" else stratum_fractions
    point_counts = allocate_points(total_count, weights, min_count, pixel_counts)
    if allocation == "minimum" and not options.sample_size:
        # Many small classes would otherwise leave too little for the large ones.
        while (
            compute_expected_standard_error(stratum_fractions, accuracy, point_counts, pixel_counts)
            > _STANDARD_ERROR_TOLERANCE * options.standard_error
        ):
            point_counts = allocate_points(
                math.ceil(point_counts.sum() * 1.02), weights, min_count, pixel_counts
            )
    if point_counts.sum() > limits.MAX_SAMPLES:
        raise ThematicaError(
            f"This takes {point_counts.sum():,} points, and the limit is "
            f"{limits.MAX_SAMPLES:,}; raise STANDARD_ERROR or lower MIN_PER_CLASS."
        )
    if point_counts.sum() < total_count:
        feedback.log_warning(
            f"The map has only {point_counts.sum():,} pixels, so all of them are drawn."
        )
    return point_counts


def _parse_expected_accuracy(text: str, classes: list[MapClass]) -> np.ndarray:
    parameter_name = "EXPECTED_ACCURACY"
    number_text = text.strip("[]() %")
    if number_text.replace(",", ".").replace(".", "", 1).isdecimal():
        values = np.array([parse_number(number_text, parameter_name)])
    else:
        values = parse_class_values(text, classes, parameter_name, "one number", "value")
    if "%" in text or values.min(initial=2) > 1:
        values = values / 100
    if not ((values > 0) & (values < 1)).all():
        raise ThematicaError(
            f"{parameter_name} must be above 0 and below 1, such as 0.8; it is '{text}'."
        )
    return values
