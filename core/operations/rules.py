"""Map imagery with expert rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..features.band_roles import BandCandidate
from ..features.index_units import get_explicit_units, resolve_index_units
from ..features.indices import INDICES
from ..feedback import Feedback
from ..legend import MapClass
from ..model.block_predictor import gather_pixels
from ..options.rules import RuleOptions
from ..pipeline.arguments import MapPaths
from ..pipeline.outputs import PredictionArea, log_accuracy
from ..pipeline.series_detection import apply_series_labels
from ..prediction import Prediction
from ..raster.band_sampling import sample_bands_on_lattice
from ..raster.blocks import Block, BlockLoop
from ..raster.imagery import inspect_imagery
from ..raster.pixel_size import measure_pixel_size
from ..raster.source import RasterSource
from ..raster.stack import BandStack
from ..raster.thematic import read_declared_classes
from ..raster.window_sampling import sample_windows
from ..rules.binding import Binder
from ..rules.evaluation import evaluate_expression
from ..rules.expressions import Node
from ..rules.levels import BandQuantization
from ..rules.names import RuleBand, format_band_list
from ..rules.parser import parse_rules
from ..rules.program import RuleProgram
from ..rules.unit_checks import PixelSample, find_unit_warnings
from ..runtime.parallel import resolve_thread_count
from ..vector.labels import LabeledGeometries

_MAX_SAMPLE_PIXELS = 20_000
_MIN_SAMPLE_PIXELS = 30


@dataclass(frozen=True)
class RuleResult:
    """The classes that the rules assign, and their accuracy."""

    classes: list[MapClass]
    matrix: ErrorMatrix


@dataclass(frozen=True)
class RulePredictor:
    """A `BlockPredictor` that evaluates a rule program. It gives no probabilities."""

    program: RuleProgram
    halo: int = 0

    @property
    def classes(self) -> list[MapClass]:
        return self.program.classes

    def estimate_pixel_bytes(self, return_probabilities: bool) -> int:
        return 4

    def predict_block(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        values = gather_pixels(block.strip_halo().values, pixel_indices)
        return Prediction(self.program.predict_labels(values), None)


def apply_rules(
    rule_text: str,
    sources: Sequence[RasterSource],
    *,
    ancillary_sources: Sequence[RasterSource] = (),
    legends: Sequence[list[MapClass]] = (),
    validation: LabeledGeometries | None = None,
    mask_shapes: Sequence[str] | None = None,
    output_path: str | None = None,
    options: RuleOptions | None = None,
    feedback: Feedback | None = None,
) -> RuleResult:
    """Map the imagery `sources` and any `ancillary_sources` with the rules in `rule_text`.

    `legends` has the layer legend of each raster, the imagery first, for rules that name classes.
    A pixel is nodata if it is nodata in a band that the rules read.
    """
    options, feedback = options or RuleOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    rules = parse_rules(rule_text)
    full_stack = _open_stack(sources, ancillary_sources, options, thread_count)
    full_stack = apply_series_labels(full_stack, sources, rule_text)
    bands, sample = _build_rule_bands(full_stack, legends), _sample_pixels(full_stack, thread_count)

    def resolve_units(
        index_name: str, band_indices: Sequence[int | None], samples: Sequence[np.ndarray]
    ) -> np.ndarray:
        band_infos = {
            role: BandInfo(role) if index is None else full_stack.band_infos[index]
            for role, index in zip(INDICES[index_name].roles, band_indices, strict=True)
        }
        # The values are already scaled, so an explicit offset is passed on as 0.
        has_explicit_offset = options.offset is not None or None in band_indices
        return resolve_index_units(
            [index_name],
            band_infos,
            samples,
            feedback,
            offset=0.0 if has_explicit_offset else None,
            sensor=options.sensor,
            pixel_size=measure_pixel_size(full_stack.grid),
        )

    binder = Binder(bands, options.sensor, sample, resolve_units)
    program = binder.build_program(rules)
    if any(full_stack.band_infos[index].quality for index in program.band_indices):
        # Rules that read a quality band classify cloud themselves, so it must not be masked.
        full_stack = full_stack.replace_masks(quality_masks=())
    full_stack.log_summary(feedback)
    stack = full_stack.select_bands(program.band_indices)
    feedback.log_info(f"The rules read {format_band_list(bands, program.band_indices)}.")
    for warning in find_unit_warnings(
        binder.bound_expressions, program.used_names, sample, [band.label for band in bands]
    ):
        condition = warning.refuted_by
        if condition and _has_matching_pixel(condition, program, stack, thread_count):
            continue
        if warning.is_severe and not options.allow_mismatch:
            raise ThematicaError(f"{warning.message} (ALLOW_MISMATCH goes ahead regardless).")
        feedback.log_warning(f"{warning.message}.")
    classes, block_predictor = program.classes, RulePredictor(program)
    class_list = format_list((f"{map_class.code} {map_class.name}" for map_class in classes), 24)
    feedback.log_info(f"Classes: {class_list}.")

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
        MapPaths(classes=output_path),
        thread_count=thread_count,
        feedback=feedback.slice_progress(0.2, 0.99),
    )
    log_accuracy(matrix, feedback)
    return RuleResult(classes, matrix)


def _open_stack(
    sources: Sequence[RasterSource],
    ancillary_sources: Sequence[RasterSource],
    options: RuleOptions,
    thread_count: int,
) -> BandStack:
    """Open the imagery, with the scale and offset of `options`, followed by the other rasters."""
    stack = BandStack([*sources, *ancillary_sources])
    band_count = sum(len(raster.bands) for raster in stack.rasters[: len(sources)])
    stack = inspect_imagery(stack, thread_count, band_count=band_count)
    if options.scale is None and options.offset is None:
        return stack
    return stack.rescale_bands(
        [
            get_explicit_units(info, options.scale, options.offset)
            if index < band_count and not info.quality
            else None
            for index, info in enumerate(stack.band_infos)
        ]
    )


def _build_rule_bands(full_stack: BandStack, legends: Sequence[list[MapClass]]) -> list[RuleBand]:
    bands = []
    for raster_index, band in full_stack.bands:
        raster, classes = full_stack.rasters[raster_index], []
        if len(raster.bands) == 1:
            layer_legend = legends[raster_index] if legends else []
            dataset = raster.open_dataset()
            legend = read_declared_classes(dataset.GetRasterBand(band.number), layer_legend)
            classes = [map_class for map_class in legend.values() if map_class.has_name]
        candidate = BandCandidate(band.info, raster_index)
        quantization = BandQuantization(band.stored_dtype, band.scale, band.offset)
        bands.append(RuleBand(candidate, (raster.name, raster.source.stem), quantization, classes))
    return bands


def _sample_pixels(full_stack: BandStack, thread_count: int) -> PixelSample:
    values, nodata_mask = sample_windows(full_stack, thread_count)
    step = 1 + values.shape[1] // _MAX_SAMPLE_PIXELS

    def sample_band(band_index: int) -> np.ndarray:
        band_values = values[band_index, ::step].astype(np.float64)
        if nodata_mask is not None:
            band_values[nodata_mask[band_index, ::step]] = np.nan
        if np.count_nonzero(~np.isnan(band_values)) < min(_MIN_SAMPLE_PIXELS, len(band_values)):
            (lattice_values,) = sample_bands_on_lattice(
                full_stack.select_bands([band_index]), thread_count, Feedback()
            )
            if len(lattice_values):
                indices = np.linspace(0, len(lattice_values) - 1, len(band_values)).astype(int)
                return lattice_values[indices].astype(float)
        return band_values

    return PixelSample(sample_band)


def _has_matching_pixel(
    condition: Node, program: RuleProgram, stack: BandStack, thread_count: int
) -> bool:
    def has_match(block: Block) -> bool:
        valid_mask = block.get_valid_mask()
        values = gather_pixels(
            block.pixels.values, None if valid_mask is None else np.flatnonzero(valid_mask)
        )
        return any(
            evaluate_expression(condition, program.build_lookup(chunk)).true_mask.any()
            for chunk in program.split_chunks(values)
        )

    return any(BlockLoop(stack, thread_count).map_blocks(has_match, Feedback()))
