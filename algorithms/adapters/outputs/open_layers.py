"""Closing and reopening the layers whose data an output replaces.

A layer is closed before its file is replaced, because Windows cannot replace an open file and
because GDAL saves the previous file's metadata as it closes. It is opened again afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from qgis.core import (
    Qgis,
    QgsDataProvider,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProject,
    QgsRasterLayer,
    QgsRasterRenderer,
    QgsSingleBandPseudoColorRenderer,
    QgsVectorLayer,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QThread

from ....core.errors import ThematicaError
from ....core.outputs.input_guard import get_layer_name, is_same_file
from ....core.vector.data_source import Source
from ..inputs.layer_sources import parse_data_source
from ..main_thread import call_on_main_thread

# A script may block the main thread until its task ends, so the task cannot wait for it forever.
_MAIN_THREAD_TIMEOUT_SECONDS = 10


class OpenLayers:
    """The layers of the project and of a Processing context. Create it in `prepareAlgorithm`."""

    def __init__(self, context: QgsProcessingContext) -> None:
        self._projects = {context.project(), QgsProject.instance()} - {None}
        self._temporary_layers = list(context.temporaryLayerStore().mapLayers().values())
        self._has_project_layers = any(project.count() for project in self._projects)
        self._edited_layers = [
            (layer.name(), _get_source(layer))
            for layer in self._list_project_layers()
            if layer.isModified()
        ]

    def check_edits(self, outputs: Sequence[Source]) -> None:
        """Refuse `outputs` if a layer on one of them had unsaved edits when the run started."""
        for layer_name, source in self._edited_layers:
            if _is_replaced(source, outputs):
                raise _build_edit_error(layer_name)

    @contextmanager
    def release_layers(self, outputs: Sequence[Source]) -> Iterator[None]:
        """Close the layers on `outputs` for the block. An output without a layer is a file."""
        project_layers: list[_ClosedLayer] = []
        temporary_layers: list[_ClosedLayer] = []
        is_replaced, timeout = False, _MAIN_THREAD_TIMEOUT_SECONDS
        uses_project = self._has_project_layers and bool(outputs)

        def close_layers(layers: list[QgsMapLayer], closed_layers: list[_ClosedLayer]) -> None:
            for layer in layers:
                is_usable = not sip.isdeleted(layer) and layer.thread() == QThread.currentThread()
                if is_usable and _is_replaced(_get_source(layer), outputs):
                    closed_layers.append(_ClosedLayer(layer))

        def reopen_layers(closed_layers: list[_ClosedLayer]) -> None:
            for layer in closed_layers:
                layer.restore_layer(is_replaced)

        try:
            close_layers(self._temporary_layers, temporary_layers)
            if uses_project and not call_on_main_thread(
                lambda: close_layers(self._list_project_layers(), project_layers), timeout
            ):
                timeout = 0
            yield
            is_replaced = True
        finally:
            reopen_layers(temporary_layers)
            if uses_project:
                call_on_main_thread(lambda: reopen_layers(project_layers), timeout)

    def _list_project_layers(self) -> list[QgsMapLayer]:
        return [layer for project in self._projects for layer in project.mapLayers().values()]


class _ClosedLayer:
    """A layer without a data source, and the state needed to reopen it."""

    def __init__(self, layer: QgsMapLayer) -> None:
        if layer.isModified():
            raise _build_edit_error(layer.name())
        self._layer, self._uri, self._provider = layer, layer.source(), layer.providerType()
        self._crs, self._was_editable = layer.crs(), layer.isEditable()
        self._has_custom_crs = layer.crs() != layer.dataProvider().crs()
        self._nodata = {}
        if isinstance(layer, QgsRasterLayer):
            provider = layer.dataProvider()
            self._nodata = {
                band: (provider.userNoDataValues(band), provider.useSourceNoDataValue(band))
                for band in range(1, layer.bandCount() + 1)
            }
        else:
            layer.rollBack()
            # This closes the provider's pooled connections, which would outlive it.
            layer.reload()
        self._set_source("")

    def restore_layer(self, is_replaced: bool) -> None:
        layer = self._layer
        if sip.isdeleted(layer):
            return
        self._set_source(self._uri)
        if not layer.isValid():
            return
        if self._has_custom_crs and not (is_replaced and layer.dataProvider().crs().isValid()):
            layer.setCrs(self._crs)
        if isinstance(layer, QgsVectorLayer):
            if is_replaced:
                layer.removeSelection()
            # This empties the attribute table's cache.
            layer.reload()
            if self._was_editable:
                layer.startEditing()
        else:
            self._restore_raster_style(is_replaced)
        layer.triggerRepaint()

    def _restore_raster_style(self, is_replaced: bool) -> None:
        """Restore the nodata settings, and replace the renderer if it no longer applies."""
        layer = self._layer
        if is_replaced:
            # The layer must outlive its renderer.
            new_layer = QgsRasterLayer(self._uri, "", self._provider)
            if not _is_reusable(layer.renderer(), new_layer):
                renderer = new_layer.renderer().clone()
                renderer.setOpacity(layer.opacity())
                layer.setRenderer(renderer)
                # Values that the user hid in the previous raster may mean something else now.
                self._nodata = {}
        for band, (ranges, uses_source_nodata) in self._nodata.items():
            layer.dataProvider().setUserNoDataValue(band, ranges)
            layer.dataProvider().setUseSourceNoDataValue(band, uses_source_nodata)

    def _set_source(self, uri: str) -> None:
        options = QgsDataProvider.ProviderOptions()
        options.transformContext = self._layer.transformContext()
        self._layer.setDataSource(uri, self._layer.name(), self._provider, options)


def _is_reusable(renderer: QgsRasterRenderer | None, new_layer: QgsRasterLayer) -> bool:
    """Return whether `renderer` is the user's choice for continuous values that the file has."""
    default = new_layer.renderer()
    return (
        renderer is not None
        and not (_is_categorical(renderer) or _is_categorical(default))
        and max(renderer.usesBands(), default=0) <= new_layer.bandCount()
        and (
            renderer.type() != default.type()
            or renderer.usesBands() != default.usesBands()
            or renderer.minMaxOrigin().limits() != default.minMaxOrigin().limits()
        )
    )


def _is_categorical(renderer: QgsRasterRenderer) -> bool:
    if isinstance(renderer, QgsSingleBandPseudoColorRenderer) and renderer.shader():
        ramp = renderer.shader().rasterShaderFunction()
        return bool(ramp and ramp.colorRampType() == Qgis.ShaderInterpolationMethod.Exact)
    return isinstance(renderer, QgsPalettedRasterRenderer)


def _get_source(layer: QgsMapLayer) -> Source | None:
    is_supported = isinstance(layer, (QgsRasterLayer, QgsVectorLayer)) and layer.isValid()
    if not is_supported or layer.providerType() in ("virtual", "virtualraster"):
        return None
    sources = parse_data_source(layer.providerType(), layer.source())
    return sources[0] if sources else None


def _is_replaced(source: Source | None, outputs: Sequence[Source]) -> bool:
    if source is None or source.server_provider:
        return source in outputs
    return any(
        not output.server_provider
        and is_same_file(source.path, output.path)
        and (not output.layer or output.layer.lower() == get_layer_name(source).lower())
        for output in outputs
    )


def _build_edit_error(layer_name: str) -> ThematicaError:
    return ThematicaError(
        f"The layer '{layer_name}' has unsaved edits, and an output would replace its data; save "
        "or discard them, or choose another name."
    )
