"""Field names that every table format can hold together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count

from ..errors import format_list


def deduplicate_names(
    names: Sequence[str], *, reserved_names: Iterable[str] = (), preferred_name: str = ""
) -> list[str]:
    """Return `names`, with a suffix such as `_2` on each that clashes, ignoring letter case.

    Of names that clash with each other, `preferred_name` is unchanged, or else the first.
    """
    used_keys = {name.lower() for name in reserved_names}
    original_keys = {name.lower() for name in names}
    unique_names = list(names)
    for index in sorted(range(len(names)), key=lambda index: names[index] != preferred_name):
        if names[index].lower() in used_keys:
            candidates = (f"{names[index]}_{number}" for number in count(2))
            taken_keys = used_keys | original_keys
            unique_names[index] = next(
                name for name in candidates if name.lower() not in taken_keys
            )
        used_keys.add(unique_names[index].lower())
    return unique_names


def describe_renames(names: Sequence[str], unique_names: Sequence[str]) -> str:
    """Return a sentence for the log, or an empty string if no name changed."""
    pairs = zip(names, unique_names, strict=True)
    renames = [f"'{name}' to '{unique_name}'" for name, unique_name in pairs if name != unique_name]
    return (
        f"Fields renamed because their names are taken: {format_list(renames)}." if renames else ""
    )
