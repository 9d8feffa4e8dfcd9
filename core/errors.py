"""The one exception that users see."""

from __future__ import annotations

from collections.abc import Iterable


class ThematicaError(Exception):
    """A failure whose message is a sentence for the user, naming the cause."""


def format_list(items: Iterable[object], max_items: int = 12) -> str:
    """Join `items` for a message, truncating the list after `max_items`."""
    words = [str(item) for item in items]
    suffix = f" and {len(words) - max_items} more" if len(words) > max_items else ""
    return ", ".join(words[:max_items]) + suffix


def extract_write_error(message: str) -> str:
    """Return the cause in GDAL's message, which may first quote a whole SQL script."""
    return message.rpartition(" failed: ")[2].partition("\n")[0]
