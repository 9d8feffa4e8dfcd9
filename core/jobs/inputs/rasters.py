"""The rules for raster and thematic-map inputs that do not depend on who opened the raster."""

from __future__ import annotations

import os.path
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from osgeo import gdal

from ...errors import ThematicaError, format_list
from ...feedback import Feedback
from ...outputs.staging import Staging
from ...products import is_product_candidate
from ...runtime.descriptors import require_free_descriptors
from ...vector.data_source import Source
from .reader import Input, InputReader, Legend

if TYPE_CHECKING:
    from .products import ProductEntry

_HEADER_SIDECAR_SUFFIXES = (
    ".sta", ".stx", ".enp", ".ovr", ".aux", ".prj", ".clr", ".qml", ".qmd", ".xml", ".txt", ".csv",
    ".json", ".zip",
)  # fmt: skip


def build_series_inputs(reader: InputReader) -> dict[str, Input | None]:
    """Return INPUT and QUALITY, as `Job.get_series_sources` reads them."""
    return {name: reader.build_raster_input(name) for name in ("INPUT", "QUALITY")}


def build_thematic_input(reader: InputReader, name: str) -> Input | None:
    """Return a thematic map and its style's legend, as `Job.get_map_source` reads them."""
    if (rasters := reader.build_raster_input(name)) is None:
        return None
    legend = reader.read_legends(name)[0]
    return Input(
        lambda staging: {"raster": rasters.load(staging)[0], "legend": legend}, rasters.sources
    )


def list_products(text: str) -> list[ProductEntry]:
    """Return the satellite products that a raster's data source string stands for, if any."""
    path, *open_options = text.split("|option:")
    if not is_product_candidate(path):
        return []
    from ...products.catalog import find_products
    from .products import ProductEntry

    return [ProductEntry(product, open_options) for product in find_products(path)]


def resolve_header(text: str) -> str:
    """Return the data file of an ENVI or ESRI header, which GDAL needs; any other text as it is."""
    directory, name = os.path.split(text)
    if not name.casefold().endswith(".hdr"):
        return text
    paths = [
        os.path.join(directory, file_name)  # noqa: PTH118 (Path would alter a GDAL URI)
        for file_name in sorted(gdal.ReadDir(directory or ".") or [])
        if file_name != name and name[:-4] in (file_name, PurePath(file_name).stem)
    ]
    paths = [
        path
        for path in paths
        if name in (PurePath(file).name for file in list_raster_files(path))
        # ENVI's driver would also read the statistics or a style beside it as pixels.
        and not path.casefold().endswith(_HEADER_SIDECAR_SUFFIXES)
    ]
    if len(paths) > 1:
        raise ThematicaError(f"'{text}' fits several data files; choose from {format_list(paths)}.")
    return paths[0] if paths else text


def build_legend(entries: Iterable[tuple[float, str, str]]) -> Legend:
    """Return the (value, label, color) entries whose value is a 32-bit class code."""
    return [
        (int(value), label, color)
        for value, label, color in entries
        if value % 1 == 0 and abs(value) < 2**31
    ]


def build_gdal_input(entry: Mapping[str, Any], path: str, uri: str, feedback: Feedback) -> Input:
    """Return a raster that GDAL opens as `uri`. `entry` has its other `RasterSource` fields."""
    files = [Source(file) for file in (path, *list_raster_files(uri))]
    if any("/vsimem/" in file.path for file in files):
        return Input(
            lambda staging: {**entry, "uri": _copy_memory_raster(uri, staging, feedback)}, files
        )
    return Input.from_value({**entry, "uri": uri}, files)


def derive_raster_names(display_name: str, path: str, layer_name: str) -> dict[str, str]:
    """Return the raster's ``stem``, which is its file's or its sublayer's name, and its ``name``.

    An empty `display_name` gives the stem.
    """
    path = path.partition("?")[0]
    subdataset = re.fullmatch(r'[A-Z]\w+:"?(.+?\.\w+)"?:/*([^"]+)', path)
    file = PurePath(subdataset[1] if subdataset else path)
    stem = layer_name or (subdataset[2] if subdataset else file.stem)
    # Processing names a layer after its file, up to the first dot, which may not tell bands apart.
    is_default = display_name in ("", file.name.partition(".")[0])
    return {"stem": stem, "name": stem if is_default else display_name}


def open_raster(uri: str, open_options: Iterable[str] = ()) -> gdal.Dataset | None:
    """Return the dataset, or ``None`` if GDAL cannot open it, in either exception mode."""
    with suppress(RuntimeError):
        return gdal.OpenEx(uri, gdal.OF_RASTER, open_options=list(open_options))
    return None


def list_raster_files(uri: str) -> list[str]:
    """Return every file that GDAL reads for a raster, such as a VRT's members and sidecars."""
    dataset = open_raster(uri)
    return list(dataset.GetFileList() or []) if dataset else []


def check_subdatasets(name: str, uri: str) -> None:
    """Raise `ThematicaError` listing the subdatasets, if `uri` is a container of several."""
    if (dataset := open_raster(uri)) and (subdatasets := dataset.GetSubDatasets()):
        sources = format_list((source for source, _ in subdatasets), 4)
        raise ThematicaError(f"{name}: '{uri}' has several sublayers; choose from {sources}.")


def build_open_error(name: str, source_name: object) -> ThematicaError:
    """Return the error for a raster that did not open, unless descriptors are exhausted."""
    require_free_descriptors(str(source_name))
    if is_product_candidate(str(source_name)) and gdal.VSIStatL(str(source_name)):
        from ...products.catalog import KNOWN_PRODUCTS

        return ThematicaError(
            f"{name}: '{source_name}' is neither a raster nor a known product: {KNOWN_PRODUCTS}."
        )
    return ThematicaError(f"{name}: '{source_name}' does not exist or cannot be opened.")


def _copy_memory_raster(uri: str, staging: Staging, feedback: Feedback) -> str:
    """Copy a raster out of this process's memory, with its names, masks and scaling."""
    path, view = str(staging.allocate_scratch_path(".tif")), None

    def is_running(*_: object) -> bool:
        # An exception cannot pass through GDAL, so cancellation is raised again below.
        with suppress(Exception):
            feedback.set_progress(0)
            return True
        return False

    with suppress(RuntimeError):
        original = gdal.OpenEx(uri, gdal.OF_RASTER)
        bands = [original.GetRasterBand(index + 1) for index in range(original.RasterCount)]
        # A GeoTIFF has one type and one nodata value, so a VRT over it restores each band's own.
        data_type = reduce(gdal.DataTypeUnion, (band.DataType for band in bands))
        copy = gdal.Translate(
            path, original, outputType=data_type, noData="none", callback=is_running
        )
        if copy:
            copy.FlushCache()
            view = gdal.GetDriverByName("VRT").CreateCopy(f"{path}.vrt", copy)
    feedback.set_progress(0)
    if not view:
        raise ThematicaError(f"'{uri}' could not be copied to a temporary file.")
    for number, band in enumerate(bands, start=1):
        if band.GetNoDataValue() is not None:
            view.GetRasterBand(number).SetNoDataValue(band.GetNoDataValue())
    view.FlushCache()
    return f"{path}.vrt"
