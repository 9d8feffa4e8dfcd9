"""Draw a probability sample of a thematic map's pixels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..accuracy.maps import MapReader
from ..accuracy.matrix import convert_nan_to_none
from ..accuracy.planning import (
    draw_ranks,
)
from ..feedback import Feedback
from ..legend import MapClass
from ..options.accuracy import DesignOptions
from ..pipeline.sample_plan import build_sample_plan
from ..raster.source import RasterSource
from ..raster.thematic import ThematicMap
from ..report.sample_design import SamplePlan, render_sample_report
from ..runtime.parallel import resolve_thread_count
from ..tables import Table


@dataclass(frozen=True)
class DesignResult:
    """A sample of pixel centers, in random order. Each array has one value for each point.

    Attributes:
        plan: The strata, their sizes and point counts, and the expected standard error.
        stratum_indices: Indices into `plan.strata`.
        x: Map coordinates in `crs`, as is `y`.
        pixel_hectares: The area of the point's pixel; NaN without a CRS.
        crs: The map's WKT, possibly empty.
    """

    plan: SamplePlan
    stratum_indices: np.ndarray
    x: np.ndarray
    y: np.ndarray
    pixel_hectares: np.ndarray
    crs: str

    def build_table(self) -> Table:
        """Return the points with their design, and an empty `class` field to be labeled."""
        # Field names have at most ten characters, for shapefiles.
        columns = {"point": "int", "class": "str", "stratum": "int", "strat_name": "str"}
        columns |= {"weight": "float", "stratum_px": "int", "stratum_ha": "float"}
        columns |= {"total_px": "int", "pixel_ha": "float", "x": "float", "y": "float"}
        plan, total_pixel_count = self.plan, int(self.plan.pixel_counts.sum())
        strata = zip(
            plan.strata,
            plan.point_counts.tolist(),
            plan.pixel_counts.tolist(),
            plan.hectares,
            strict=True,
        )
        stratum_cells = [
            [
                stratum.code,
                stratum.name,
                pixel_count / point_count,
                pixel_count,
                convert_nan_to_none(hectares),
                total_pixel_count,
            ]
            for stratum, point_count, pixel_count, hectares in strata
        ]
        points = zip(self.stratum_indices, self.pixel_hectares, self.x, self.y, strict=True)
        rows = (
            [number, None, *stratum_cells[index], convert_nan_to_none(hectares), x, y]
            for number, (index, hectares, x, y) in enumerate(points, start=1)
        )
        return Table(columns, rows, self.crs)


def design_sample(
    source: RasterSource,
    *,
    legend: Sequence[MapClass] = (),
    report_path: str | os.PathLike[str] | None = None,
    options: DesignOptions | None = None,
    feedback: Feedback | None = None,
) -> DesignResult:
    """Draw a simple or stratified random sample of the map's valid pixels, without replacement.

    `legend` gives classes that the file does not store. `report_path` receives an HTML report.
    """
    options, feedback = options or DesignOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    input_map = ThematicMap(source, legend, thread_count, feedback.slice_progress(0, 0.3))
    map_reader = MapReader(input_map, thread_count)
    plan, label_to_stratum = build_sample_plan(map_reader, options, feedback)

    rng = np.random.default_rng(options.seed)
    ranks = draw_ranks(plan.pixel_counts, plan.point_counts, rng)
    pixel_indices = np.concatenate(
        map_reader.locate_ranked_pixels(ranks, label_to_stratum, feedback.slice_progress(0.3, 0.8))
    )
    # In random order, so that whoever labels them cannot infer the stratum and may stop early.
    order = rng.permutation(len(pixel_indices))
    pixel_indices = pixel_indices[order]
    stratum_indices = np.repeat(np.arange(len(ranks)), plan.point_counts)[order]
    if report_path is not None:
        preview = map_reader.build_preview(feedback.slice_progress(0.8, 0.99))
        page = render_sample_report(map_reader, plan, preview, pixel_indices, feedback.messages)
        Path(report_path).write_text(page, encoding="utf-8")
    x, y = input_map.grid.get_pixel_centers(pixel_indices)
    pixel_hectares = map_reader.compute_pixel_hectares(pixel_indices)
    return DesignResult(plan, stratum_indices, x, y, pixel_hectares, input_map.grid.crs)
