"""The steps that follow training or loading a model: validation, maps and the report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..accuracy.design import read_sampling_design
from ..accuracy.matrix import ErrorMatrix, convert_nan_to_none
from ..accuracy.unlabeled import clear_unlabeled_features
from ..accuracy.validation import match_classes, validate_predictor
from ..errors import ThematicaError
from ..feedback import Feedback
from ..legend import MapClass
from ..model.block_predictor import BlockPredictor
from ..model.model import Model
from ..raster.blocks import BlockLoop
from ..raster.executors import Executor
from ..raster.stack import BandStack
from ..report.markup import Markup
from ..report.page import render_classification_report
from ..runtime.dependencies import require_packages
from ..samples.labeled_pixels import LabeledPixels
from ..vector.labels import LabeledGeometries
from ..vector.pixel_runs import PixelRuns
from ..vector.rasterize import rasterize_geometries
from .arguments import MapPaths
from .prediction import PredictionSummary, write_maps

NO_VALIDATION_REASON = "no validation layer was given"
NO_FOLDS_REASON = "FOLDS is 0 and there is no validation layer"


@dataclass(frozen=True)
class ClassificationResult:
    """A model and its accuracy. `prediction_summary` is None if no raster was written."""

    model: Model
    matrix: ErrorMatrix
    prediction_summary: PredictionSummary | None

    @property
    def out_of_range_fraction(self) -> float | None:
        return self.prediction_summary.out_of_range_fraction if self.prediction_summary else None


@dataclass(frozen=True)
class PredictionArea:
    """The imagery to map, with the mask and the validation features rasterized on its grid."""

    stack: BandStack
    mask: PixelRuns | None = None
    reference: LabeledPixels | None = None

    @classmethod
    def from_stack(
        cls,
        stack: BandStack,
        classes: list[MapClass],
        *,
        mask_shapes: Sequence[str] | None,
        validation: LabeledGeometries | None,
        thread_count: int,
        feedback: Feedback,
    ) -> PredictionArea:
        """Rasterize `mask_shapes` and `validation`, whose classes must match `classes`."""
        mask = reference = None
        if mask_shapes is not None:
            mask = rasterize_geometries(mask_shapes, stack.grid).merge_overlaps()
            if not mask.pixel_count:
                raise ThematicaError(
                    "MASK covers none of the imagery; check its CRS and selection."
                )
        if validation is not None:
            validation = clear_unlabeled_features(validation, classes, feedback)
            reference = LabeledPixels(validation, BlockLoop(stack, thread_count), feedback)
            match_classes(classes, reference.classes, reference.layer_name)
            if validation.has_sampling_design:
                # An invalid design must be reported before training, which may be slow.
                read_sampling_design(validation)
        return cls(stack, mask, reference)

    def validate_predictor(
        self,
        block_predictor: BlockPredictor,
        feedback: Feedback,
        *,
        model: Model | None = None,
        training_runs: PixelRuns | None = None,
    ) -> ErrorMatrix:
        """Measure accuracy on the validation features; without any, the matrix is unmeasured.

        `model` and `training_runs` identify the training pixels among them.
        """
        if self.reference is None:
            return ErrorMatrix.create_unmeasured(block_predictor.classes, NO_VALIDATION_REASON)
        return validate_predictor(
            block_predictor, self.reference, self.mask, feedback, model, training_runs
        )

    def write_maps(
        self,
        block_predictor: BlockPredictor,
        paths: MapPaths,
        *,
        thread_count: int,
        feedback: Feedback,
        count_out_of_range: Callable[[np.ndarray], int] | None = None,
        executor: Executor | None = None,
    ) -> PredictionSummary | None:
        """Write the rasters of `paths` inside the mask, or return None if it has none."""
        if paths.counts:
            from ..series.filled import write_clear_counts

            write_clear_counts(
                paths.counts, self.stack, thread_count, feedback.slice_progress(0, 0.1)
            )
            feedback = feedback.slice_progress(0.1, 1)
        if not paths.to_dict():
            return None
        return write_maps(
            block_predictor,
            self.stack,
            paths,
            mask=self.mask,
            thread_count=thread_count,
            feedback=feedback,
            count_out_of_range=count_out_of_range,
            executor=executor,
        )


def require_prediction_support(model: Model, paths: MapPaths) -> None:
    """Raise `ThematicaError` unless `model` can write `paths` with the installed packages."""
    info = model.predictor.classifier.info
    require_packages(info.prediction_packages, info.title, "map")
    if paths.reliability is not None and not info.measures_reliability:
        raise ThematicaError(f"OUTPUT_RELIABILITY needs a pnn model; this one is {info.id}.")


def report_classification(
    result: ClassificationResult,
    report_path: str | None,
    feedback: Feedback,
    *,
    regions_section: Markup | None = None,
    selection_section: Markup | None = None,
) -> None:
    """Write the HTML report if `report_path` is set, and log the overall accuracy."""
    if report_path is not None:
        preview = result.prediction_summary.preview if result.prediction_summary else None
        page = render_classification_report(
            result.model,
            result.matrix,
            preview,
            feedback.messages,
            regions_section,
            selection_section,
        )
        Path(report_path).write_text(page, encoding="utf-8")
    log_accuracy(result.matrix, feedback)


def log_accuracy(matrix: ErrorMatrix, feedback: Feedback) -> None:
    """Log the overall accuracy and its source, if it was measured."""
    if matrix.total_count and not matrix.is_partial:
        has_interval = convert_nan_to_none(matrix.overall_ci95) is not None
        margin = f" ± {matrix.overall_ci95:.1%}" if has_interval else ""
        feedback.log_info(
            f"Overall accuracy is {matrix.overall_accuracy:.1%}{margin}, from {matrix.source}."
        )
