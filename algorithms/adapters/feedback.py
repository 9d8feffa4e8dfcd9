"""Adapting Processing's feedback to the engine's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication, QThread

from ...core.feedback import Feedback
from .context import raise_if_canceled


def adapt_feedback(feedback: QgsProcessingFeedback) -> Feedback:
    """Return a `Feedback` that forwards every message to `feedback`."""
    handlers: dict[str, Callable[[Any], None]] = {
        "progress": lambda fraction: feedback.setProgress(100 * fraction),
        "info": feedback.pushInfo,
        "warning": feedback.pushWarning,
        "debug": feedback.pushDebugInfo,
    }
    return Feedback(lambda kind, value: handlers[kind](value))


def poll_cancellation(feedback: QgsProcessingFeedback) -> None:
    """Raise `ThematicaError` if the user has canceled. Call it while waiting for a process."""
    application = QCoreApplication.instance()
    if application is not None and QThread.currentThread() == application.thread():
        # qgis_process receives Ctrl-C only through its event loop.
        QCoreApplication.processEvents()
    raise_if_canceled(feedback)
