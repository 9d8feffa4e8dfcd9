"""Lists that the user types."""

from __future__ import annotations

import re

from .errors import ThematicaError

_MAX_RANGE_LENGTH = 65_536


def split_list(text: str) -> list[str]:
    """Split `text` at semicolons, tabs or newlines if it has any, and otherwise at commas."""
    stripped = text.strip().removeprefix("[").removesuffix("]")
    items = re.split("[;\n\t]" if re.search("[;\n\t]", stripped) else ",", stripped)
    return [word for item in items if (word := item.strip().strip("'\""))]


def parse_integers(text: str, error_location: str) -> list[int]:
    """Parse integers and ranges, such as `3, 8-10`, separated in any usual way."""
    numbers: list[int] = []
    joined = re.sub(r"(?<=\d)(?:\s*[–:]\s*|\s*-\s+)(?=\d)", "-", text)
    for word in re.findall(r"[^\s,;\[\]()]+", joined):
        match = re.fullmatch(r"(-?\d{1,10})(?:-(\d{1,10}))?", word)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not 0 <= last - first < _MAX_RANGE_LENGTH:
            raise ThematicaError(
                f"{error_location}: '{word}' is not a whole number or a range like 8-10."
            )
        numbers += range(first, last + 1)
    return numbers
