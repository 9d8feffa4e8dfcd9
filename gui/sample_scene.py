"""Opening the sample scene in a project."""

from __future__ import annotations

import shutil
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsContrastEnhancement,
    QgsFillSymbol,
    QgsMultiBandColorRenderer,
    QgsProject,
    QgsRasterLayer,
    QgsRasterMinMaxOrigin,
    QgsVectorLayer,
)

from ..algorithms.adapters.translation import tr

_BUNDLED_SAMPLE_DIRECTORY = Path(__file__).parents[1] / "resources" / "sample"
LAYER_NAMES = ("Sample imagery", "Sample training areas", "Sample validation points")


def open_sample(project: QgsProject, directory: Path) -> QgsRasterLayer:
    """Add the scene from a copy in `directory`, where edits survive a plugin upgrade."""
    directory.mkdir(parents=True, exist_ok=True)
    for file in _BUNDLED_SAMPLE_DIRECTORY.iterdir():
        if not (directory / file.name).exists():
            shutil.copyfile(file, directory / file.name)
    imagery = QgsRasterLayer(_build_band_stack(directory), tr(LAYER_NAMES[0]))
    areas = QgsVectorLayer(str(directory / "polygons.gpkg"), tr(LAYER_NAMES[1]))
    points = QgsVectorLayer(str(directory / "points.gpkg"), tr(LAYER_NAMES[2]))

    imagery.setRenderer(QgsMultiBandColorRenderer(imagery.dataProvider(), 4, 3, 2))
    imagery.setContrastEnhancement(
        QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum,
        QgsRasterMinMaxOrigin.Limits.CumulativeCut,
    )
    outline = {"style": "no", "outline_color": "yellow", "outline_width": "0.5"}
    areas.renderer().setSymbol(QgsFillSymbol.createSimple(outline))

    if not project.count():
        # Otherwise QGIS first asks how to convert the scene to WGS 84.
        project.setCrs(areas.crs())
    open_sources = {layer.source() for layer in project.mapLayers().values()}
    for layer in (imagery, points, areas):
        if layer.source() not in open_sources:
            project.addMapLayer(layer, addToLegend=False)
            node = project.layerTreeRoot().insertLayer(0, layer)
            node.setItemVisibilityChecked(layer is not points)
    return imagery


def _build_band_stack(directory: Path) -> str:
    """Return a VRT of the bands, named after their files so that a model applies to either."""
    path, bands = directory / "scene.vrt", sorted(directory.glob("band?.tif"))
    if not path.exists():
        stack = gdal.BuildVRT(str(path), [str(band) for band in bands], separate=True)
        for band_number, band in enumerate(bands, 1):
            stack.GetRasterBand(band_number).SetDescription(band.stem)
        stack.FlushCache()
    return str(path)
