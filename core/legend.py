"""Classes: their codes, names and colours."""

from __future__ import annotations

import colorsys
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from .errors import ThematicaError, format_list

UNCLASSIFIED = "Unclassified"
# Codes must fit a 32-bit map, with room left for nodata and "unclassified".
MAX_CLASS_CODE = 2_000_000_000
# Values that conventionally mark nodata or "unlabelled".
FILL_CODES = frozenset({0, -1, -99, -128, -999, -9999, -32767, -32768, -99999, 255, 32767, 65535})
# A code in brackets or before a separator, then a name. A second number would make it a range.
_CODED_LABEL = r"(?:[(\[](-?\d{1,10})[)\]] ?[-–—:]?|(-?\d{1,10}) ?[-–—:=.)_]) ?([^\W\d].*)"


@dataclass(frozen=True)
class MapClass:
    """`code` is the value in the map; it is `None` for a class that only a reference has.

    `has_generated_code` marks a code that was assigned to a text class. Such a code depends on
    which other classes there were, so it does not identify the class in another map.
    """

    code: int | None
    name: str
    color: str = ""
    has_generated_code: bool = field(default=False, compare=False)

    @property
    def has_name(self) -> bool:
        return self.name != str(self.code)

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.color[1:]))


def normalize_name(name: str) -> str:
    """Return `name` in Unicode NFC, without extra whitespace or invisible characters."""
    words = " ".join(unicodedata.normalize("NFC", name).split())
    return re.sub("[\x00-\x1f\u200b\ufeff]", "", words).strip()


@lru_cache(maxsize=4096)
def get_name_key(name: str) -> str:
    """Return a key that ignores letter case, character width, spacing and a final full stop."""
    key = normalize_name(unicodedata.normalize("NFKC", name)).casefold()
    return key.removesuffix(".") or key


def parse_coded_label(label: str) -> tuple[int, str] | None:
    """Split a label such as `1 - water`, `1: water` or `(1) water` into code and name.

    Return `None` for any other label, including a range (`1 - 5 m`) and `2 lane road`.
    """
    match = re.fullmatch(_CODED_LABEL, normalize_name(label))
    return (int(match[1] or match[2]), match[3]) if match else None


@lru_cache(maxsize=4096)
def get_loose_name_key(name: str) -> str:
    """Return a name key that also ignores a leading code, and underscores between words."""
    coded_label = parse_coded_label(name)
    return get_name_key((coded_label[1] if coded_label else name).replace("_", " "))


def find_named_classes(name: str, classes: Sequence[MapClass]) -> list[int]:
    """Return the indices of the `classes` that match `name` best; several if it is ambiguous."""
    key = get_name_key(name)
    if matches := [index for index, entry in enumerate(classes) if get_name_key(entry.name) == key]:
        return matches
    key, coded_label = get_loose_name_key(name), parse_coded_label(name)
    matches = [
        index for index, entry in enumerate(classes) if get_loose_name_key(entry.name) == key
    ]
    same_code = [
        index for index in matches if coded_label and classes[index].code == coded_label[0]
    ]
    return same_code or matches


def find_class_index(name_or_code: str, classes: Sequence[MapClass], error_location: str) -> int:
    """Return the index of the class with this name, or else this code; raise unless unique."""
    key = get_name_key(name_or_code)
    name_matches = find_named_classes(name_or_code, classes)
    matches = name_matches or [
        label for label, map_class in enumerate(classes) if str(map_class.code) == key
    ]
    if len(matches) != 1:
        names = format_list(f"'{map_class.name}'" for map_class in classes)
        raise ThematicaError(
            f"{error_location}: '{name_or_code}' is not one of the classes {names}."
        )
    return matches[0]


def get_collation_key(name: str) -> tuple[str, str]:
    """Return a sort key that orders accented letters with their base letters, in any locale."""
    letters = unicodedata.normalize("NFKD", get_name_key(name))
    return "".join(letter for letter in letters if not unicodedata.combining(letter)), get_name_key(
        name
    )


# Words that suggest a conventional colour, the most specific first.
_CONVENTIONAL_COLORS = {
    "wetland|marsh|swamp": "#58b5a8",
    "water|river|lake|ocean|sea\\b": "#2b6cc4",
    "forest|wood|tree": "#1e7a3c",
    "urban|built|developed|village|settlement": "#d6403a",
    "crop|agricult|arable": "#e9c23e",
    "grass|herb|pasture|meadow": "#a5d36b",
    "shrub|scrub": "#8f8f3a",
    "bare|barren|soil|sand|sediment": "#c9a378",
    "snow|ice\\b|cloud": "#dfe9f2",
}
_QUALITATIVE_COLORS = [
    "#8e5bb5",
    "#f08a24",
    "#e884bb",
    "#7a4b2a",
    "#5cc8e8",
    "#777777",
    "#232f6b",
    "#8c1d45",
]


def assign_colors(classes: Sequence[MapClass]) -> list[MapClass]:
    """Give each class without a colour one that no other has, conventional where possible."""
    colors = [map_class.color for map_class in classes]
    for index, map_class in enumerate(classes):
        for pattern, color in _CONVENTIONAL_COLORS.items():
            is_match = re.search(rf"(?<!non.)\b(?:{pattern})", get_name_key(map_class.name))
            if is_match and not colors[index] and color not in colors:
                colors[index] = color
    palette = [
        *_QUALITATIVE_COLORS,
        *_CONVENTIONAL_COLORS.values(),
        *map(_generate_color, range(len(classes))),
    ]
    unused_colors = (color for color in palette if color not in colors)
    return [
        replace(map_class, color=color or next(unused_colors))
        for map_class, color in zip(classes, colors, strict=True)
    ]


def _generate_color(index: int) -> str:
    """Return a color whose hue advances by the golden angle, which separates any number well."""
    channels = colorsys.hls_to_rgb(index * 0.381966 % 1, (0.35, 0.55, 0.75)[index % 3], 0.75)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
