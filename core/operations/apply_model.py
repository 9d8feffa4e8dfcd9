"""Apply a trained model to imagery."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace

from ..errors import ThematicaError
from ..feedback import Feedback
from ..model.model import Model
from ..options.common import ApplyOptions
from ..options.mrf import SavedContextOptions
from ..pipeline.arguments import NO_MAP_PATHS, MapPaths
from ..pipeline.inputs import open_for_model
from ..pipeline.outputs import (
    ClassificationResult,
    PredictionArea,
    report_classification,
    require_prediction_support,
)
from ..pipeline.predictors import (
    apply_context_options,
    bind_features,
    build_block_predictor,
    move_model_to_device,
)
from ..raster.executors import Executor
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..runtime.dependencies import require_packages
from ..runtime.parallel import resolve_thread_count
from ..vector.labels import LabeledGeometries

_OUT_OF_RANGE_WARNING_FRACTION = 0.05


def apply_model(
    model: Model,
    sources: Sequence[RasterSource],
    *,
    validation: LabeledGeometries | None = None,
    mask_shapes: Sequence[str] | None = None,
    map_paths: MapPaths = NO_MAP_PATHS,
    report_path: str | None = None,
    options: ApplyOptions | None = None,
    context: SavedContextOptions | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    feedback: Feedback | None = None,
) -> ClassificationResult:
    """Map `sources` with `model`, and measure its accuracy on `validation`.

    `scheduler` is the address of a Dask scheduler, whose workers then classify the blocks.
    """
    options, feedback = options or ApplyOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    require_prediction_support(model, map_paths)
    predictor = model.predictor.replace_decision_rule(options.priors, options.reject_threshold)
    model = replace(apply_context_options(model, context), predictor=predictor)

    stack = open_for_model(sources, model, options, thread_count, feedback)
    # A cluster's workers load the encoder themselves, on their processors.
    model = bind_features(
        model,
        stack,
        encoder=options.encoder,
        thread_count=thread_count,
        device="cpu" if scheduler else device,
    )
    area = PredictionArea.from_stack(
        stack,
        predictor.classes,
        mask_shapes=mask_shapes,
        validation=validation,
        thread_count=thread_count,
        feedback=feedback,
    )
    with _open_dask_executor(scheduler, device, stack, feedback) as executor:
        device_model = model
        if executor is None:
            device_model = move_model_to_device(
                model, stack, device=device, thread_count=thread_count, feedback=feedback
            )
        block_predictor = build_block_predictor(
            device_model, stack, seed=options.seed, thread_count=thread_count
        )
        matrix = area.validate_predictor(
            block_predictor, feedback.slice_progress(0.02, 0.1), model=model
        )
        summary = area.write_maps(
            block_predictor,
            map_paths,
            thread_count=thread_count,
            feedback=feedback.slice_progress(0.1, 0.99),
            count_out_of_range=model.count_out_of_range,
            executor=executor,
        )
    if summary and summary.out_of_range_fraction > _OUT_OF_RANGE_WARNING_FRACTION:
        feedback.log_warning(
            f"{summary.out_of_range_fraction:.1%} of the pixels lie outside the band ranges of the "
            "training imagery, where the model is unreliable."
        )
    result = ClassificationResult(model, matrix, summary)
    report_classification(result, report_path, feedback)
    return result


def _open_dask_executor(
    scheduler: str | None, device: str, stack: BandStack, feedback: Feedback
) -> AbstractContextManager[Executor | None]:
    if not scheduler:
        return nullcontext()
    if device == "cuda":
        raise ThematicaError(
            "A cluster maps on its processors; with SCHEDULER, leave DEVICE as auto."
        )
    require_packages(["distributed"], "SCHEDULER", "reach a cluster")
    # Imported here, so that local jobs start sooner.
    from ..raster.dask_executor import DaskExecutor

    executor = DaskExecutor(scheduler, stack.rasters)
    feedback.log_info(f"Mapping on {executor.describe_workers()}.")
    return closing(executor)
