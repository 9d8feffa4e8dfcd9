"""AlphaEarth's annual embeddings. `Band.decode_values` dequantizes them, as in any other raster."""

from __future__ import annotations

from contextlib import suppress

from ..bands import BandInfo
from ..errors import ThematicaError
from . import is_quantized_embedding
from .description import Member, Product, ProductBand
from .files import ProductFiles, open_member

# The files have arbitrary names, so `is_embedding` must confirm a match.
PATTERN = r"(.+)\.tiff?"


def is_embedding(path: str) -> bool:
    """Return whether the raster holds embeddings, quantized or as Earth Engine exports them."""
    with suppress(ThematicaError):
        dataset = open_member(path)
        return is_quantized_embedding(dataset) or dataset.GetRasterBand(1).GetDescription() == "A00"
    return False


def read_product(files: ProductFiles) -> Product:
    dataset, bands = open_member(files.path), []
    for number in range(1, dataset.RasterCount + 1):
        label = dataset.GetRasterBand(number).GetDescription() or f"A{number - 1:02}"
        info = BandInfo(label, label.casefold())
        bands.append(ProductBand(info, Member(files.identifier, files.path), number=number))
    return Product(files.identifier, "AlphaEarth embeddings", "", bands)
