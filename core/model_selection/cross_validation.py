"""Accuracy on held-out training areas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..accuracy.matrix import ErrorMatrix, count_label_pairs
from ..errors import format_list
from ..feedback import Feedback
from ..legend import MapClass
from ..model.block_predictor import BlockPredictor
from ..model.predictor import Predictor
from ..raster.blocks import Block, BlockLoop
from ..raster.stack import BandStack
from ..runtime.parallel import map_ordered
from ..samples.splitting import CrossValidationSplit, Fold, compute_nearest_distances
from ..samples.training_set import TrainingSet
from ..vector.pixel_runs import PixelRuns

# (predictor, held-out samples, thread count) -> their labels
FoldPredictor = Callable[[Predictor, TrainingSet, int], np.ndarray]
# The label of a sample that was not tested.
UNTESTED = np.iinfo(np.uint16).max
# Leaving out this fraction of the pixels moves the overall accuracy by at most as much.
_MAX_UNTESTED_PIXEL_FRACTION = 0.03
_MAX_UNTESTED_CLASS_FRACTION = 0.15


def predict_samples(predictor: Predictor, samples: TrainingSet, thread_count: int) -> np.ndarray:
    """Return the labels of `samples` from their own values, without smoothing."""
    values = samples.stack_columns() if predictor.derived_features else samples.values
    return predictor.classify_pixels(values.T).labels


def build_spatial_fold_predictor(
    stack: BandStack, predictor_factory: Callable[[Predictor], BlockPredictor]
) -> FoldPredictor:
    """Return a `FoldPredictor` that labels samples as the map would, using their neighbors."""

    def predict_fold(predictor: Predictor, samples: TrainingSet, thread_count: int) -> np.ndarray:
        block_predictor = predictor_factory(predictor)
        if not (block_predictor.halo and samples.patch_source):
            return predict_samples(predictor, samples, thread_count)
        pixels = samples.patch_source.coordinates @ [stack.grid.width, 1]
        runs = PixelRuns(stack.grid, pixels, pixels + 1, np.arange(len(pixels)))
        loop = BlockLoop(
            stack,
            thread_count,
            block_predictor.estimate_pixel_bytes(False),
            halo=block_predictor.halo,
        )

        def predict_block_samples(block: Block) -> tuple[np.ndarray, np.ndarray]:
            sample_indices = runs.get_feature_indices(block.window)
            pixel_indices = np.flatnonzero(sample_indices >= 0)
            return sample_indices[pixel_indices], block_predictor.predict_block(
                block, pixel_indices, False
            ).labels

        labels = np.empty(len(pixels), np.uint16)
        for block_samples, block_labels in loop.map_blocks(
            predict_block_samples, Feedback(), runs.select_loop_windows(loop)
        ):
            labels[block_samples] = block_labels
        return labels

    return predict_fold


def cross_validate(
    fit_fold: Callable[[TrainingSet, int], Predictor],
    samples: TrainingSet,
    cv_split: CrossValidationSplit,
    thread_count: int,
    feedback: Feedback,
    predict_fold: FoldPredictor = predict_samples,
    radius: int = 0,
) -> ErrorMatrix:
    """Return the error matrix pooled over the folds of `cv_split`.

    `fit_fold(samples, thread_count)` fits a new predictor for a fold. A sample is not scored if a
    training sample lies within `radius` pixels of it.
    """
    all_folds = cv_split.build_folds(samples.labels)
    folds = exclude_samples_near_training(all_folds, samples, radius)
    if not folds:
        reason = "every held-out pixel has a training pixel in its window; give a VALIDATION layer"
        return report_unmeasured_accuracy(
            samples,
            reason if all_folds else cv_split.explain_missing_folds(samples.labels),
            feedback,
        )
    total_count, tested_count = (
        sum(len(test) for _, test in fold_list) for fold_list in (all_folds, folds)
    )
    if tested_count < total_count:
        feedback.log_info(
            f"Cross-validation scores {tested_count:,} of {total_count:,} pixels; the others have "
            "a training pixel in their window."
        )

    def evaluate_fold(fold: Fold) -> np.ndarray:
        (train, test), fold_thread_count = fold, max(1, thread_count // len(folds))
        return predict_fold(
            fit_fold(samples.select_subset(train), fold_thread_count),
            samples.select_rows(test),
            fold_thread_count,
        )

    predicted_labels = pool_fold_predictions(
        samples, folds, list(map_ordered(evaluate_fold, folds, thread_count, feedback))
    )
    return build_held_out_matrix(predicted_labels, samples, cv_split, len(folds), feedback)


def report_unmeasured_accuracy(
    samples: TrainingSet, reason: str, feedback: Feedback
) -> ErrorMatrix:
    """Log `reason` as a warning, and return an unmeasured error matrix."""
    feedback.log_warning(f"Accuracy was not measured: {reason}.")
    return ErrorMatrix.create_unmeasured(samples.classes, reason)


def pool_fold_predictions(
    samples: TrainingSet, folds: Sequence[Fold], fold_predictions: Sequence[np.ndarray]
) -> np.ndarray:
    """Return each sample's held-out label, or `UNTESTED` if it is in no fold's test set."""
    predicted_labels = np.full(len(samples.values), UNTESTED, np.uint16)
    for (_, test), labels in zip(folds, fold_predictions, strict=True):
        predicted_labels[test] = labels
    return predicted_labels


def build_held_out_matrix(
    predicted_labels: np.ndarray,
    samples: TrainingSet,
    cv_split: CrossValidationSplit,
    fold_count: int,
    feedback: Feedback,
) -> ErrorMatrix:
    """Build the error matrix of the result of `pool_fold_predictions`."""
    labels, classes, is_tested = samples.labels, samples.classes, predicted_labels != UNTESTED
    counts = count_label_pairs(predicted_labels[is_tested], labels[is_tested], len(classes))
    explain_untested = partial(cv_split.explain_untested_class, labels)
    scheme, class_sizes = (
        cv_split.describe_scheme(fold_count),
        np.bincount(labels, minlength=len(classes)),
    )
    return summarize_folds(classes, counts, class_sizes, scheme, explain_untested, feedback)


def is_partial_test(class_sizes: np.ndarray, is_tested: np.ndarray) -> bool:
    """Return whether the untested classes are too many or too large for an overall accuracy.

    Both arrays have an entry for each class; `class_sizes` counts its training pixels.
    """
    return bool(
        np.mean(~is_tested) > _MAX_UNTESTED_CLASS_FRACTION
        or class_sizes[~is_tested].sum() > _MAX_UNTESTED_PIXEL_FRACTION * class_sizes.sum()
    )


def summarize_folds(
    classes: list[MapClass],
    counts: np.ndarray,
    class_sizes: np.ndarray,
    scheme: str,
    explain_untested: Callable[[int], str],
    feedback: Feedback,
) -> ErrorMatrix:
    """Build the matrix of the pooled `counts`, and warn of each class that no fold tested."""
    is_tested = counts.sum(axis=0) > 0
    reasons = {label: explain_untested(label) for label in np.flatnonzero(~is_tested).tolist()}
    notes = {label: f"could not be validated: {reason}" for label, reason in reasons.items()}
    for label, note in notes.items():
        feedback.log_warning(f"Class '{classes[label].name}' {note}.")
    untested = format_list(
        f"'{classes[label].name}' ({reason})" for label, reason in reasons.items()
    )
    source = f"{scheme}: agreement on held-out training areas, which is usually optimistic"
    if is_partial := is_partial_test(class_sizes, is_tested):
        source = f"{scheme}, which gives no overall accuracy as it could not test {untested}"
        feedback.log_warning(
            "Overall accuracy and kappa are NULL, because cross-validation could not test every "
            "class. Add training features for those classes, or give a VALIDATION layer."
        )
    elif untested:
        source += f"; it leaves out {untested}"
    return ErrorMatrix(
        classes, counts, source, notes, is_cross_validated=True, is_partial=is_partial
    )


def exclude_samples_near_training(
    folds: list[Fold], samples: TrainingSet, radius: int
) -> list[Fold]:
    """Return `folds` without the test samples within `radius` pixels of a training sample."""
    if not (radius and samples.patch_source):
        return folds
    coordinates = samples.patch_source.coordinates
    filtered_folds = [
        (
            train,
            test[compute_nearest_distances(coordinates[test], coordinates[train], np.inf) > radius],
        )
        for train, test in folds
    ]
    return [fold for fold in filtered_folds if len(fold[1])]
