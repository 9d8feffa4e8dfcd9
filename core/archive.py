"""A zip of one JSON document and numpy arrays, read without trusting its sizes."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from . import limits
from .bands import BandInfo
from .errors import ThematicaError

DOCUMENT_NAME = "model.json"
_MAX_DOCUMENT_BYTES = 8 << 20
NEWER_VERSION_MESSAGE = "was saved by a newer version of Thematica; update the plugin to open it"


class UnsupportedFormatError(ThematicaError):
    """The file may be valid, but is not one that this version reads."""


def write_archive(path: str, document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write `document` and `arrays`. Entries have no dates, so equal contents give equal files."""
    if sum(array.nbytes for array in arrays.values()) > limits.MAX_MODEL_BYTES:
        raise ThematicaError(
            f"The model is past the size limit of {limits.MAX_MODEL_BYTES >> 20} MB."
        )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(DOCUMENT_NAME, "w") as entry:
            entry.write(json.dumps(document, indent=1, ensure_ascii=False).encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as entry:
                np.lib.format.write_array(entry, np.asarray(array, order="C"), (1, 0), False)


class ArchiveReader:
    """Reads an archive's entries, and raises ValueError for invalid contents."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._prefix = archive, ""
        # The size of each named dimension: the first array to have it fixes it.
        self.dimension_sizes: dict[str, int] = {}
        if (
            sum(entry.file_size for entry in archive.infolist())
            > limits.MAX_MODEL_BYTES + _MAX_DOCUMENT_BYTES
        ):
            raise ValueError(
                f"it unpacks to more than the limit of {limits.MAX_MODEL_BYTES >> 20} MB"
            )

    def open_scope(self, prefix: str, **dimension_sizes: int) -> ArchiveReader:
        """Return a reader of the arrays under `prefix`, whose dimensions are their own."""
        reader = copy(self)
        reader._prefix, reader.dimension_sizes = self._prefix + prefix, dimension_sizes
        return reader

    def read_document(self) -> Any:
        with self._archive.open(DOCUMENT_NAME) as entry:
            return json.loads(entry.read(_MAX_DOCUMENT_BYTES))

    def read_array(self, name: str, layout: str) -> np.ndarray:
        """Return a finite array that has `layout`, such as "float64 classes bands"."""
        expected_dtype, *dimensions = layout.split()
        name = self._prefix + name
        info = self._archive.getinfo(f"{name}.npy")
        with self._archive.open(info) as entry:
            np.lib.format.read_magic(entry)
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(entry)
            if is_fortran_order or dtype != expected_dtype or len(shape) != len(dimensions):
                raise ValueError(f"'{name}' has the wrong type")
            size = math.prod(shape) * dtype.itemsize
            expected_shape = tuple(map(self.dimension_sizes.setdefault, dimensions, shape))
            if (
                shape != expected_shape
                or min(shape, default=0) < 0
                or size != info.file_size - entry.tell()
            ):
                raise ValueError(f"'{name}' has the wrong size")
            array = np.frombuffer(entry.read(size), dtype).reshape(shape).copy()
        if dtype.kind == "f" and not (np.abs(array) < 1e38).all():
            raise ValueError(f"'{name}' holds values that are not finite")
        return array


@contextmanager
def open_archive(
    path: str, kind: str, max_version: int
) -> Iterator[tuple[dict[str, Any], ArchiveReader]]:
    """Yield the document and the reader of a file whose format is `thematica-<kind>`.

    Any failure to read it, here or in the caller's block, becomes a ThematicaError.
    """
    name, format_message = Path(path).name, f"is not a Thematica {kind} file"
    if not Path(path).is_file():
        raise ThematicaError(f"The {kind} file '{path}' does not exist.")
    with Path(path).open("rb") as file:
        try:
            if file.read(2) != b"PK":
                raise UnsupportedFormatError(format_message)
            with zipfile.ZipFile(file) as archive, np.errstate(all="ignore"):
                if DOCUMENT_NAME not in archive.namelist():
                    raise UnsupportedFormatError(format_message)
                reader = ArchiveReader(archive)
                document = reader.read_document()
                if not isinstance(document, dict) or document.get("format") != f"thematica-{kind}":
                    raise UnsupportedFormatError(format_message)
                version = get_json_entry(document, "version", int)
                require_valid(version >= 1, "version")
                if version > max_version:
                    raise UnsupportedFormatError(NEWER_VERSION_MESSAGE)
                yield document, reader
        except UnsupportedFormatError as error:
            raise ThematicaError(f"'{name}' {error}.") from None
        except Exception as error:  # zip, zlib, JSON and numpy each fail in ways of their own
            is_validation_error = type(error) in (ValueError, ThematicaError)
            cause = (
                " ".join(str(error).split())[:120].rstrip(".")
                if is_validation_error
                else "it cannot be unpacked"
            )
            raise ThematicaError(f"The {kind} file '{name}' is damaged: {cause}.") from None


def parse_band_infos(document: dict[str, Any]) -> list[BandInfo]:
    """Return the bands of a model or transform document of any supported version."""
    bands = get_json_entry(document, "bands", list)
    require_valid(len(bands) <= limits.MAX_BANDS, "bands")
    require_valid(all(isinstance(band, dict) for band in bands), "bands")
    infos = [BandInfo.from_json(band) for band in bands]
    return list(map(_migrate_band, infos)) if document["version"] == 1 else infos


def _migrate_band(info: BandInfo) -> BandInfo:
    """Add to a band of format 1 what its names imply, except units, which nothing verified."""
    if info.recipe:
        return info
    named = BandInfo.from_names(info.label, "") if info.name else BandInfo.from_label(info.label)
    return replace(
        info, stem=named.stem, sensor=named.sensor, role=named.role,
        wavelength=named.wavelength, quality=named.quality,
    )  # fmt: skip


def get_json_entry(mapping: Any, key: str, expected_type: type) -> Any:
    """Return `mapping[key]`; raise ValueError unless it has `expected_type`."""
    value = mapping.get(key) if isinstance(mapping, dict) else None
    require_valid(
        type(value) is expected_type or (expected_type is float and type(value) is int),
        f"entry '{key}'",
    )
    if isinstance(value, str):
        value.encode()  # JSON can hold lone surrogates, which cannot be printed
    return value


def is_index_subset(indices: np.ndarray, count: int) -> bool:
    """Return whether `indices` is a non-empty, strictly ascending subset of range(count)."""
    return len(indices) > 0 and bool(
        indices.min() >= 0 and indices.max() < count and (np.diff(indices) > 0).all()
    )


def require_valid(is_valid: bool | np.bool_, entry_name: str) -> None:
    """Raise a ValueError that names the entry, unless `is_valid`."""
    if not is_valid:
        raise ValueError(f"there is a fault in its {entry_name}")
