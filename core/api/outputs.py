"""Maps and tables. A call writes all of its files or none."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from ..accuracy.matrix import ErrorMatrix
from ..errors import ThematicaError
from ..feedback import Feedback
from ..operations.apply_model import apply_model
from ..options.common import ApplyOptions, SchedulerOptions
from ..options.mrf import ContextOptions, SavedContextOptions
from ..outputs.delivery import Destination, OutputKind
from ..pipeline.arguments import MapPaths
from ..runtime.devices import DeviceOptions
from ..tables import Table
from .inputs import ImageStack, read_geometries, read_mask, require_image, resolve_source
from .models import Model
from .validation import (
    StrPath,
    enter_engine_context,
    parse_device,
    parse_path,
    require_type,
    resolve_feedback,
    stage_named_outputs,
)

# The keyword of `predict_raster` for each Processing parameter.
_KEYWORDS = {
    "INPUT": "image",
    "MASK": "mask_path",
    "VALIDATION": "validation_path",
    "VALIDATION_FIELD": "class_field",
    "OUTPUT": "output_path",
    "OUTPUT_CONFIDENCE": "confidence_path",
    "OUTPUT_PROBABILITIES": "probabilities_path",
    "OUTPUT_RELIABILITY": "reliability_path",
    "OUTPUT_REPORT": "report_path",
}


@dataclass(frozen=True)
class PredictionResult:
    """The result of `predict_raster`.

    Attributes:
        matrix: The accuracy on the validation features, or None without any.
        out_of_range_fraction: The fraction of the mapped pixels that are outside the band ranges
            of the training imagery, or None if no raster was written.
    """

    matrix: ErrorMatrix | None
    out_of_range_fraction: float | None


def predict_raster(
    model: Model,
    image: ImageStack,
    *,
    output_path: StrPath | None = None,
    confidence_path: StrPath | None = None,
    probabilities_path: StrPath | None = None,
    reliability_path: StrPath | None = None,
    report_path: StrPath | None = None,
    mask_path: StrPath | None = None,
    validation_path: StrPath | None = None,
    class_field: str | None = None,
    priors: str | None = None,
    reject_threshold: float | None = None,
    context: str | ContextOptions = "auto",
    encoder: str | None = None,
    match_bands: str = "auto",
    allow_mismatch: bool = False,
    seed: int = 0,
    thread_count: int = 0,
    device: str = "auto",
    scheduler: str | None = None,
    feedback: Feedback | None = None,
) -> PredictionResult:
    """Classify `image` block by block. A pixel that is nodata in a band stays nodata.

    Args:
        output_path: The map of class codes, with its colors and class names.
        confidence_path: A float32 raster of the probability of each pixel's class; nodata is -1.
        probabilities_path: The same, with a band for each class.
        reliability_path: The reliability raster of a probabilistic neural network.
        report_path: An HTML report.
        mask_path: Polygons outside which the outputs are nodata.
        validation_path: Labeled features on which to measure accuracy.
        class_field: The class field of `validation_path`. None is the one used in training.
        priors: As in `train_model`. None keeps the model's.
        reject_threshold: As in `train_model`. None keeps the model's.
        context: As in `train_model`. "auto" keeps the model's.
        encoder: Where the model's pretrained encoder is, if not under its recorded name.
        match_bands: "auto" matches the model's bands by name or wavelength; "position" by order.
        allow_mismatch: Whether to warn, instead of raising, if the units seem to differ.
        seed: The random seed of the smoothing; 0 keeps the model's.
        thread_count: The number of threads; 0 uses every core.
        device: "cpu", "cuda" or "auto".
        scheduler: The address of a Dask scheduler, whose workers then classify the blocks.
        feedback: Receives progress and messages. By default they go to the "thematica" logger.

    Raises:
        ThematicaError: An argument is invalid, or `image` does not match the model. No file has
            then changed.
    """
    require_type("model", model, Model, "the result of train_model() or load_model()")
    require_image(image)
    feedback = resolve_feedback(feedback)
    options = ApplyOptions(
        priors=priors,
        reject_threshold=reject_threshold,
        encoder=encoder,
        match_bands=match_bands,
        allow_mismatch=allow_mismatch,
        seed=seed,
        thread_count=thread_count,
    )
    context_values = (
        asdict(context) if isinstance(context, ContextOptions) else {"context": context}
    )
    context = SavedContextOptions(**context_values)
    device, scheduler = parse_device(device), SchedulerOptions(scheduler=scheduler).scheduler
    requested_outputs: list[tuple[str, OutputKind, StrPath | None]] = [
        ("OUTPUT", "raster", output_path),
        ("OUTPUT_CONFIDENCE", "raster", confidence_path),
        ("OUTPUT_PROBABILITIES", "raster", probabilities_path),
        ("OUTPUT_RELIABILITY", "raster", reliability_path),
        ("OUTPUT_REPORT", "file", report_path),
    ]
    destinations = [
        Destination(name, kind, parse_path(_KEYWORDS[name], path))
        for name, kind, path in requested_outputs
        if path is not None
    ]
    if not destinations and validation_path is None:
        raise ThematicaError("Set output_path for a map, or validation_path for its accuracy.")

    with enter_engine_context(options, context, DeviceOptions, SchedulerOptions, **_KEYWORDS):
        input_files = [*image._files, *model._training_files, *model._model_files]
        mask_shapes = validation = None
        if mask_path is not None:
            mask_path = parse_path("mask_path", mask_path)
            mask_shapes = read_mask(image, mask_path, feedback)
            input_files.append(resolve_source(mask_path))
        if validation_path is not None:
            validation_path = parse_path("validation_path", validation_path)
            validation = read_geometries(
                image,
                validation_path,
                feedback,
                parameter="validation_path",
                class_field=model._model.class_field if class_field is None else class_field,
                with_design=True,
            )
            input_files.append(resolve_source(validation_path))
        with stage_named_outputs(destinations, input_files) as outputs:
            result = apply_model(
                model._model,
                image._sources,
                validation=validation,
                mask_shapes=mask_shapes,
                map_paths=MapPaths(
                    classes=outputs.paths.get("OUTPUT"),
                    confidence=outputs.paths.get("OUTPUT_CONFIDENCE"),
                    probabilities=outputs.paths.get("OUTPUT_PROBABILITIES"),
                    reliability=outputs.paths.get("OUTPUT_RELIABILITY"),
                ),
                report_path=outputs.paths.get("OUTPUT_REPORT"),
                options=options,
                context=context,
                device=device,
                scheduler=scheduler,
                feedback=feedback,
            )
            outputs.deliver(feedback=feedback)
    return PredictionResult(result.matrix if validation else None, result.out_of_range_fraction)


def write_table(table: Table, path: StrPath) -> None:
    """Write `table`, such as `ErrorMatrix.build_matrix_table()`, in the format of the suffix.

    An existing file is replaced only once that has succeeded.
    """
    require_type("table", table, Table, "a Table, such as matrix.build_matrix_table()")
    kind: OutputKind = "table" if table.crs is None else "layer"
    with (
        enter_engine_context(),
        stage_named_outputs([Destination("path", kind, parse_path("path", path))]) as outputs,
    ):
        outputs.deliver({"path": table}, resolve_feedback(None))
