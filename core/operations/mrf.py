"""Smooth a raster of class probabilities into a map, with a Markov random field."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..accuracy.matrix import ErrorMatrix
from ..errors import ThematicaError
from ..feedback import Feedback
from ..legend import MapClass
from ..options.mrf import MrfOptions
from ..pipeline.arguments import NO_MAP_PATHS, InputTable, MapPaths
from ..pipeline.outputs import PredictionArea, log_accuracy
from ..raster.align import crop_to_coverage
from ..raster.grid import Grid
from ..raster.imagery import inspect_imagery, list_feature_bands
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..runtime.parallel import resolve_thread_count
from ..smoothing.edge_weights import EdgeWeights
from ..smoothing.mrf_predictor import MrfPredictor
from ..smoothing.potts import PottsSolver
from ..smoothing.probability_raster import (
    ProbabilityRasterPredictor,
    TemporalPrior,
    check_band_numbering,
    read_probability_classes,
)
from ..smoothing.transitions import build_persistence_matrix, read_transitions
from ..vector.labels import LabeledGeometries


@dataclass(frozen=True)
class SmoothingResult:
    """The classes of the probability bands, and the accuracy of the smoothed map."""

    classes: list[MapClass]
    matrix: ErrorMatrix


def smooth_probabilities(
    sources: Sequence[RasterSource],
    *,
    imagery_sources: Sequence[RasterSource] = (),
    previous_sources: Sequence[RasterSource] = (),
    transitions: InputTable | None = None,
    validation: LabeledGeometries | None = None,
    mask_shapes: Sequence[str] | None = None,
    map_paths: MapPaths = NO_MAP_PATHS,
    options: MrfOptions | None = None,
    feedback: Feedback | None = None,
) -> SmoothingResult:
    """Smooth `sources`, which have a probability band for each class.

    Edges in `imagery_sources` weaken the smoothing. `previous_sources` has the probabilities of
    another date, and `transitions` the weights of the class changes between the dates.
    """
    options, feedback = options or MrfOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    stack = _open_probability_stack(sources, None)
    classes = read_probability_classes(stack, "INPUT", thread_count)
    temporal_prior = edge_weights = None
    if previous_sources:
        temporal_prior = _load_temporal_prior(
            previous_sources, transitions, stack, classes, options, thread_count
        )
    elif transitions is not None:
        raise ThematicaError("TRANSITIONS needs the other date's probabilities, as PREVIOUS.")
    if imagery_sources:
        imagery = _require_overlap(BandStack(imagery_sources, stack.grid))
        imagery = inspect_imagery(imagery, thread_count)
        edge_weights = EdgeWeights.from_stack(
            imagery.select_bands(list_feature_bands(imagery)), thread_count
        )
    block_predictor = MrfPredictor(
        ProbabilityRasterPredictor(classes, options.min_probability, temporal_prior),
        PottsSolver(options, options.seed, stack.grid.window.size),
        stack.grid,
        edge_weights,
    )

    area = PredictionArea.from_stack(
        stack,
        classes,
        mask_shapes=mask_shapes,
        validation=validation,
        thread_count=thread_count,
        feedback=feedback,
    )
    matrix = area.validate_predictor(block_predictor, feedback.slice_progress(0, 0.2))
    area.write_maps(
        block_predictor,
        map_paths,
        thread_count=thread_count,
        feedback=feedback.slice_progress(0.2, 0.99),
    )
    log_accuracy(matrix, feedback)
    return SmoothingResult(classes, matrix)


def _open_probability_stack(sources: Sequence[RasterSource], grid: Grid | None) -> BandStack:
    """Open `sources`, ignoring a nodata value of 0, which is also a valid probability."""
    adjusted_sources = []
    for source, raster in zip(sources, BandStack(sources, grid).rasters, strict=True):
        band_numbers = [band.number for band in raster.bands if band.nodata == 0]
        adjusted_sources.append(replace(source, keep_nodata=[*source.keep_nodata, *band_numbers]))
    return BandStack(adjusted_sources, grid)


def _load_temporal_prior(
    sources: Sequence[RasterSource],
    transitions: InputTable | None,
    input_stack: BandStack,
    classes: list[MapClass],
    options: MrfOptions,
    thread_count: int,
) -> TemporalPrior:
    stack = _require_overlap(_open_probability_stack(sources, input_stack.grid))
    previous_classes = read_probability_classes(stack, "PREVIOUS", thread_count)
    if transitions is not None:
        matrix = read_transitions(transitions.columns, transitions.rows, previous_classes, classes)
    else:
        check_band_numbering([input_stack, stack], [classes, previous_classes])
        matrix = build_persistence_matrix(previous_classes, classes, options.persistence)
    return TemporalPrior(stack, matrix, options.temporal_weight)


def _require_overlap(stack: BandStack) -> BandStack:
    for raster in stack.rasters:
        if crop_to_coverage(stack.grid, [raster]) is None:
            raise ThematicaError(f"'{raster.name}' does not overlap INPUT; check its CRS.")
    return stack
