"""The example models of resources/workflows, as algorithms of the toolbox."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingContext, QgsProcessingModelAlgorithm

from ..core.errors import ThematicaError
from .adapters.context import ParameterValues
from .adapters.inputs.rasters import build_product_placeholders
from .adapters.translation import GROUP_TITLES, get_first_sentence, render_help_panel, tr

WORKFLOW_DIRECTORY = Path(__file__).parents[1] / "resources" / "workflows"


class Workflow(QgsProcessingModelAlgorithm):
    """A model whose id is its file's name, instead of its title."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.fromFile(str(path))
        for parameter in self.parameterDefinitions():
            parameter.setDescription(tr(parameter.description()))
            parameter.setHelp(tr(parameter.help()))

    def createInstance(self) -> Workflow:
        return Workflow(self._path)

    def name(self) -> str:
        return self._path.stem

    def displayName(self) -> str:
        return tr(super().displayName())

    def group(self) -> str:
        return tr(GROUP_TITLES["Workflows"])

    def groupId(self) -> str:
        return "workflows"

    def shortDescription(self) -> str:
        return get_first_sentence(self._get_summary())

    def shortHelpString(self) -> str:
        editing_hint = tr("To adapt it, open this file in the Model Designer and save a copy:")
        return render_help_panel(
            f"{self._get_summary()} {editing_hint} {self._path}", self.parameterDefinitions()
        )

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        try:
            placeholders = build_product_placeholders(ParameterValues(self, parameters, context))
        except ThematicaError as error:
            return False, str(error)
        is_valid, message = super().checkParameterValues(parameters | placeholders, context)
        return is_valid, message

    def _get_summary(self) -> str:
        return tr(self.helpContent()["ALG_DESC"])


def load_workflows() -> list[Workflow]:
    """Load the example models. Their child algorithms must already be in QGIS's registry."""
    return [Workflow(path) for path in sorted(WORKFLOW_DIRECTORY.glob("*.model3"))]
