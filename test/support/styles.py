"""QGIS styles for maps."""

from pathlib import Path

from qgis.core import QgsPalettedRasterRenderer, QgsRasterLayer
from qgis.PyQt.QtGui import QColor


def save_paletted_style(path, labels):
    """Save a style with the {code: label} `labels` beside the raster, and return its path."""
    layer = QgsRasterLayer(str(path))
    classes = [
        QgsPalettedRasterRenderer.Class(code, QColor(code % 7 * 36, 128, 64), label)
        for code, label in labels.items()
    ]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))
    layer.saveNamedStyle(str(Path(path).with_suffix(".qml")))
    return str(path)
