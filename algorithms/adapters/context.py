"""One Processing run's parameter values, and its cancellation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
)
from qgis.PyQt.QtCore import QVariant

from ...core.errors import ThematicaError
from ...core.feedback import Feedback


@dataclass(frozen=True)
class ParameterValues:
    """The arguments that QGIS's parameter readers take."""

    algorithm: QgsProcessingAlgorithm
    parameters: dict[str, Any]
    context: QgsProcessingContext

    def get_value(self, name: str) -> Any:
        """Return the parameter's value; ``None`` if it is blank."""
        return unpack_parameter_value(self.parameters.get(name), self.context)

    def get_text(self, name: str) -> str:
        """Return the parameter's value as text; empty if it is blank."""
        return str(self.get_value(name) or "")

    def read_as(self, type_name: str, name: str) -> Any:
        """Return the result of the algorithm's ``parameterAs<type_name>``."""
        read_parameter = getattr(self.algorithm, f"parameterAs{type_name}")
        return read_parameter(self.parameters, name, self.context)


def unpack_parameter_value(value: Any, context: QgsProcessingContext) -> Any:
    """Return a value without the wrappers that dialogs and models add; ``None`` if it is blank."""
    if isinstance(value, QgsProcessingOutputLayerDefinition):
        value = value.sink
    if isinstance(value, QgsProperty):
        value = value.value(context.expressionContext())[0]
    if isinstance(value, QVariant):
        value = None if value.isNull() else value.value()
    return None if isinstance(value, (str, list)) and not value else value


def raise_if_canceled(feedback: QgsProcessingFeedback) -> None:
    """Raise `ThematicaError`, since qgis_process and models take a normal return for success."""
    if feedback.isCanceled():
        raise ThematicaError("Cancelled; nothing was written.")


def create_input_feedback(feedback: QgsProcessingFeedback) -> Feedback:
    """Return feedback that forwards text, leaves the progress bar alone, and raises if canceled."""

    def send_message(kind: str, value: object) -> None:
        raise_if_canceled(feedback)
        if kind == "info":
            feedback.pushInfo(value)
        elif kind == "warning":
            feedback.pushWarning(value)

    return Feedback(send_message)
