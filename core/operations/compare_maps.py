"""Compare two thematic maps: what changed, and which is the more accurate."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import limits
from ..accuracy.change import ChangeMatrix
from ..accuracy.maps import MapReader
from ..accuracy.mcnemar import PairedTest
from ..accuracy.overlay import MapOverlay
from ..accuracy.paired_test import run_paired_test
from ..accuracy.transitions import NO_CHANGE, format_transition
from ..accuracy.unlabeled import clear_unlabeled_features
from ..bands import BandInfo
from ..errors import ThematicaError
from ..feedback import Feedback
from ..legend import MapClass, assign_colors
from ..options.accuracy import MapPairOptions
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Window
from ..raster.source import RasterSource
from ..raster.writer import MapCoding, RasterWriter
from ..report.comparison import render_map_comparison_report
from ..runtime.parallel import resolve_thread_count
from ..vector.labels import LabeledGeometries


@dataclass(frozen=True)
class MapComparisonResult:
    """The cross-tabulation of the maps, and their paired test if there was a reference layer."""

    change: ChangeMatrix
    paired_test: PairedTest | None


def compare_maps(
    first_source: RasterSource,
    second_source: RasterSource,
    *,
    first_legend: Sequence[MapClass] = (),
    second_legend: Sequence[MapClass] = (),
    reference: LabeledGeometries | None = None,
    output_path: str | os.PathLike[str] | None = None,
    report_path: str | os.PathLike[str] | None = None,
    options: MapPairOptions | None = None,
    feedback: Feedback | None = None,
) -> MapComparisonResult:
    """Cross-tabulate two maps on the first one's grid, where both have data.

    The legends give classes that the files do not store. `reference` is in the first map's CRS.
    `output_path` receives a map of the transitions, and `report_path` an HTML report.
    """
    options, feedback = options or MapPairOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    overlay = MapOverlay.from_sources(
        (first_source, list(first_legend)),
        (second_source, list(second_legend)),
        options.match_classes,
        thread_count,
        feedback.slice_progress(0, 0.3),
    )
    maps = MapReader(overlay.first, thread_count), MapReader(overlay.second, thread_count)
    paired_test = None
    if reference:
        reference = clear_unlabeled_features(reference, overlay.classes, feedback)
        paired_test = run_paired_test(overlay, maps, reference, feedback.slice_progress(0.3, 0.4))
        feedback.log_info(paired_test.conclusion)

    change = ChangeMatrix(
        overlay.classes,
        *overlay.cross_tabulate(
            thread_count, feedback.slice_progress(0.4, 0.6), maps[0].pixel_areas
        ),
    )
    if not change.pixel_counts[:-1, :-1].any():
        raise ThematicaError(
            f"No pixel has a class in both '{overlay.first.name}' and '{overlay.second.name}'."
        )
    feedback.log_info(
        f"The maps differ over {change.changed_fraction:.1%} of the area that both classify."
    )
    if change.unclassified_fraction:
        feedback.log_info(
            "Unclassified in either map, and so not compared: "
            f"{change.unclassified_fraction:.1%} of the area that both cover."
        )
    if output_path is not None:
        _write_change_map(
            os.fspath(output_path),
            overlay,
            change,
            thread_count,
            feedback.slice_progress(0.6, 0.85),
        )
    if report_path is not None:
        previews = [map_reader.build_preview(Feedback()) for map_reader in maps]
        page = render_map_comparison_report(maps, previews, change, paired_test, feedback.messages)
        Path(report_path).write_text(page, encoding="utf-8")
    return MapComparisonResult(change, paired_test)


def _write_change_map(
    path: str, overlay: MapOverlay, change: ChangeMatrix, thread_count: int, feedback: Feedback
) -> None:
    transitions = change.transitions
    if len(transitions) >= limits.MAX_CLASSES:
        raise ThematicaError(
            f"OUTPUT would have {len(transitions) + 1:,} kinds of change, and the limit is "
            f"{limits.MAX_CLASSES} classes; leave it out, and use OUTPUT_CHANGES."
        )
    names = [entry.name for entry in change.legend_entries]
    change_classes = [
        MapClass(code, format_transition(names[from_index], names[to_index]))
        for code, (from_index, to_index) in enumerate(transitions, start=1)
    ]
    # A class's conventional color would mislead for a change that only mentions it.
    palette = assign_colors([MapClass(code, str(code)) for code in range(len(change_classes))])
    legend = [MapClass(0, NO_CHANGE, "#eeeeee")]
    legend += [
        MapClass(entry.code, entry.name, palette_entry.color, has_generated_code=True)
        for entry, palette_entry in zip(change_classes, palette, strict=True)
    ]
    values = MapCoding.from_classes(legend).values
    codes = np.full((len(names) + 1,) * 2, values[-1])
    codes[:-2, :-2] = change.change_codes[:-1, :-1]
    lookup = codes[overlay.label_lookups[0][:, None], overlay.label_lookups[1]]

    def encode_block(block: Block) -> tuple[Window, np.ndarray]:
        first_labels, second_labels = overlay.read_labels(block)
        block_codes = lookup.take(first_labels.astype(np.intp) * lookup.shape[1] + second_labels)
        return block.window, block_codes.reshape(block.pixels.values.shape)

    loop = BlockLoop(overlay.first.stack, thread_count, 16)
    with RasterWriter(
        path, loop, [BandInfo("Change", "Change")], values.dtype, values[-1]
    ) as writer:
        writer.set_colors(legend)
        writer.legend = legend
        for window, block_codes in loop.map_blocks(encode_block, feedback):
            writer.write_window(window, block_codes)
