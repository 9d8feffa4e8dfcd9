"""The files and database tables that a vector layer reads."""

from __future__ import annotations

from qgis.core import (
    QgsDataSourceUri,
    QgsProviderRegistry,
    QgsRasterDataProvider,
    QgsVectorLayer,
    QgsVirtualLayerDefinition,
)
from qgis.PyQt.QtCore import QUrl

from ....core.vector.data_source import Source


def list_layer_sources(layer: QgsVectorLayer | None) -> list[Source]:
    """Return the layer's own source, followed by those of the layers joined to it."""
    if layer is None:
        return []
    layers = [layer, *filter(None, (join.joinLayer() for join in layer.vectorJoins()))]
    return [
        source
        for member in layers
        for source in parse_data_source(member.providerType(), member.source())
    ]


def parse_data_source(provider: str, uri: str) -> list[Source]:
    """Return what a data source reads: nothing for a memory layer, several for a virtual layer."""
    if provider == "virtualraster":
        rasters = QgsRasterDataProvider.decodeVirtualRasterProviderUri(uri)[0].rInputLayers
        return [
            source
            for raster in rasters
            for source in parse_data_source(raster.provider, raster.uri)
        ]
    if provider == "virtual":
        members = QgsVirtualLayerDefinition.fromUrl(QUrl.fromEncoded(uri.encode())).sourceLayers()
        return [
            source
            for member in members
            for source in parse_data_source(member.provider(), member.source())
        ]
    parts = QgsProviderRegistry.instance().decodeUri(provider, uri)
    if path := parts.get("path"):
        name = parts.get("layerName") or ""
        has_index = provider == "ogr" and not name
        return [Source(path, name, int(parts.get("layerId") or 0) if has_index else None)]
    table = QgsDataSourceUri(uri)
    if provider != "ogr" and table.table():
        name = f"{table.schema() or 'public'}.{table.table()}"
        return [Source(table.database(), name, server_provider=provider)]
    return []
