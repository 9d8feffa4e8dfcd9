"""Whether two derived bands of one name were made alike, so that a model of one suits the other."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ..bands import BandInfo
from ..raster.pixel_size import has_size_mismatch
from .quantization import GrayLevelQuantizer

# For a band that its name describes in full.
DEFAULT_PROVENANCE = "derived"
_TRANSFORM_PREFIX = "transform "
# A shapefile may truncate the text, which the closing semicolon shows.
_ENTRY = re.compile(r"b(\d{1,4})-b(\d{1,4}): ([^;]+?)(?: at (\d+(?:\.\d+)?(?:e[-+]\d+)?) m)?;")
_WINDOW_SIZE = re.compile(r" (\d+)x\1\b")


def format_transform_provenance(checksum: str) -> str:
    """Return the recipe of the components of the transform with this checksum."""
    return _TRANSFORM_PREFIX + checksum


def format_provenance(bands: Sequence[BandInfo]) -> str:
    """Return text such as `b7-b9: transform 5d1c03a2;`, with an entry per run of equal recipes."""
    entries = []
    runs = groupby(enumerate(bands, start=1), lambda pair: (pair[1].recipe, pair[1].pixel_size))
    for (recipe, pixel_size), run in runs:
        numbers = [number for number, _ in run]
        suffix = f" at {pixel_size:g} m" if pixel_size else ""
        entries += [f"b{numbers[0]}-b{numbers[-1]}: {recipe}{suffix};"] * bool(recipe)
    return " ".join(entries)


def apply_provenance(bands: Sequence[BandInfo], text: str) -> list[BandInfo]:
    """Return `bands` with the recipes in `text`: the inverse of `format_provenance`."""
    recipes = {
        number: (recipe, float(pixel_size) if pixel_size else None)
        for first, last, recipe, pixel_size in _ENTRY.findall(text)
        for number in range(int(first), int(last) + 1)
    }
    entries = (recipes.get(number, ("", None)) for number in range(1, len(bands) + 1))
    return [
        replace(band, recipe=recipe, pixel_size=pixel_size)
        for band, (recipe, pixel_size) in zip(bands, entries, strict=True)
    ]


def is_texture(band: BandInfo) -> bool:
    """Return whether `band` is an output of texture, whose names give the window's size."""
    return bool(band.recipe and _WINDOW_SIZE.search(band.name))


def describe_provenance_conflict(
    expected: BandInfo, actual: BandInfo, expected_source: str = "the model's"
) -> str:
    """Return why `actual` cannot replace `expected` and how to fix that, or an empty string."""
    if has_size_mismatch(expected.pixel_size, actual.pixel_size):
        return (
            f"'{actual.label}' was measured on pixels of {actual.pixel_size:g} m, where "
            f"{expected_source} had {expected.pixel_size:g} m; resample the imagery to "
            f"{expected.pixel_size:g} m (GRID in prepareimagery) and run texture again"
        )
    expected_levels, actual_levels = (
        GrayLevelQuantizer.from_recipe(expected.recipe),
        GrayLevelQuantizer.from_recipe(actual.recipe),
    )
    # Only the mean depends on where the levels start.
    if (
        expected_levels
        and actual_levels
        and not expected_levels.is_equivalent(
            actual_levels, same_start="mean" in expected.name.split()
        )
    ):
        return (
            f"'{actual.label}' has {actual_levels}, where {expected_source} had {expected_levels}; "
            "run texture again with LIKE set to the training imagery's texture"
        )
    recipes = {expected.recipe, actual.recipe}
    if len(recipes) == 2 and all(recipe.startswith(_TRANSFORM_PREFIX) for recipe in recipes):
        algorithm = "embed" if actual.name.startswith("embedding") else "reduce"
        return (
            f"'{actual.label}' comes from another transform than {expected_source}; "
            f"run {algorithm} again with TRANSFORM set to the one saved from the training imagery"
        )
    return ""
