"""An `InputReader` for parameters that are paths, which needs only GDAL."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from osgeo import gdal

from ...feedback import Feedback
from ...raster.georeferencing import get_geolocation_crs, warp_to_map
from ...vector.data_source import Source
from ...vector.ogr_source import OgrFeatureSource, OgrFrame
from ...vector.saved_styles import read_raster_legend, read_style_file
from ...vector.sources import LayerRequest
from .extents import build_extent_error, get_raster_extent, parse_extent
from .rasters import (
    build_gdal_input,
    build_legend,
    build_open_error,
    check_subdatasets,
    derive_raster_names,
    list_products,
    list_raster_files,
    open_raster,
    resolve_header,
)
from .reader import Extent, Input, Legend, OpenVector, get_entries, get_text

if TYPE_CHECKING:
    from .products import ProductEntry


class _RasterUri(NamedTuple):
    """A raster's data source string, parsed as QGIS's GDAL provider does."""

    dataset_name: str
    path: str
    layer_name: str
    open_options: list[str]

    @classmethod
    def from_text(cls, text: str) -> _RasterUri:
        dataset_name, *open_options = text.split("|option:")
        table = re.fullmatch(r"GPKG:(.+\.\w+):([^:]+)", dataset_name)
        path, layer_name = table.groups() if table else (dataset_name, "")
        return cls(dataset_name, path, layer_name, open_options)


class FileInputReader:
    """Reads parameter `values`, in which an input is a string or a list of strings."""

    def __init__(self, values: Mapping[str, Any], feedback: Feedback) -> None:
        self._values, self.feedback = values, feedback
        self._rasters: dict[str, list[_RasterUri | ProductEntry]] = {}

    def get_value(self, name: str) -> Any:
        """Return the parameter's value; ``None`` if it is blank."""
        value = self._values.get(name)
        return None if isinstance(value, (str, list)) and not value else value

    def get_file_path(self, name: str) -> str:
        """Return the value of a file parameter."""
        return str(self._values[name])

    def open_vector(self, request: LayerRequest, value: Any = None) -> OpenVector:
        """Open the value of `request.parameter`, or `value` if that is one entry of its list."""
        source = OgrFeatureSource(value or self._values[request.parameter], request, self.feedback)
        return OpenVector(source, [Source(source.path, source.layer_name)])

    def build_raster_input(self, name: str) -> Input | None:
        """Return the parameter's rasters as a list of `RasterSource` fields; ``None`` if blank."""
        inputs = [
            build_gdal_input(_describe_raster(name, uri), uri.path, uri.dataset_name, self.feedback)
            if isinstance(uri, _RasterUri)
            else uri.to_input()
            for uri in self._list_rasters(name)
        ]
        return Input.from_inputs(inputs)

    def build_extent_input(self, name: str) -> Input | None:
        """Return the parameter's `Extent`; ``None`` if blank."""
        if not (text := get_text(self, name)):
            return None
        if extent := parse_extent(text):
            return Input.from_value(extent)
        uri = _RasterUri.from_text(text)
        if (dataset := open_raster(uri.dataset_name)) and dataset.RasterCount:
            return Input.from_value(get_raster_extent(dataset), [Source(uri.path)])
        if not gdal.VSIStatL(text.partition("|")[0]):
            raise build_extent_error(name, text)
        source = OgrFeatureSource(text, LayerRequest(name), self.feedback)
        extent = Extent(source.crs, source.get_bounds())
        return Input.from_value(extent, [Source(source.path, source.layer_name)])

    def describe_rasters(self, name: str) -> tuple[list[dict[str, Any]], list[str]]:
        """Return the `RasterSource` fields of each raster for this process, and all their files."""
        entries, files = [], []
        for uri in self._list_rasters(name):
            if isinstance(uri, _RasterUri):
                entries.append(_describe_raster(name, uri))
                files += [uri.path, *list_raster_files(uri.dataset_name)]
            else:
                entries.append(uri.to_fields())
                files += uri.product.paths
        return entries, files

    def read_legends(self, name: str, *, single_band_only: bool = False) -> list[Legend]:
        """Return the legend of each of the parameter's rasters, from the style file beside it."""
        legends = []
        for uri in self._list_rasters(name):
            style = read_style_file(uri.path) if isinstance(uri, _RasterUri) else None
            if style is None or (single_band_only and _require_raster(name, uri).RasterCount != 1):
                legends.append(build_legend([]))
            else:
                legends.append(build_legend(read_raster_legend(style)))
        return legends

    def get_imagery_frame(self) -> OgrFrame:
        """Return the CRS and extent of the first raster of INPUT."""
        if not (uris := self._list_rasters("INPUT")):
            return OgrFrame("")
        dataset = _require_raster("INPUT", uris[0])
        if swath_crs := get_geolocation_crs(dataset):
            return OgrFrame(swath_crs)
        try:
            mapped = warp_to_map(dataset, has_crs_override=False) or dataset
        except RuntimeError:
            # The job reports why the raster cannot be georeferenced.
            return OgrFrame("")
        return OgrFrame(*get_raster_extent(mapped))

    def _list_rasters(self, name: str) -> list[_RasterUri | ProductEntry]:
        if name not in self._rasters:
            rasters: list[_RasterUri | ProductEntry] = []
            for text in get_entries(self, name):
                rasters += list_products(text) or [_RasterUri.from_text(resolve_header(text))]
            self._rasters[name] = rasters
        return self._rasters[name]


def _describe_raster(name: str, uri: _RasterUri) -> dict[str, Any]:
    _require_raster(name, uri)
    names = derive_raster_names("", uri.path, uri.layer_name)
    return {**names, "uri": uri.dataset_name, "options": uri.open_options}


def _require_raster(name: str, uri: _RasterUri | ProductEntry) -> gdal.Dataset:
    if not isinstance(uri, _RasterUri):
        return uri.open_band_file()
    dataset = open_raster(uri.dataset_name, uri.open_options)
    if dataset is None or not dataset.RasterCount:
        check_subdatasets(name, uri.dataset_name)
        raise build_open_error(name, uri.dataset_name)
    return dataset
