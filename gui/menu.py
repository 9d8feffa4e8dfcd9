"""The plugin's entries in QGIS's Raster menu."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProject, QgsReferencedRectangle
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction

from ..algorithms.adapters.translation import tr
from .sample_scene import open_sample

MENU_LABELS = ("Classify…", "Open sample scene")
_MENU_TITLE = "Thematica"


class Menu:
    """A submenu, which is added to the QGIS interface `iface` on construction."""

    def __init__(self, iface: Any, icon: QIcon) -> None:
        self._iface = iface
        self._actions: list[QAction] = []
        slots = (self._open_classify_dialog, self._open_sample)
        for label, slot in zip(MENU_LABELS, slots, strict=True):
            action = QAction(icon, tr(label))
            action.triggered.connect(slot)
            iface.addPluginToRasterMenu(_MENU_TITLE, action)
            self._actions.append(action)

    def remove_actions(self) -> None:
        """Remove the submenu from the interface."""
        while self._actions:
            self._iface.removePluginRasterMenu(_MENU_TITLE, self._actions.pop())

    def _open_classify_dialog(self) -> None:
        # Processing is itself a plugin, which may load after this one.
        from qgis import processing

        processing.execAlgorithmDialog("thematica:classify")

    def _open_sample(self) -> None:
        directory = Path(QgsApplication.qgisSettingsDirPath(), "thematica-sample")
        imagery, canvas = open_sample(QgsProject.instance(), directory), self._iface.mapCanvas()
        canvas.setReferencedExtent(QgsReferencedRectangle(imagery.extent(), imagery.crs()))
        canvas.refresh()
