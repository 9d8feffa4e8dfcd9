"""Progress and log messages from a job to its caller."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace


def _discard_message(kind: str, value: object) -> None:
    pass


@dataclass(frozen=True)
class Feedback:
    """Sends `(kind, value)` messages, and keeps the text ones for the report.

    To cancel a job from Python, raise from `send`.
    """

    send: Callable[[str, object], None] = _discard_message
    start: float = 0.0
    stop: float = 1.0
    messages: list[tuple[str, str]] = field(default_factory=list)

    def log_info(self, text: str) -> None:
        self._log_message("info", text)

    def log_warning(self, text: str) -> None:
        self._log_message("warning", text)

    def set_progress(self, fraction: float) -> None:
        """Report the completed fraction, from 0 to 1, of this step of the job."""
        self.send("progress", self._scale_progress(fraction))

    def slice_progress(self, start: float, stop: float) -> Feedback:
        """Return the feedback for a step that spans [start, stop] of this one's progress."""
        return replace(self, start=self._scale_progress(start), stop=self._scale_progress(stop))

    def _scale_progress(self, fraction: float) -> float:
        return self.start + fraction * (self.stop - self.start)

    def _log_message(self, kind: str, text: str) -> None:
        self.messages.append((kind, text))
        self.send(kind, text)
