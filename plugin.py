"""The plugin's life cycle and its Processing provider."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtCore import QCoreApplication, QTranslator
from qgis.PyQt.QtGui import QIcon

from .algorithms import create_algorithms
from .algorithms.adapters.translation import TRANSLATION_DIRECTORY
from .algorithms.workflows import load_workflows
from .core.raster.drivers import RASTER_DRIVERS
from .core.runtime.descriptors import hold_descriptor_limit

_ICON_PATH = str(Path(__file__).parent / "resources" / "icon.svg")


class ThematicaProvider(QgsProcessingProvider):
    """The Processing provider of every algorithm and example workflow."""

    def id(self) -> str:
        return "thematica"

    def name(self) -> str:
        return "Thematica"

    def icon(self) -> QIcon:
        return QIcon(_ICON_PATH)

    def svgIconPath(self) -> str:
        return _ICON_PATH

    def register_provider(self) -> None:
        """Add the provider to Processing's registry, and load its algorithms."""
        # When the thread that first looked a CRS up exits, QGIS 3.44 keeps that CRS as valid but
        # loses its definition, and then reprojects nothing. Idle threads are cheap.
        QgsApplication.taskManager().threadPool().setExpiryTimeout(-1)
        QgsApplication.processingRegistry().addProvider(self)
        self.refreshAlgorithms()

    def load(self) -> bool:
        """Load nothing yet: workflows find their steps only once the provider is registered."""
        return True

    def loadAlgorithms(self) -> None:
        for algorithm in create_algorithms():
            self.addAlgorithm(algorithm)
        for workflow in load_workflows():
            self.addAlgorithm(workflow)

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return list(RASTER_DRIVERS)

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """Return the same formats, for QGIS 4."""
        return [(driver, extension) for extension, driver in RASTER_DRIVERS.items()]


class ThematicaPlugin:
    """What QGIS loads and unloads. `iface` is `None` in qgis_process."""

    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._provider: ThematicaProvider | None = None
        self._cleanup = ExitStack()
        self._translator = QTranslator()
        self._translator.load(f"thematica_{QgsApplication.locale()}", str(TRANSLATION_DIRECTORY))
        QCoreApplication.installTranslator(self._translator)

    def initProcessing(self) -> None:
        if self._provider is None:
            # qgis_process opens every input before an algorithm sees it, and unlike the desktop
            # keeps the shell's soft limit, which is 256 on macOS.
            self._cleanup.enter_context(hold_descriptor_limit())
            self._provider = ThematicaProvider()
            self._provider.register_provider()

    def initGui(self) -> None:
        # Imported here, since qgis_process has no menu.
        from .gui.menu import Menu

        self.initProcessing()
        self._cleanup.callback(Menu(self._iface, QIcon(_ICON_PATH)).remove_actions)

    def unload(self) -> None:
        self._cleanup.close()
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._provider = None
        QCoreApplication.removeTranslator(self._translator)
