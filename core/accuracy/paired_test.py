"""McNemar's test of two maps against one layer of reference features."""

from __future__ import annotations

import numpy as np

from ..errors import ThematicaError
from ..feedback import Feedback
from ..raster.blocks import Block
from ..samples.labeled_pixels import LabeledPixels, SampleBatch
from ..vector.labels import FeatureClasses, LabeledGeometries, read_classes
from .design import read_sampling_design
from .maps import MapReader
from .matching import REFERENCE_ROLE, match_classes
from .mcnemar import PairedTest, run_mcnemar_test, run_weighted_mcnemar_test
from .overlay import MapOverlay
from .points import build_stratified_estimator, locate_point_pixels, predict_at_pixels
from .validation import validate_predictor


def run_paired_test(
    overlay: MapOverlay,
    maps: tuple[MapReader, MapReader],
    geometries: LabeledGeometries,
    feedback: Feedback,
) -> PairedTest:
    """Test whether `maps` differ in accuracy, weighting by the sampling design if there is one."""
    is_generated = any(entry.has_generated_code for entry in maps[0].classes)
    if is_generated and read_classes(geometries.labels, Feedback()).has_numeric_classes:
        # Assessing the first map checks that the reference follows its numbering.
        reference = LabeledPixels(geometries, maps[0].block_loop, Feedback())
        validate_predictor(maps[0], reference, None, Feedback(), role=REFERENCE_ROLE)
    if geometries.has_sampling_design:
        return _run_paired_test_on_sample(overlay, maps, geometries, feedback)
    reference = LabeledPixels(geometries, maps[0].block_loop, feedback)
    reference_labels = _match_reference_labels(overlay, reference.classes, reference.layer_name)

    def count_outcomes(
        batch: SampleBatch, block: Block, pixel_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        first_labels, second_labels = (
            lookup[labels[pixel_indices]]
            for lookup, labels in zip(
                overlay.label_lookups, overlay.read_labels(block), strict=True
            )
        )
        true_labels = reference_labels[batch.feature_indices]
        cells = (
            4 * batch.feature_indices.astype(np.int64)
            + 2 * (first_labels != true_labels)
            + (second_labels != true_labels)
        )
        return np.unique(cells[second_labels <= len(overlay.classes)], return_counts=True)

    outcomes = np.zeros(4 * len(reference_labels), np.int64)
    for cells, counts in reference.map_blocks(count_outcomes, reference.loop, feedback):
        outcomes[cells] += counts
    if not outcomes.any():
        raise ThematicaError(
            f"No feature of '{reference.layer_name}' lies on both maps (is the layer's CRS right?)."
        )
    if skipped_count := int(reference.feature_pixel_counts.sum() - outcomes.sum()):
        feedback.log_warning(
            f"Pixels of '{reference.layer_name}' skipped because '{overlay.second.name}' has "
            f"nodata there: {skipped_count}."
        )
    return run_mcnemar_test(outcomes.reshape(-1, 2, 2))


def _run_paired_test_on_sample(
    overlay: MapOverlay,
    maps: tuple[MapReader, MapReader],
    geometries: LabeledGeometries,
    feedback: Feedback,
) -> PairedTest:
    layer_name, reference = geometries.labels.layer, read_classes(geometries.labels, feedback)
    design, pixel_indices = (
        read_sampling_design(geometries),
        locate_point_pixels(geometries, overlay.first.grid),
    )
    labels = [
        predict_at_pixels(map_reader, map_reader.block_loop, pixel_indices, Feedback())[0]
        for map_reader in maps
    ]
    reference_labels = _match_reference_labels(overlay, reference, layer_name)
    first_correct, second_correct = (
        lookup[map_labels] == reference_labels
        for lookup, map_labels in zip(overlay.label_lookups, labels, strict=True)
    )
    inside_mask = np.minimum(*labels) >= 0
    estimator = build_stratified_estimator(
        design, inside_mask, reference.class_indices >= 0, layer_name, feedback, REFERENCE_ROLE
    )
    assessed_mask = estimator.assessed_mask
    test = run_mcnemar_test(
        np.eye(4, dtype=int)[(2 * ~first_correct + ~second_correct)[assessed_mask]].reshape(
            -1, 2, 2
        )
    )
    if np.allclose(estimator.weights[assessed_mask], estimator.weights[assessed_mask][0], atol=0):
        return test
    accuracies = (
        estimator.estimate_ratio(first_correct, assessed_mask)[0],
        estimator.estimate_ratio(second_correct, assessed_mask)[0],
    )
    return run_weighted_mcnemar_test(
        test.outcomes,
        accuracies,
        estimator.estimate_ratio(second_correct.astype(int) - first_correct, assessed_mask)[1],
    )


def _match_reference_labels(
    overlay: MapOverlay, reference: FeatureClasses, layer_name: str
) -> np.ndarray:
    """Return each feature's index in `overlay.classes`, or -1. Codes are the first map's."""
    _, class_indices = match_classes(overlay.classes, reference, layer_name, REFERENCE_ROLE)
    return np.where(class_indices < len(overlay.classes), class_indices, -1)[
        reference.class_indices
    ]
