"""Choosing a product's bands: those that the user lists, or those that a model needs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..band_matching import find_counterpart
from ..bands import BandInfo, parse_band_indices
from ..parsing import parse_integers, split_list
from ..sensors import parse_role
from .description import Product, ProductBand


def select_bands(product: Product, text: str | None) -> list[ProductBand]:
    """Return the bands that BANDS lists, or by default those of reflectance."""
    if not text:
        return [band for band in product.bands if band.is_default]
    infos, items = [band.info for band in product.bands], []
    labels_by_role: dict[str | None, str] = {info.role: info.label for info in infos if info.role}
    for item in split_list(re.sub(r"(?i)\bb(\d+) *- *b(\d+)\b", r"\1-\2", text)):
        # In Sentinel-2, band 11 is not the eleventh band.
        if infos[0].token and not re.search(r"[^\W\d]", item):
            items += [f"B{number}" for number in parse_integers(item, "BANDS")]
        else:
            words = [item] if parse_role(item) else item.split()
            items += [labels_by_role.get(parse_role(word), word) for word in words]
    return [product.bands[index] for index in parse_band_indices(", ".join(items), infos)]


def list_counterparts(
    product: Product, expected: Sequence[BandInfo], *, include_optional: bool
) -> list[str]:
    """Return the labels of the product's bands that correspond to any of the `expected` ones."""
    infos = [band.info for band in product.bands if band.is_default or include_optional]
    indices = {find_counterpart(info, infos) for info in expected}
    return [info.label for index, info in enumerate(infos) if index in indices]
