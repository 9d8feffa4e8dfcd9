"""Composites and time series."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.series import CompositeOptions, TimeSeriesOptions
from ..inputs.reader import Input, InputReader
from .base import AlgorithmDeclaration, Parameter
from .outputs import create_count_output, create_raster_output
from .parameters import create_quality_parameter, create_raster_list_parameter

_KEYWORDS = "time series", "multitemporal", "cloud", "dates", "sentinel", "landsat", "modis"


class _SeriesDeclaration(AlgorithmDeclaration):
    output_label: str
    output_help: str

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield create_raster_list_parameter(
            "INPUT",
            "Dated imagery",
            "Products, scenes, band files or cubes, in any order. They may differ in footprint "
            "and CRS. Scenes of one day are merged.",
        )
        yield create_quality_parameter(advanced=False)
        yield Parameter(
            "GRID",
            "raster",
            "Align to",
            "The output takes this raster's CRS, extent and pixels. Left blank, it has the first "
            "scene's pixels, and covers all the scenes.",
            is_optional=True,
            is_advanced=True,
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output("OUTPUT", self.output_label, self.output_help)
        yield create_count_output(advanced=False)

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {name: reader.build_raster_input(name) for name in ("INPUT", "QUALITY", "GRID")}


class Composite(_SeriesDeclaration):
    algorithm_id = job_kind = "composite"
    title = "Cloud-free composite"
    group_key = "Prepare"
    help_text = (
        "Combines the clear observations of a time series into one image, or one for each month, "
        "season or year: their median or a percentile, their medoid, or the greenest."
    )
    keywords = (*_KEYWORDS, "composite", "mosaic", "median", "percentile", "medoid", "greenest")
    option_classes = (CompositeOptions,)
    output_label, output_help = "Composite", "The bands of a scene, for each period in turn."


class TimeSeries(_SeriesDeclaration):
    algorithm_id = job_kind = "timeseries"
    title = "Regular time series and metrics"
    group_key = "Features"
    help_text = (
        "Fills the gaps that cloud leaves in a time series by linear interpolation, at regular "
        "dates, and optionally smooths it. With METRICS it writes summaries instead, such as "
        "percentiles, the amplitude, harmonics and the date of the peak."
    )
    keywords = (*_KEYWORDS, "gap", "interpolate", "smooth", "phenology", "harmonic", "savitzky")
    option_classes = (TimeSeriesOptions,)
    output_label, output_help = "Series", "The bands of a scene, for each date or metric in turn."
