"""An `InputReader` for Processing's parameter values, which may be layers of a project."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsRasterLayer,
    QgsRectangle,
)

from ....core.jobs.inputs.extents import build_extent_error, parse_extent
from ....core.jobs.inputs.reader import Extent, Input, Legend, OpenVector
from ....core.vector.sources import LayerRequest
from ..context import ParameterValues, create_input_feedback
from .feature_source import QgisFrame
from .layer_sources import parse_data_source
from .legends import read_layer_legend
from .rasters import build_raster_input, get_imagery_frame, map_layers
from .vector_sources import open_vector


class QgisInputReader:
    """Its methods use layers, so they must be called on the layers' own thread."""

    def __init__(self, parameter_values: ParameterValues, feedback: QgsProcessingFeedback) -> None:
        self._values, self._processing_feedback = parameter_values, feedback
        self.feedback = create_input_feedback(feedback)

    def get_value(self, name: str) -> Any:
        """Return the parameter's value; ``None`` if it is blank."""
        return self._values.get_value(name)

    def get_file_path(self, name: str) -> str:
        """Return the value of a file parameter as a path."""
        return str(self._values.read_as("File", name))

    def open_vector(self, request: LayerRequest, value: Any = None) -> OpenVector:
        """Open the value of `request.parameter`, or `value` if that is one entry of its list."""
        return open_vector(self._values, request, value, self._processing_feedback)

    def build_raster_input(self, name: str) -> Input | None:
        """Return the parameter's rasters as a list of `RasterSource` fields; ``None`` if blank."""
        return build_raster_input(self._values, name, self._processing_feedback)

    def build_extent_input(self, name: str) -> Input | None:
        """Return the parameter's `Extent`; ``None`` if blank."""
        if (value := self.get_value(name)) is None:
            return None
        # QGIS would give coordinates without a CRS that of the project.
        if isinstance(value, str) and (extent := parse_extent(value)):
            return Input.from_value(extent)
        box, crs = self._values.read_as("Extent", name), self._values.read_as("ExtentCrs", name)
        if box.isNull():
            raise build_extent_error(name, value)
        wkt = "" if type(value) is QgsRectangle else crs.toWkt(Qgis.CrsWktVariant.PreferredGdal)
        bounds = box.xMinimum(), box.xMaximum(), box.yMinimum(), box.yMaximum()
        layer = self._values.read_as("Layer", name)
        sources = parse_data_source(layer.providerType(), layer.source()) if layer else []
        return Input.from_value(Extent(wkt, bounds), sources)

    def read_legends(self, name: str, *, single_band_only: bool = False) -> list[Legend]:
        """Return the legend that QGIS shows for each of the parameter's rasters."""

        def read_legend(layer: QgsRasterLayer, context: QgsProcessingContext) -> Legend:
            is_skipped = single_band_only and layer.bandCount() != 1
            return [] if is_skipped else read_layer_legend(layer, context)

        return map_layers(self._values, name, read_legend, lambda product: [])

    def get_imagery_frame(self) -> QgisFrame:
        """Return the CRS and extent of the first raster of INPUT."""
        return get_imagery_frame(self._values)
