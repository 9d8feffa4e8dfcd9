"""Convert raster layers to sources that the worker's GDAL can open."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterBlockFeedback,
    QgsRasterDataProvider,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsRasterRange,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt

from ....core.errors import ThematicaError
from ....core.jobs.inputs.extents import get_raster_extent
from ....core.jobs.inputs.rasters import (
    build_gdal_input,
    build_open_error,
    check_subdatasets,
    derive_raster_names,
    list_products,
    open_raster,
    resolve_header,
)
from ....core.jobs.inputs.reader import Input
from ....core.outputs.staging import Staging
from ....core.runtime.descriptors import has_free_descriptors
from ..context import ParameterValues, create_input_feedback, raise_if_canceled
from .feature_source import QgisFrame
from .layer_sources import parse_data_source

if TYPE_CHECKING:
    from ....core.jobs.inputs.products import ProductEntry

Result = TypeVar("Result")
# Each loaded layer keeps a file open, so a longer list of paths is loaded one layer at a time.
_MAX_LOADED_LAYERS = 32
# For the other inputs, the members of a VRT, the outputs and the pipes to the worker.
_MIN_FREE_DESCRIPTORS = 160


def map_layers(
    parameter_values: ParameterValues,
    name: str,
    function: Callable[[QgsMapLayer, QgsProcessingContext], Result],
    product_function: Callable[[ProductEntry], Result],
) -> list[Result]:
    """Apply `function` to each of the parameter's layers, which it must not keep a reference to.

    Its second argument is the context that holds the layer. A layer that cannot be loaded raises
    `ThematicaError`, where QGIS would silently omit it. A satellite product is not a layer, and
    goes to `product_function` instead.
    """
    entries = _get_entries(parameter_values, name)
    results: list[Result] = []
    for entry in entries:
        if products := _list_products(entry):
            results += map(product_function, products)
            continue
        entry_values = parameter_values
        if len(entries) > _MAX_LOADED_LAYERS and _needs_loading(parameter_values, entry):
            entry_values = replace(parameter_values, context=QgsProcessingContext())
            entry_values.context.copyThreadSafeSettings(parameter_values.context)
        results += [
            function(layer, entry_values.context)
            for layer in _load_entry(entry_values, name, entry)
        ]
    return results


def truncate_raster_lists(parameter_values: ParameterValues) -> dict[str, Any]:
    """Return the start of each long raster list, for QGIS's validation, which loads all it gets.

    qgis_process has already loaded those layers, so they are closed if descriptors are scarce.
    """
    long_lists = {
        name: entries
        for name in parameter_values.parameters
        if _is_raster_parameter(parameter_values, name)
        and len(entries := _get_entries(parameter_values, name)) > _MAX_LOADED_LAYERS
    }
    if long_lists and not has_free_descriptors(_MIN_FREE_DESCRIPTORS):
        sources = {
            entry for entries in long_lists.values() for entry in entries if isinstance(entry, str)
        }
        store = parameter_values.context.temporaryLayerStore()
        store.removeMapLayersById(
            [key for key, layer in store.mapLayers().items() if layer.source() in sources]
        )
    return {name: entries[:1] for name, entries in long_lists.items()}


def build_product_placeholders(parameter_values: ParameterValues) -> dict[str, Any]:
    """Return a valid value for each raster parameter that QGIS's check cannot load itself."""
    placeholders: dict[str, Any] = {}
    for name in parameter_values.parameters:
        if _is_raster_parameter(parameter_values, name) and any(
            isinstance(entry, str) and (_list_products(entry) or resolve_header(entry) != entry)
            for entry in _get_entries(parameter_values, name)
        ):
            is_list = parameter_values.algorithm.parameterDefinition(name).type() == "multilayer"
            placeholders[name] = [QgsRasterLayer()] if is_list else QgsRasterLayer()
    return placeholders


