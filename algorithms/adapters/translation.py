"""Translation and help text for the toolbox and the dialogs."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from pathlib import Path

from qgis.core import Qgis, QgsProcessingParameterDefinition
from qgis.PyQt.QtCore import QCoreApplication

TRANSLATION_CONTEXT = "Thematica"
TRANSLATION_DIRECTORY = Path(__file__).parents[2] / "resources" / "i18n"
# The toolbox sorts groups by title, so numbers put them in workflow order.
GROUP_TITLES = {
    "Prepare": "1 Prepare imagery and samples",
    "Features": "2 Derive features",
    "Classify": "3 Classify (start here)",
    "Neural": "4 Supervised: neural networks",
    "Statistical": "4 Supervised: statistical",
    "Trees": "4 Supervised: trees",
    "Unsupervised": "5 Unsupervised: clusters",
    "Knowledge": "6 Rules and objects",
    "Context": "7 Smooth a map",
    "Accuracy": "8 Accuracy and change",
    "Workflows": "Example workflows",
    "Set-up": "Set-up",
}


def tr(text: str) -> str:
    """Translate `text` into the user's language. The name is Qt's convention."""
    # As bytes, since PyQt would encode a string as ASCII.
    return str(QCoreApplication.translate(TRANSLATION_CONTEXT, text.encode()))


def get_first_sentence(text: str) -> str:
    """Return `text` up to its first full stop that a capital letter follows."""
    return re.split(r"(?<=\.) (?=[A-Z])", text)[0]


def render_help_panel(summary: str, parameters: Iterable[QgsProcessingParameterDefinition]) -> str:
    """Return HTML for `summary`, the outputs and the basic parameters. Others have tooltips."""
    paragraphs = [
        f"<b>{_escape_html(parameter.description())}</b>: {_escape_html(parameter.help())}"
        for parameter in parameters
        if parameter.isDestination()
        or not parameter.flags() & Qgis.ProcessingParameterFlag.Advanced
    ]
    # QGIS makes a paragraph of each line.
    return "\n".join([_escape_html(summary), *paragraphs])


def _escape_html(text: str) -> str:
    return html.escape(" ".join(text.split()), quote=False)
