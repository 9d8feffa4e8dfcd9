"""Describe the objects of a segmentation or a thematic map, as polygons."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import ThematicaError
from ..feedback import Feedback
from ..legend import MapClass
from ..objects.describer import ObjectDescriber
from ..objects.label_image import Strip
from ..options.common import RunOptions
from ..raster.grid import Window
from ..raster.source import RasterSource
from ..raster.thematic import ThematicMap
from ..raster.writer import MapCoding, RasterWriter
from ..runtime.array_store import ArrayStore
from ..runtime.parallel import resolve_thread_count
from ..tables import Table
from ..vector.geopackage import write_features


@dataclass(frozen=True)
class DescribeResult:
    """`table` holds the polygons if they were requested but not written to a GeoPackage."""

    object_count: int
    table: Table | None


def describe_objects(
    source: RasterSource,
    *,
    legend: Sequence[MapClass] = (),
    imagery_sources: Sequence[RasterSource] = (),
    vote_source: RasterSource | None = None,
    vote_legend: Sequence[MapClass] = (),
    include_polygons: bool = True,
    output_path: str | os.PathLike[str] = "",
    output_map_path: str | os.PathLike[str] | None = None,
    spool_path: str | os.PathLike[str] = "",
    options: RunOptions | None = None,
    feedback: Feedback | None = None,
    strip_height: int = 0,
) -> DescribeResult:
    """Measure each 4-connected region of equal values in `source`. Nodata forms no object.

    Args:
        source: A segmentation or a thematic map.
        legend: Classes of `source` that its file does not store.
        imagery_sources: Bands whose mean and standard deviation are measured in each object.
        vote_source: A thematic map. Each object takes the class of most of its pixels.
        vote_legend: Classes of `vote_source` that its file does not store.
        include_polygons: False skips the polygons, for a run that only writes `output_map_path`.
        output_path: A GeoPackage for the polygons. With any other path, they are returned.
        output_map_path: A raster of each object's voted class.
        spool_path: A new SQLite file to hold the returned rows; by default a temporary one.
        options: The thread count.
        feedback: Receives progress and messages.
        strip_height: Overrides the rows in a strip, and does not affect the result.
    """
    options, feedback = options or RunOptions(), feedback or Feedback()
    if output_map_path is not None and vote_source is None:
        raise ThematicaError("OUTPUT_MAP needs MAP, the pixel map that the objects vote on.")
    with tempfile.TemporaryFile() as file:
        describer = ObjectDescriber(
            source,
            ArrayStore(file),
            resolve_thread_count(options.thread_count),
            feedback,
            legend=legend,
            imagery_sources=imagery_sources,
            vote_source=vote_source,
            vote_legend=vote_legend,
            include_relations=include_polygons,
            strip_height=strip_height,
        )
        if output_map_path is not None and describer.vote_map:
            _write_object_map(
                os.fspath(output_map_path),
                describer,
                describer.vote_map,
                feedback.slice_progress(0.3, 0.35),
            )
        table = None
        if include_polygons:
            schema = Table(describer.columns, (), describer.grid.crs, "Polygon")
            write_rows = partial(describer.write_rows, feedback=feedback.slice_progress(0.35, 0.9))
            table = write_features(
                os.fspath(output_path), os.fspath(spool_path), schema, write_rows
            )
    return DescribeResult(describer.objects.object_count, table)


def _write_object_map(
    path: str, describer: ObjectDescriber, vote_map: ThematicMap, feedback: Feedback
) -> None:
    coding, objects = MapCoding.from_classes(vote_map.classes), describer.objects
    codes = coding.values[describer.object_labels]
    unclassified_entries = (
        [coding.unclassified] if (describer.object_labels == len(vote_map.classes)).any() else []
    )

    def encode_strip(strip: Strip) -> tuple[Window, np.ndarray]:
        return strip.window, codes.take(strip.to_label_image())[None]

    with RasterWriter(
        path, objects.loop, vote_map.stack.band_infos, codes.dtype, coding.values[-1]
    ) as writer:
        writer.legend = [*vote_map.classes, *unclassified_entries]
        writer.set_colors(writer.legend)
        for window, values in objects.map_strips(encode_strip, feedback):
            writer.write_window(window, values)