def build_raster_input(
    parameter_values: ParameterValues, name: str, feedback: QgsProcessingFeedback
) -> Input | None:
    """Return the parameter's rasters, with what the user changed in their layers."""

    def describe_layer(layer: QgsMapLayer, context: QgsProcessingContext) -> Input:
        if not isinstance(layer, QgsRasterLayer):
            raise ThematicaError(f"{name}: '{layer.name()}' is not a raster.")
        return _build_layer_input(layer, context.transformContext(), feedback)

    return Input.from_inputs(
        map_layers(parameter_values, name, describe_layer, lambda product: product.to_input())
    )


def get_imagery_frame(parameter_values: ParameterValues) -> QgisFrame:
    """Return the CRS and extent of the first raster of INPUT. A swath's extent is empty."""
    crs, extent = QgsCoordinateReferenceSystem(), QgsRectangle()
    entries = _get_entries(parameter_values, "INPUT")
    if entries and (products := _list_products(entries[0])):
        wkt, (min_x, max_x, min_y, max_y) = get_raster_extent(products[0].open_band_file())
        crs = QgsCoordinateReferenceSystem.fromWkt(wkt)
        extent = QgsRectangle(min_x, min_y, max_x, max_y)
    elif entries:
        layer = _load_entry(parameter_values, "INPUT", entries[0])[0]
        if swath_crs := _get_swath_crs(layer):
            crs = QgsCoordinateReferenceSystem.fromWkt(swath_crs)
        else:
            crs, extent = layer.crs(), layer.extent()
    return QgisFrame(crs, extent, parameter_values.context.transformContext())


def _get_entries(parameter_values: ParameterValues, name: str) -> list[Any]:
    value = parameter_values.get_value(name)
    return value if isinstance(value, list) else [value] * (value is not None)


def _list_products(entry: Any) -> list[ProductEntry]:
    return list_products(entry) if isinstance(entry, str) else []


def _is_raster_parameter(parameter_values: ParameterValues, name: str) -> bool:
    definition = parameter_values.algorithm.parameterDefinition(name)
    parameter_type = definition.type() if definition else None
    return parameter_type == "raster" or (
        parameter_type == "multilayer"
        and definition.layerType() == Qgis.ProcessingSourceType.Raster
    )


def _needs_loading(parameter_values: ParameterValues, entry: Any) -> bool:
    """Return whether `entry` is a source string that names no layer in the project or context."""
    return (
        isinstance(entry, str)
        and QgsProcessingUtils.mapLayerFromString(entry, parameter_values.context, False) is None
    )


def _load_entry(parameter_values: ParameterValues, name: str, entry: Any) -> list[QgsMapLayer]:
    is_raster_source = isinstance(entry, str) and _is_raster_parameter(parameter_values, name)
    layers = _load_as_raster(parameter_values, name, entry) if is_raster_source else []
    layers = layers or parameter_values.algorithm.parameterAsLayerList(
        {name: entry}, name, parameter_values.context
    )
    if not layers or not all(layer.isValid() for layer in layers):
        raise build_open_error(name, entry.name() if isinstance(entry, QgsMapLayer) else entry)
    return layers


def _get_swath_crs(layer: QgsMapLayer) -> str | None:
    """Return the WKT of a layer that only geolocation arrays locate, which QGIS ignores."""
    if layer.providerType() != "gdal":
        return None
    if layer.extent() != QgsRectangle(0, -layer.height(), layer.width(), 0):
        return None
    # It imports numpy, which would slow the start of every other run.
    from ....core.raster.georeferencing import get_geolocation_crs

    dataset = open_raster(layer.source().partition("|")[0])
    return get_geolocation_crs(dataset) if dataset else None


def _load_as_raster(parameter_values: ParameterValues, name: str, text: str) -> list[QgsMapLayer]:
    """Load as a raster, since QGIS prefers a GeoPackage's vectors and a NetCDF file's mesh."""
    hint = QgsProcessingUtils.LayerHint.Raster
    source = resolve_header(text)
    layer = QgsProcessingUtils.mapLayerFromString(source, parameter_values.context, True, hint)
    if layer is not None:
        return [layer]
    check_subdatasets(name, text)
    return []


