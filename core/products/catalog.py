"""Finding the products in a directory or an archive, or the one that a file belongs to."""

from __future__ import annotations

import os.path
import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from osgeo import gdal

from .. import limits
from ..errors import ThematicaError, format_list
from . import alphaearth, enmap, hls, landsat, planetscope, sentinel2
from .description import Product
from .files import (
    ARCHIVE_SUFFIX,
    ProductFiles,
    list_archive,
    list_directory,
    translate_metadata_errors,
)

# Each has `read_product`, and a `PATTERN` for the names of files that identify one of its products.
_DECLARATIONS = (sentinel2, landsat, hls, planetscope, enmap)
KNOWN_PRODUCTS = (
    "Sentinel-2 L2A or L1C (with MTD_MSIL2A.xml or MTD_MSIL1C.xml), Landsat Collection 2 (with its "
    "MTL file), HLS 2, PlanetScope, EnMAP L2A or AlphaEarth embeddings"
)
# Metadata that only marks the directory of a product.
_MARKER_NAMES = ("manifest.safe", "metadata.xml")


def find_products(path: str) -> list[Product]:
    """Return the products at `path`, by date. There are none if it is anything else."""
    # GDAL's name for a whole archive is the archive's path with a prefix.
    local_path = re.sub("^/vsi(zip|tar)/", "", path)
    if os.path.exists(local_path):  # noqa: PTH110 (Path raises for some GDAL URIs)
        path = Path(local_path).absolute().as_posix()
    elif not (path.startswith("/vsi") and gdal.VSIStatL(path)):
        return []
    if posixpath.basename(path).casefold() in _MARKER_NAMES:
        path = posixpath.dirname(path)
    products = _search_files(list_directory(path.rstrip("/")), limits.MAX_ARCHIVE_DEPTH)
    return sorted(products.values(), key=lambda product: (product.date, product.name))


def open_product(path: str, scene: str | None = None) -> Product:
    """Return the only product at `path`, or the only one whose name or date contains `scene`."""
    if not (products := find_products(path)):
        problem = f"is not a known product: {KNOWN_PRODUCTS}"
        raise ThematicaError(f"'{path}' {problem if gdal.VSIStatL(path) else 'does not exist'}.")
    matches = [
        product
        for product in products
        if (scene or "").casefold() in f"{product.name} {product.date}".casefold()
    ]
    if len(matches) != 1:
        names = format_list(product.name for product in matches or products)
        raise ThematicaError(
            f"'{path}' holds {names}; set SCENE to the date or a part of the name of only one."
        )
    return matches[0]


def _search_files(paths: list[str], archive_depth: int) -> dict[str, Product]:
    """Return the products among `paths` and in their archives, by case-folded name."""
    products = _read_products(paths, _DECLARATIONS)
    for path in filter(ARCHIVE_SUFFIX.search, paths if archive_depth else ()):
        # An archive often lies beside its extracted copy.
        if not posixpath.basename(path).casefold().startswith(tuple(products)):
            products = _search_files(list_archive(path), archive_depth - 1) | products
    return products or _read_products(paths, [alphaearth])


def _read_products(paths: list[str], declarations: Iterable[ModuleType]) -> dict[str, Product]:
    products: dict[str, Product] = {}
    visited_keys = set()
    for declaration in declarations:
        for path in paths:
            directory, name = posixpath.split(path)
            match = re.fullmatch(declaration.PATTERN, name, re.IGNORECASE)
            if not match or (key := (directory, match[1].casefold())) in visited_keys:
                continue
            if declaration is alphaearth and not alphaearth.is_embedding(path):
                continue
            visited_keys.add(key)
            files = ProductFiles(path, match[1])
            with translate_metadata_errors(path):
                product = declaration.read_product(files)
                if not (product.date or declaration is alphaearth):
                    raise ValueError("it has no date of acquisition as YYYY-MM-DD")
                if not product.bands or not all(band.scale > 0 for band in product.bands):
                    raise ValueError("it lists no bands with a positive gain")
            product = replace(product, path=path, paths=files.matched_paths)
            products.setdefault(product.name.casefold(), product)
    return products
