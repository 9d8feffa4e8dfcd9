"""Reading a product's files in place, through GDAL's virtual file systems.

Metadata never supplies a path to open. The names in it are looked up in a listing of the product.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from xml.etree.ElementTree import Element, fromstring  # nosec B405

from osgeo import gdal

from .. import limits
from ..errors import ThematicaError
from ..runtime.descriptors import require_free_descriptors
from .description import Member

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tar\.gz|tgz)$", re.IGNORECASE)
RASTER_SUFFIX = r"\.(jp2|tiff?|geotiff|bsq|bil|bip)"
# A format that refers to other files, such as VRT, is refused whatever its file is called.
_DRIVERS = ("GTiff", "JP2OpenJPEG", "JP2KAK", "JP2ECW", "JP2MrSID", "ENVI")
# The root of a Zarr store, which GDAL opens as a raster, and which has a file for each chunk.
_ZARR_NAMES = {".zarray", ".zgroup", "zarr.json"}
_OUTSIDE_PATH = re.compile(r"^[/\\]|:|(^|[/\\])\.\.($|[/\\])")


class ProductFiles:
    """The files beside `path`, which identifies a product, and those under its `GRANULE`.

    Attributes:
        identifier: What the names of this product's files start with, among other products'.
        matched_paths: The files that look-ups have returned.
    """

    def __init__(self, path: str, identifier: str) -> None:
        self.path, self.identifier, self.matched_paths = path, identifier, [path]
        directory, paths = posixpath.dirname(path), []
        for name in sorted(gdal.ReadDir(directory) or []):
            if name.casefold() == "granule":
                for member in gdal.ReadDirRecursive(f"{directory}/{name}") or []:
                    paths.append(f"{directory}/{name}/{member}")
            paths.append(f"{directory}/{name}")
        self._paths = {posixpath.basename(path).casefold(): path for path in paths}

    def find_file(self, name: str, suffix_pattern: str = "", *, label: str = "") -> Member:
        """Return the file called `name` and then `suffix_pattern`, in any letter case.

        Args:
            name: May start with directories, as in metadata. They are ignored, since users
                rename them to shorten paths.
            suffix_pattern: A regular expression.
            label: Follows `name` in the message if the file is missing.
        """
        if _OUTSIDE_PATH.search(name):
            raise ThematicaError(
                f"'{posixpath.basename(self.path)}' refers to '{name}', which is outside the "
                "product; download the product again."
            )
        name = re.split(r"[/\\]", name)[-1]
        prefix = name.casefold()
        paths = [
            path
            for key, path in self._paths.items()
            if key.startswith(prefix) and re.fullmatch(suffix_pattern, key[len(prefix) :], re.I)
        ]
        self.matched_paths += paths
        return Member(posixpath.basename(paths[0]), paths[0]) if paths else Member(name + label, "")


def read_text(path: str) -> str:
    """Return the content of a metadata file."""
    size = gdal.VSIStatL(path).size
    if size > limits.MAX_METADATA_BYTES:
        raise ValueError(f"it has {size:,} bytes; the limit is {limits.MAX_METADATA_BYTES:,}")
    return _read_bytes(path, 0, size).decode("utf-8-sig", "replace")


def read_xml(path: str) -> Element:
    """Return the root element, without namespaces. The parser loads no external entity or DTD."""
    root = fromstring(read_text(path))  # nosec B314
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def get_text(element: Element, tag: str) -> str:
    """Return the text of the first descendant with this tag. Raises KeyError if there is none."""
    if not (text := element.findtext(f".//{tag}", "").strip()):
        raise KeyError(tag)
    return text


@contextmanager
def translate_metadata_errors(path: str) -> Iterator[None]:
    """Raise the errors of parsing the file at `path` as `ThematicaError`."""
    try:
        yield
    except (LookupError, ValueError, SyntaxError, ArithmeticError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ThematicaError(
            f"'{posixpath.basename(path)}' is damaged or incomplete: {cause}."
        ) from None


def open_member(path: str) -> gdal.Dataset:
    """Open a georeferenced raster of a product, without sidecars, which could point anywhere."""
    directory, name = posixpath.split(path)
    siblings, dataset = [name], None
    if name.casefold().endswith((".bsq", ".bil", ".bip")):
        siblings += [file for file in gdal.ReadDir(directory) if file.casefold().endswith(".hdr")]
    with suppress(RuntimeError):
        dataset = gdal.OpenEx(path, gdal.OF_RASTER, list(_DRIVERS), sibling_files=siblings)
    if dataset is None or not dataset.RasterCount:
        require_free_descriptors(name)
        raise ThematicaError(
            f"'{name}' is damaged or incomplete: it is not a GeoTIFF, JPEG 2000 or ENVI raster."
        )
    if dataset.GetGeoTransform(can_return_null=True) is None:
        raise ThematicaError(f"'{name}' is damaged: it has no georeferencing.")
    return dataset


def list_directory(root: str) -> list[str]:
    """Return the files at or under `root`, shallowest first, without hidden ones."""
    pending, paths = [(root, 0)], []
    for path, depth in pending:
        file_stat = gdal.VSIStatL(path)
        if file_stat and not file_stat.IsDirectory():
            paths.append(path)
        elif depth < limits.MAX_PRODUCT_DEPTH:
            names = sorted(gdal.ReadDir(path) or [])
            if not _ZARR_NAMES.intersection(names):
                pending += [(f"{path}/{name}", depth + 1) for name in names if name[0] != "."]
        _check_file_count(root, len(pending))
    return paths


def list_archive(path: str) -> list[str]:
    """Return the GDAL paths of an archive's files, without hidden ones, if it is complete."""
    is_zip = path.casefold().endswith(".zip")
    root = f"/vsi{'zip' if is_zip else 'tar'}/{{{path}}}"
    # GDAL would otherwise write a file beside a .tar.gz, whenever it closes the last handle.
    gdal.SetConfigOption("CPL_VSIL_GZIP_WRITE_PROPERTIES", "NO")
    with suppress(RuntimeError):
        names = sorted(name for name in gdal.ReadDirRecursive(root) or [] if name[-1] != "/")
        _check_file_count(path, len(names))
        # A zip's index is at its end, but a tar lists the member that was cut off.
        if names and (is_zip or all(_has_last_byte(f"{root}/{name}") for name in names)):
            return [f"{root}/{name}" for name in names if posixpath.basename(name)[0] != "."]
    raise ThematicaError(
        f"The archive '{posixpath.basename(path)}' is truncated, damaged or empty; "
        "download it again."
    )


def _check_file_count(path: str, file_count: int) -> None:
    if file_count > limits.MAX_PRODUCT_FILES:
        raise ThematicaError(
            f"'{path}' holds over {limits.MAX_PRODUCT_FILES:,} files, which is the limit; "
            "choose the product's own directory."
        )


def _has_last_byte(path: str) -> bool:
    size = gdal.VSIStatL(path).size
    return not size or bool(_read_bytes(path, size - 1, 1))


def _read_bytes(path: str, start: int, count: int) -> bytes:
    with suppress(RuntimeError):
        if file := gdal.VSIFOpenL(path, "rb"):
            try:
                gdal.VSIFSeekL(file, start, 0)
                return bytes(gdal.VSIFReadL(1, count, file) or b"")
            finally:
                gdal.VSIFCloseL(file)
    return b""