def _build_layer_input(
    layer: QgsRasterLayer,
    transform_context: QgsCoordinateTransformContext,
    feedback: QgsProcessingFeedback,
) -> Input:
    provider, registry = layer.dataProvider(), QgsProviderRegistry.instance()
    source: dict[str, Any] = {"name": layer.name()}
    if layer.crs() != provider.crs():
        source["crs"] = layer.crs().toWkt(Qgis.CrsWktVariant.PreferredGdal)
    bands = range(1, layer.bandCount() + 1)
    source["nodata"] = [
        [band, *_to_inclusive_bounds(nodata_range)]
        for band in bands
        for nodata_range in provider.userNoDataValues(band)
    ]

    if layer.providerType() != "gdal":
        if not provider.xSize():
            raise ThematicaError(
                f"'{layer.name()}' has no pixel grid of its own; export it to a GeoTIFF first."
            )
        provider_clone = provider.clone()
        return Input(
            lambda staging: (
                source
                | {
                    "uri": _export_provider_raster(
                        provider_clone, transform_context, staging, feedback
                    )
                }
            ),
            parse_data_source(layer.providerType(), layer.source()),
        )

    parts = registry.decodeUri("gdal", layer.source())
    source["options"] = parts.pop("openOptions", [])
    source["keep_nodata"] = [
        band
        for band in bands
        if provider.sourceHasNoDataValue(band) and not provider.useSourceNoDataValue(band)
    ]
    path = parts.get("path", "")
    source |= derive_raster_names(
        layer.name(), parts.get("vsiSuffix") or path, parts.get("layerName") or ""
    )
    uri = (
        provider.dataSourceUri(True) if parts.get("authcfg") else registry.encodeUri("gdal", parts)
    )
    return build_gdal_input(source, path, uri, create_input_feedback(feedback))


def _to_inclusive_bounds(nodata_range: QgsRasterRange) -> tuple[float, float]:
    """Return a nodata range as inclusive bounds. QGIS marks an open end with NaN."""
    low = -math.inf if math.isnan(nodata_range.min()) else nodata_range.min()
    high = math.inf if math.isnan(nodata_range.max()) else nodata_range.max()
    bounds_types = QgsRasterRange.BoundsType
    if nodata_range.bounds() in (bounds_types.IncludeMax, bounds_types.Exclusive):
        low = math.nextafter(low, math.inf)
    if nodata_range.bounds() in (bounds_types.IncludeMin, bounds_types.Exclusive):
        high = math.nextafter(high, -math.inf)
    return low, high


def _export_provider_raster(
    provider: QgsRasterDataProvider,
    transform_context: QgsCoordinateTransformContext,
    staging: Staging,
    feedback: QgsProcessingFeedback,
) -> str:
    """Write a layer that only QGIS can read to a GeoTIFF. This takes ownership of `provider`."""
    path, pipe, progress = (
        str(staging.allocate_scratch_path(".tif")),
        QgsRasterPipe(),
        QgsRasterBlockFeedback(),
    )
    # A clone of a virtual raster's clone computes nothing, and returns uninitialised memory.
    pipe.set(provider)
    feedback.canceled.connect(progress.cancel, Qt.ConnectionType.DirectConnection)
    write_result = QgsRasterFileWriter(path).writeRaster(
        pipe,
        provider.xSize(),
        provider.ySize(),
        provider.extent(),
        provider.crs(),
        transform_context,
        progress,
    )
    raise_if_canceled(feedback)
    if write_result != Qgis.RasterFileWriterResult.Success:
        cause = " ".join(progress.errors()) or "is the disk full?"
        raise ThematicaError(f"A {provider.name()} layer could not be copied to a file: {cause}")
    return path
