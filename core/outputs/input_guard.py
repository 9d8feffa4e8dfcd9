"""Detecting an output that is one of the run's inputs, whatever path names either."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from osgeo import gdal

from ..errors import ThematicaError
from ..vector.data_source import Source

_SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj")
# The files that belong to a dataset, by its suffix. Each of these suffixes replaces the dataset's.
_SIDECAR_SUFFIXES = {
    ".shp": _SHAPEFILE_SUFFIXES,
    ".dbf": _SHAPEFILE_SUFFIXES,
    ".csv": (".csvt", ".prj"),
    ".tab": (".dat", ".map", ".id", ".ind"),
    ".mif": (".mid",),
    ".gml": (".xsd", ".gfs"),
}
_COMMON_SIDECAR_SUFFIXES = (".hdr", ".wld", ".qml", ".qmd")
_APPENDED_SUFFIXES = (".aux.xml", ".hdr", ".ovr", ".msk", ".vat.dbf", "-wal", "-shm", "-journal")
_ARCHIVE_PREFIX = re.compile(r"(/vsi(zip|gzip|tar|7z|rar)/\{?)+")


class InputGuard:
    """The files and tables that a run reads."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def find_input(self, path: Path) -> str | None:
        """Return the input that `path` is, or is a part of."""
        if not path.exists():
            return None
        for file, source in self._files.items():
            if file.samefile(path) or (
                file.is_dir()
                and file.samefile(path.parent)
                and (file.suffix.lower() == ".gdb" or source.layer in ("", path.stem))
            ):
                return source.path
        return None

    def check_file(self, name: str, path: Path) -> None:
        """Refuse to let output `name` write the file at `path` if an input reads it."""
        if input_path := self.find_input(path):
            raise _build_error(name, input_path)

    def check_table(self, name: str, path: Path, table: str, tables: Mapping[str, str]) -> None:
        """Refuse to replace `table` if an input reads it. `tables` is the database's SQL."""
        definitions = {key.lower(): sql for key, sql in tables.items()}
        for source in self._sources:
            if is_same_file(source.path, str(path)):
                layer = get_layer_name(source)
                sql = definitions.get(layer.lower(), "")
                is_view_of_table = re.match(
                    rf"(?is)CREATE\s+VIEW\b.*\bFROM\b.*(?<!\w){re.escape(table)}(?!\w)", sql
                )
                if layer.lower() == table.lower() or is_view_of_table:
                    raise _build_error(name, f"{source.path}|layername={layer}")
        if table.lower() in definitions and self.find_input(path):
            self._check_virtual_tables(name, table)

    def _check_virtual_tables(self, name: str, table: str) -> None:
        """Refuse `table` if an input's VRT file names it, as a layer or in a query."""
        # A word beside a path separator or before a suffix is part of a path.
        pattern = re.compile(rf"(?i)(?<![\w/\\]){re.escape(table)}(?![\w./\\])")
        for file, source in self._files.items():
            if file.suffix.lower() == ".vrt" and pattern.search(file.read_text("utf-8", "replace")):
                raise _build_error(name, source.path)

    def check_server_table(self, name: str, table: Source) -> None:
        """Refuse to replace a table on a server if an input reads it.

        A server has many host names, so only the names of the database and the table are compared.
        """
        for source in self._sources:
            is_same_database = source.path == table.path or not (source.path and table.path)
            is_same_provider = source.server_provider == table.server_provider
            if is_same_provider and is_same_database and source.layer == table.layer:
                raise _build_error(name, source.layer)

    @cached_property
    def _files(self) -> dict[Path, Source]:
        """The input that reads each existing file."""
        sources = {source.path: source for source in self._sources if not source.server_provider}
        visited_paths: set[Path] = set()
        return {
            file: source
            for path, source in sources.items()
            for file in _list_files([path], visited_paths)
        }


def _list_files(gdal_paths: Iterable[str], visited_paths: set[Path]) -> Iterator[Path]:
    """Yield the files, their sidecars and, for virtual datasets, their members at any depth."""
    for gdal_path in gdal_paths:
        path = _locate_file(gdal_path)
        if path is None or path.resolve() in visited_paths:
            continue
        visited_paths.add(path.resolve())
        yield path
        if path.is_dir():
            continue
        suffixes = _SIDECAR_SUFFIXES.get(path.suffix.lower(), ()) + _COMMON_SIDECAR_SUFFIXES
        for main_file in {path, path.resolve()}:
            names = [main_file.name + suffix for suffix in _APPENDED_SUFFIXES]
            names += [
                main_file.stem + case(suffix) for suffix in suffixes for case in (str, str.upper)
            ]
            yield from filter(_is_present, map(main_file.with_name, names))
        if path.suffix.lower() == ".vrt":
            yield from _list_files(_open_dataset(str(path), 0).GetFileList() or [], visited_paths)


def _locate_file(gdal_path: str) -> Path | None:
    """Return the local file that GDAL reads for a path: for an archive's member, the archive."""
    if prefix := _ARCHIVE_PREFIX.match(gdal_path):
        member = Path(gdal_path[prefix.end() :].replace("}", ""))
        return next((path for path in (member, *member.parents) if path.is_file()), None)
    return Path(gdal_path) if gdal_path and _is_present(Path(gdal_path)) else None


def _is_present(path: Path) -> bool:
    # A URL or a sidecar's name may be too long to be a path.
    with suppress(OSError):
        return path.exists()
    return False


def is_same_file(first: str, second: str) -> bool:
    """Return whether both paths exist and are one file, through any links."""
    return _is_present(Path(first)) and _is_present(Path(second)) and Path(first).samefile(second)


def get_layer_name(source: Source) -> str:
    """Return the name of the vector layer that `source` reads, or an empty string if none."""
    if source.layer_index is None:
        return source.layer
    dataset = _open_dataset(source.path, gdal.OF_VECTOR)
    return str(dataset.GetLayer(source.layer_index).GetName())


def _open_dataset(path: str, flags: int) -> gdal.Dataset:
    with suppress(RuntimeError):
        if (dataset := gdal.OpenEx(path, flags)) is not None:
            return dataset
    raise ThematicaError(f"The input '{path}' cannot be opened to compare it with the outputs.")


def _build_error(name: str, input_path: str) -> ThematicaError:
    return ThematicaError(f"{name} would overwrite the input '{input_path}'; choose another name.")
