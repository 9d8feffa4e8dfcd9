"""Calling a function on the main thread, which alone may access the project's layers."""

from __future__ import annotations

import threading
from collections.abc import Callable

from qgis.PyQt.QtCore import QCoreApplication, QObject, Qt, QThread, pyqtSignal, pyqtSlot


class _QueuedCall(QObject):
    requested = pyqtSignal()

    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__()
        self.finished, self._function = threading.Event(), function
        self.error: Exception | None = None

    @pyqtSlot()  # type: ignore[untyped-decorator, unused-ignore]
    def run(self) -> None:
        try:
            self._function()
        except Exception as error:
            self.error = error
        self.finished.set()
        _pending_calls.discard(self)


# Qt drops a queued call if its receiver is garbage-collected.
_pending_calls: set[_QueuedCall] = set()


def call_on_main_thread(function: Callable[[], None], timeout_seconds: float) -> bool:
    """Call `function`, and return whether it finished in time. If not, it stays queued."""
    main_thread = QCoreApplication.instance().thread()
    if QThread.currentThread() == main_thread:
        function()
        return True
    call = _QueuedCall(function)
    _pending_calls.add(call)
    call.moveToThread(main_thread)
    call.requested.connect(call.run, Qt.ConnectionType.QueuedConnection)
    call.requested.emit()
    is_finished = call.finished.wait(timeout_seconds)
    if call.error:
        raise call.error
    return is_finished
