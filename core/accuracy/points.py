"""Assessing a probability sample, in which every point counts, even two in one pixel."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..kernels.subsampling import hash_samples
from ..legend import MapClass
from ..model.block_predictor import BlockPredictor, gather_pixels
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Grid
from ..vector.labels import FeatureClasses, LabeledGeometries
from ..vector.pixel_runs import PixelRuns
from ..vector.rasterize import rasterize_geometries
from .design import SamplingDesign
from .estimates import MIN_RELIABLE_ERROR_COUNT, StratifiedEstimator, estimate_accuracy
from .matching import ReferenceRole, match_classes, warn_unmapped_classes
from .matrix import ErrorMatrix, count_label_pairs
from .misclassified import ErrorReservoir
from .numbering import check_numbering


def locate_point_pixels(areas: LabeledGeometries, grid: Grid) -> np.ndarray:
    """Return the flat index of the pixel under each point feature, or -1 outside `grid`."""
    runs = rasterize_geometries(areas.shapes, grid)
    if multipixel_count := np.count_nonzero(runs.count_feature_pixels(len(areas.shapes)) > 1):
        raise ThematicaError(
            f"A probability sample must be single points, but {multipixel_count:,} of the features "
            f"of '{areas.labels.layer}' cover several pixels."
        )
    pixel_indices = np.full(len(areas.shapes), -1)
    pixel_indices[runs.feature_indices] = runs.start
    return pixel_indices


def predict_at_pixels(
    block_predictor: BlockPredictor, loop: BlockLoop, pixel_indices: np.ndarray, feedback: Feedback
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's label (-1 off the map and on nodata) and its sample hash."""
    unique_pixels, grid = np.unique(pixel_indices[pixel_indices >= 0]), loop.stack.grid
    runs = PixelRuns(grid, unique_pixels, unique_pixels + 1, np.arange(len(unique_pixels)))
    loop = replace(
        loop, output_bytes=block_predictor.estimate_pixel_bytes(False), halo=block_predictor.halo
    )
    labels, sample_hashes = (
        np.full(len(unique_pixels) + 1, -1),
        np.zeros(len(unique_pixels) + 1, np.uint64),
    )

    def predict_block_points(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        point_indices, valid_mask = runs.get_feature_indices(block.window), block.get_valid_mask()
        offsets = np.flatnonzero(point_indices >= 0)
        offsets = offsets if valid_mask is None else offsets[valid_mask[offsets]]
        block_hashes = hash_samples(
            gather_pixels(block.strip_halo().values, offsets),
            *grid.get_pixel_centers(unique_pixels[point_indices[offsets]]),
        )
        return (
            point_indices[offsets],
            block_predictor.predict_block(block, offsets, False).labels,
            block_hashes,
        )

    for indices, block_labels, block_hashes in loop.map_blocks(
        predict_block_points, feedback, runs.select_loop_windows(loop)
    ):
        labels[indices], sample_hashes[indices] = block_labels, block_hashes
    labels[labels > len(block_predictor.classes)] = -1
    inverse_indices = np.where(pixel_indices >= 0, unique_pixels.searchsorted(pixel_indices), -1)
    return labels[inverse_indices], sample_hashes[inverse_indices]


def assess_points(
    areas: LabeledGeometries,
    reference: FeatureClasses,
    design: SamplingDesign,
    map_classes: list[MapClass],
    pixel_indices: np.ndarray,
    labels: np.ndarray,
    feedback: Feedback,
    role: ReferenceRole,
    error_reservoir: ErrorReservoir | None = None,
) -> ErrorMatrix:
    """Return the design-weighted error matrix of a probability sample.

    `pixel_indices` comes from `locate_point_pixels`, and `labels` from `predict_at_pixels`.
    """
    layer = areas.labels.layer
    classes, union_indices = match_classes(map_classes, reference, layer, role)
    estimator = build_stratified_estimator(
        design, labels >= 0, reference.class_indices >= 0, layer, feedback, role
    )
    labels, reference_labels = (
        np.where(labels < len(map_classes), labels, len(classes)),
        union_indices[reference.class_indices],
    )
    assessed = np.flatnonzero(estimator.assessed_mask)
    counts = count_label_pairs(labels[assessed], reference_labels[assessed], len(classes))
    check_numbering(map_classes, reference, counts, layer, role, feedback)
    if error_reservoir:
        error_reservoir.add_errors(
            pixel_indices[assessed], labels[assessed], reference_labels[assessed], assessed
        )
    warn_unmapped_classes(
        classes[len(map_classes) :], counts.any(axis=0)[len(map_classes) :], layer, feedback
    )

    estimates = estimate_accuracy(estimator, labels, reference_labels, len(classes))
    if unreliable_names := format_list(f"'{classes[label].name}'" for label in estimates.warnings):
        feedback.log_warning(
            f"Intervals that rest on fewer than {MIN_RELIABLE_ERROR_COUNT} errors are likely to be "
            f"too narrow. This affects {unreliable_names}."
        )
    if (error_count := counts.sum() - counts.trace()) < MIN_RELIABLE_ERROR_COUNT:
        feedback.log_warning(
            f"The interval of the overall accuracy rests on very few errors: {error_count}."
        )
    suffix = ", for the sampled strata only" * (not estimator.is_complete)
    source = f"validation on the layer '{layer}', {design.description}{suffix}"
    return ErrorMatrix(classes, counts, source, {}, estimates)


def build_stratified_estimator(
    design: SamplingDesign,
    on_map_mask: np.ndarray,
    labeled_mask: np.ndarray,
    layer_name: str,
    feedback: Feedback,
    role: ReferenceRole,
) -> StratifiedEstimator:
    """Build the estimator, and log a warning for each deficiency of the sample."""
    estimator = StratifiedEstimator(design, on_map_mask, labeled_mask)
    if not estimator.assessed_mask.any():
        raise ThematicaError(
            f"{role.parameter_name} leaves nothing to assess: the labelled points of "
            f"'{layer_name}' are off the map or on nodata (is the layer's CRS right?)."
        )

    def format_strata(strata: np.ndarray, with_counts: bool = False) -> str:
        return format_list(
            f"{strata[index]} in " * with_counts + f"'{design.stratum_names[index]}'"
            for index in np.flatnonzero(strata)
        )

    if unassigned_count := np.count_nonzero(design.stratum_indices < 0):
        feedback.log_warning(
            f"Points of '{layer_name}' left out because they are in no stratum: {unassigned_count}."
        )
    if estimator.unlabeled_counts.any():
        feedback.log_warning(
            f"Unlabelled points by stratum: {format_strata(estimator.unlabeled_counts, True)}. The "
            "estimates assume that they are like their stratum's other points."
        )
    if estimator.off_map_counts.any():
        feedback.log_warning(
            "Points off the map or on nodata, by stratum: "
            f"{format_strata(estimator.off_map_counts, True)}. The estimates are for the part of "
            "the sampled region that is mapped."
        )
    consequence = "so no area is estimated, and the accuracies cover only the other strata"
    if estimator.unsampled_mask.any():
        feedback.log_warning(
            f"No labelled point lies in {format_strata(estimator.unsampled_mask)}, {consequence}."
        )
    if design.missing_fraction:
        feedback.log_warning(
            f"'{layer_name}' has lost every point of strata that cover "
            f"{100 * design.missing_fraction:.3g}% of the sampled region (is it filtered?), "
            f"{consequence}."
        )
    if estimator.singleton_mask.any():
        feedback.log_warning(
            f"There are no intervals, because they need two points a stratum, and only one lies in "
            f"{format_strata(estimator.singleton_mask)}."
        )
    return estimator
