"""Accuracy on an independent layer."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import ThematicaError
from ..feedback import Feedback
from ..kernels.subsampling import hash_samples
from ..model.block_predictor import BlockPredictor
from ..model.model import Model
from ..raster.blocks import Block
from ..samples.labeled_pixels import LabeledPixels, SampleBatch
from ..vector.pixel_runs import PixelRuns
from .design import read_sampling_design
from .matching import VALIDATION_ROLE, ReferenceRole, match_classes, warn_unmapped_classes
from .matrix import ErrorMatrix, count_label_pairs
from .misclassified import ErrorReservoir
from .numbering import check_numbering
from .points import assess_points, locate_point_pixels, predict_at_pixels


def validate_predictor(
    block_predictor: BlockPredictor,
    reference: LabeledPixels,
    mask: PixelRuns | None,
    feedback: Feedback,
    model: Model | None = None,
    training_runs: PixelRuns | None = None,
    role: ReferenceRole = VALIDATION_ROLE,
    error_reservoir: ErrorReservoir | None = None,
) -> ErrorMatrix:
    """Return the error matrix over the reference pixels that are mapped and not trained on.

    `training_runs` is the training areas, if available; otherwise the sample hashes of `model`
    identify its training pixels. A probability sample keeps those pixels, and is weighted by its
    design.
    """
    layer, map_classes = reference.layer_name, block_predictor.classes
    classes, union_indices = match_classes(map_classes, reference.classes, layer, role)
    if reference.areas.has_sampling_design:
        areas, loop = reference.areas, reference.loop
        pixel_indices = locate_point_pixels(areas, loop.stack.grid)
        labels, sample_hashes = predict_at_pixels(block_predictor, loop, pixel_indices, feedback)
        if mask is not None:
            labels[~mask.contains_pixels(pixel_indices)] = -1
        training_mask = (
            np.zeros(len(pixel_indices), bool)
            if training_runs is None
            else training_runs.contains_pixels(pixel_indices)
        )
        if model:
            training_mask |= model.match_training_hashes(sample_hashes)
        _report_training_overlap(
            training_mask[(labels >= 0) & (reference.classes.class_indices >= 0)], layer, feedback
        )
        design = read_sampling_design(areas)
        return assess_points(
            areas,
            reference.classes,
            design,
            map_classes,
            pixel_indices,
            labels,
            feedback,
            role,
            error_reservoir,
        )
    if mask is not None and (outside_count := reference.clip_to_runs(mask, keep_inside=True)):
        feedback.log_info(
            f"Pixels of '{layer}' left out because they are outside MASK: {outside_count}."
        )
    overlap_count = (
        0 if training_runs is None else reference.clip_to_runs(training_runs, keep_inside=False)
    )
    feature_labels, grid = union_indices[reference.classes.class_indices], reference.loop.stack.grid

    def count_block_pairs(
        batch: SampleBatch, block: Block, offsets: np.ndarray
    ) -> tuple[np.ndarray, int]:
        test_mask = np.ones(len(offsets), bool)
        if model:
            test_mask = ~model.match_training_hashes(
                hash_samples(batch.values, *grid.get_pixel_centers(batch.pixel_indices))
            )
        labels = block_predictor.predict_block(block, offsets[test_mask], False).labels
        labels, pixel_indices, feature_indices = (
            array[labels <= len(map_classes)]
            for array in (labels, batch.pixel_indices[test_mask], batch.feature_indices[test_mask])
        )
        reference_labels = feature_labels[feature_indices]
        labels = np.where(labels < len(map_classes), labels, np.uint16(len(classes)))
        if error_reservoir:
            error_reservoir.add_errors(pixel_indices, labels, reference_labels, feature_indices)
        return count_label_pairs(labels, reference_labels, len(classes)), int(
            np.count_nonzero(~test_mask)
        )

    counts = np.zeros((len(classes) + 1, len(classes)), np.int64)
    loop = replace(
        reference.loop,
        output_bytes=block_predictor.estimate_pixel_bytes(False),
        halo=block_predictor.halo,
    )
    for block_counts, block_overlap in reference.map_blocks(count_block_pairs, loop, feedback):
        counts, overlap_count = counts + block_counts, overlap_count + block_overlap
    if overlap_count:
        feedback.log_warning(
            f"Pixels of '{layer}' left out because they overlap training areas: {overlap_count}."
        )
    if not counts.any():
        cause = (
            "all overlap the training areas"
            if overlap_count
            else "are off the map or on nodata (is the layer's CRS right?)"
        )
        raise ThematicaError(
            f"{role.parameter_name} leaves nothing to assess: the features of '{layer}' {cause}."
        )
    check_numbering(map_classes, reference.classes, counts, layer, role, feedback)
    assessed_mask = counts.any(axis=0)
    for label in np.flatnonzero(~assessed_mask[union_indices]).tolist():
        feedback.log_warning(
            f"Class '{classes[union_indices[label]].name}' of '{layer}' has no pixel to assess, "
            f"because {reference.explain_empty_class(label)}."
        )
    warn_unmapped_classes(
        classes[len(map_classes) :], assessed_mask[len(map_classes) :], layer, feedback
    )
    return ErrorMatrix(classes, counts, f"validation on the layer '{layer}'", {})


def _report_training_overlap(
    training_mask: np.ndarray, layer_name: str, feedback: Feedback
) -> None:
    """Report the assessed points of a probability sample that were also trained on."""
    if not training_mask.any():
        return
    if training_mask.all():
        raise ThematicaError(
            f"VALIDATION leaves nothing to assess: the points of '{layer_name}' were all trained "
            "on."
        )
    text = (
        f"Points of '{layer_name}' on training areas, kept since dropping them would bias a "
        f"probability sample: {training_mask.sum()}."
    )
    if training_mask.mean() > 0.1:
        feedback.log_warning(f"{text} If they were chosen for training, the accuracy is too high.")
    else:
        feedback.log_info(text)
