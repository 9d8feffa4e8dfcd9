"""Classification of a whole stack into a class map and its probability rasters."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import MapClass
from ..model.block_predictor import BlockPredictor, gather_pixels, scatter_pixels
from ..model.predictor import compute_confidence
from ..raster.blocks import Block, BlockLoop
from ..raster.executors import Executor
from ..raster.grid import Window
from ..raster.lattice import get_lattice_windows
from ..raster.stack import BandStack
from ..raster.thumbnail import Preview
from ..raster.writer import MapCoding, RasterWriter
from ..vector.pixel_runs import PixelRuns
from .arguments import MapOutput, MapPaths

_PROBABILITY_NODATA = -1.0
# Compressing a smaller raster takes less time than estimating its compression ratio.
_MIN_COMPRESSION_PROBE_PIXELS = 500_000


@dataclass(frozen=True)
class PredictionSummary:
    """A map's thumbnail, its fraction outside the model's band ranges, and its absent classes."""

    preview: Preview
    out_of_range_fraction: float
    unmapped_classes: list[MapClass]


class BlockResult(NamedTuple):
    """The prediction for one window.

    Attributes:
        labels: (height, width) class indices; class_count is unclassified, and the next is nodata.
        layers: The (bands, height, width) values of each requested output.
        counts: The numbers of mapped, unclassified and out-of-range pixels, followed by the number
            of nodata pixels in each raster.
    """

    window: Window
    labels: np.ndarray
    layers: dict[MapOutput, np.ndarray]
    counts: np.ndarray


def write_maps(
    block_predictor: BlockPredictor,
    stack: BandStack,
    paths: MapPaths,
    *,
    thread_count: int,
    feedback: Feedback,
    mask: PixelRuns | None = None,
    count_out_of_range: Callable[[np.ndarray], int] | None = None,
    block_shape: tuple[int, int] | None = None,
    executor: Executor | None = None,
) -> PredictionSummary:
    """Classify `stack` block by block, and write the rasters of `paths`.

    A pixel is nodata if it is outside `mask` or is nodata in any band. `count_out_of_range` takes
    (bands, n) pixels and counts those outside the model's band ranges.
    """
    classes, output_paths = block_predictor.classes, paths.to_dict()
    coding, preview = MapCoding.from_classes(classes), Preview(stack.grid, classes)
    pixel_bytes = block_predictor.estimate_pixel_bytes(paths.needs_probabilities)
    loop = BlockLoop(stack, thread_count, pixel_bytes, block_shape, block_predictor.halo, executor)
    windows = loop.list_windows() if mask is None else mask.list_windows(*loop.block_shape)
    windows = loop.sort_by_tile(windows)

    classify_block = partial(
        _classify_block, block_predictor, stack, mask, coding, [*output_paths], count_out_of_range
    )
    uncompressed_outputs = _find_incompressible_outputs(
        loop, classify_block, [output for output in output_paths if output is not MapOutput.CLASSES]
    )

    with ExitStack() as exit_stack:
        writers = {}
        for output, path in output_paths.items():
            bands, dtype, nodata = _get_output_layout(output, coding)
            writers[output] = exit_stack.enter_context(
                RasterWriter(path, loop, bands, dtype, nodata, output not in uncompressed_outputs)
            )
        if MapOutput.CLASSES in writers:
            writers[MapOutput.CLASSES].set_colors([*classes, coding.unclassified])
        if MapOutput.PROBABILITIES in writers:
            writers[MapOutput.PROBABILITIES].set_band_classes(classes)
        totals = np.zeros(3 + len(stack.rasters), np.int64)
        unmapped_labels = list(range(len(classes)))
        for result in loop.map_blocks(classify_block, feedback, windows):
            for output, writer in writers.items():
                writer.write_window(result.window, result.layers[output])
            preview.add_block(result.window, result.labels)
            totals += result.counts
            unmapped_labels = [label for label in unmapped_labels if label not in result.labels]

        mapped_count, unclassified_count, out_of_range_count, *nodata_counts = totals.tolist()
        pixel_count = stack.grid.window.size if mask is None else mask.pixel_count
        nodata_summary = format_list(
            f"{nodata_count / pixel_count:.2%} in '{raster.name}'"
            for raster, nodata_count in zip(stack.rasters, nodata_counts, strict=True)
            if nodata_count
        )
        if not mapped_count:
            raise ThematicaError(f"No pixel can be mapped, because of nodata: {nodata_summary}.")
        if MapOutput.CLASSES in writers:
            extra_classes = [coding.unclassified] if unclassified_count else []
            writers[MapOutput.CLASSES].legend = [*classes, *extra_classes]

    if nodata_summary:
        feedback.log_info(f"Share of pixels lost to nodata: {nodata_summary}.")
    suffix = f", {unclassified_count:,} of them unclassified" if unclassified_count else ""
    feedback.log_info(f"Mapped {mapped_count:,} pixels{suffix}.")
    unmapped_classes = [classes[label] for label in unmapped_labels]
    return PredictionSummary(preview, out_of_range_count / mapped_count, unmapped_classes)


def _get_output_layout(
    output: MapOutput, coding: MapCoding
) -> tuple[list[BandInfo], np.dtype, float]:
    """Return the bands, data type and nodata value of `output`."""
    band_names = {
        MapOutput.CLASSES: ["Class"],
        MapOutput.CONFIDENCE: ["Confidence"],
        MapOutput.PROBABILITIES: [map_class.name for map_class in coding.classes],
        MapOutput.RELIABILITY: ["Reliability"],
    }[output]
    bands = [BandInfo(name, name) for name in band_names]
    if output is MapOutput.CLASSES:
        return bands, coding.values.dtype, coding.values[-1]
    return bands, np.dtype(np.float32), _PROBABILITY_NODATA


def _find_incompressible_outputs(
    loop: BlockLoop, classify_block: Callable[[Block], BlockResult], outputs: list[MapOutput]
) -> list[MapOutput]:
    """Return the `outputs` that compression reduces by less than a third, in a few windows.

    A forest's vote fractions compress well. Most other probabilities do not, and compressing them
    takes several times as long as classification.
    """
    if not outputs or loop.stack.grid.window.size < _MIN_COMPRESSION_PROBE_PIXELS:
        return []
    windows = get_lattice_windows(loop.stack.grid.window, 3)
    results = list(loop.map_blocks(classify_block, Feedback(), windows))

    def is_incompressible(output: MapOutput) -> bool:
        data = b"".join(result.layers[output].tobytes() for result in results)
        return len(zlib.compress(data, 1)) > len(data) * 2 / 3

    return list(filter(is_incompressible, outputs))


def _classify_block(
    block_predictor: BlockPredictor,
    stack: BandStack,
    mask: PixelRuns | None,
    coding: MapCoding,
    outputs: list[MapOutput],
    count_out_of_range: Callable[[np.ndarray], int] | None,
    block: Block,
) -> BlockResult:
    window, class_count = block.window, len(coding.classes)
    values, nodata_mask = block.strip_halo()
    area_mask = None if mask is None else mask.get_feature_indices(window) >= 0
    valid_mask, nodata_counts = area_mask, [0] * len(stack.rasters)
    if nodata_mask is not None:
        valid_mask = np.ones(window.size, bool) if area_mask is None else area_mask.copy()
        for raster_index, band_indices in stack.group_bands_by_raster().items():
            raster_nodata = nodata_mask[band_indices].any(axis=0).ravel()
            nodata_counts[raster_index] = int(
                np.count_nonzero(raster_nodata if area_mask is None else raster_nodata & area_mask)
            )
            valid_mask &= ~raster_nodata
    pixel_indices = None if valid_mask is None or valid_mask.all() else np.flatnonzero(valid_mask)
    labels, probabilities, reliability = block_predictor.predict_block(
        block, pixel_indices, outputs != [MapOutput.CLASSES]
    )
    label_image = scatter_pixels(labels[None], pixel_indices, window, class_count + 1)
    layers = {}
    if MapOutput.CLASSES in outputs:
        layers[MapOutput.CLASSES] = coding.encode_labels(label_image)
    if probabilities is not None:
        probabilities[:, np.isnan(probabilities[0])] = _PROBABILITY_NODATA
        float_outputs = {MapOutput.PROBABILITIES: probabilities, MapOutput.RELIABILITY: reliability}
        if MapOutput.CONFIDENCE in outputs:
            float_outputs[MapOutput.CONFIDENCE] = compute_confidence(labels, probabilities)
        for output, rows in float_outputs.items():
            if output in outputs and rows is not None:
                layers[output] = scatter_pixels(
                    np.atleast_2d(rows), pixel_indices, window, _PROBABILITY_NODATA
                )
    out_of_range_count = (
        count_out_of_range(gather_pixels(values, pixel_indices)) if count_out_of_range else 0
    )
    counts: list[Any] = [len(labels), 0, out_of_range_count, *nodata_counts]
    if labels.max(initial=0) >= class_count:
        counts[0] = np.count_nonzero(labels <= class_count)
        counts[1] = np.count_nonzero(labels == class_count)
    return BlockResult(window, label_image[0], layers, np.array(counts))
