"""The names of a change map's classes, and the other ways in which references spell them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..errors import ThematicaError
from ..legend import MapClass, get_loose_name_key

NO_CHANGE = "No change"
_NO_CHANGE_KEYS = frozenset({"no change", "no-change", "nochange", "unchanged", "stable"})
_ARROW = r"[-–—=]+ ?>|[→⇒⟶⟹➔➜➝➞⇨]|>>"
# These also occur inside class names, as in "closed to open forest" and "cover > 15%".
_AMBIGUOUS_SEPARATOR = r"[ _-]to[ _-]|[>/–—_-]"


def format_transition(start: str, end: str) -> str:
    """Return the canonical name of the change from class `start` to class `end`."""
    return f"{start} → {end}"


class TransitionNameNormalizer:
    """Converts the names of changes to one spelling. Other maps' names pass through unchanged."""

    def __init__(self, map_classes: Sequence[MapClass]) -> None:
        pairs = [re.split(_ARROW, entry.name, maxsplit=1) for entry in map_classes]
        self._endpoint_keys = {
            get_loose_name_key(name) for pair in pairs if len(pair) == 2 for name in pair
        }
        self._has_no_change = any(
            get_loose_name_key(entry.name) in _NO_CHANGE_KEYS for entry in map_classes
        )
        self._is_change_map = bool(self._endpoint_keys) or any(
            entry.name == NO_CHANGE for entry in map_classes
        )

    def normalize_name(self, name: str) -> str:
        """Return `NO_CHANGE` or `format_transition`'s spelling of `name`, if it names a change."""
        if not self._is_change_map:
            return name
        if get_loose_name_key(name) in _NO_CHANGE_KEYS:
            return NO_CHANGE
        endpoints = self._split_transition(name)
        if endpoints is None:
            return name
        start, end = map(get_loose_name_key, endpoints)
        if start == end and self._has_no_change:
            return NO_CHANGE
        has_named_endpoints = self._endpoint_keys and not any(
            key.isdecimal() for key in self._endpoint_keys
        )
        if start.isdecimal() and end.isdecimal() and has_named_endpoints:
            raise ThematicaError(
                f"The change '{name}' is given by class codes, but the map's changes are between "
                "named classes; type the names."
            )
        return format_transition(*endpoints)

    def _split_transition(self, name: str) -> tuple[str, str] | None:
        if arrow := re.search(_ARROW, name):
            return name[: arrow.start()].strip(), name[arrow.end() :].strip()
        best_score, best_split = 0, None
        for separator in re.finditer(_AMBIGUOUS_SEPARATOR, name, re.IGNORECASE):
            split = name[: separator.start()].strip(), name[separator.end() :].strip()
            start, end = map(get_loose_name_key, split)
            score = 2 * (start == end) + sum(key in self._endpoint_keys for key in (start, end))
            if start and end and score > best_score:
                best_score, best_split = score, split
        return best_split
