"""Decide which layer of a vector file to read, and how OGR must open it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import PurePath
from typing import Literal

from osgeo import gdal, ogr

from ..errors import ThematicaError, format_list
from ..gdal_errors import collect_gdal_errors
from .coordinates import has_location_fields
from .headers import (
    CSV_SEPARATORS,
    find_csv_header,
    find_worksheet_header,
    has_any_field,
    has_generated_names,
    list_field_names,
)

# These hold one layer, and opening some of them parses the whole file.
_SINGLE_LAYER_SUFFIXES = (".shp", ".fgb", ".geojson", ".json", ".geojsonl", ".parquet")
_ARCHIVE_MEMBER_SUFFIXES = (
    *_SINGLE_LAYER_SUFFIXES,
    *(".gpkg", ".gdb", ".sqlite", ".tab", ".gml", ".kml", ".csv", ".xlsx", ".ods"),
)
_WORKBOOK_DRIVERS = ("XLSX", "XLS", "ODS")
_STYLE_TABLES = ("layer_styles", "qgis_projects")
_SURFACE_TYPES = (ogr.wkbCurvePolygon, ogr.wkbMultiSurface)

Content = Literal["locations", "polygons", "table", "any"]


@dataclass(frozen=True)
class LayerRequest:
    """What a parameter needs from a file.

    Attributes:
        parameter: The parameter's name, for messages.
        fields: Alternative names of a field that the layer must have, such as its class field.
        content: "locations" is any geometry, or fields of coordinates.
    """

    parameter: str
    fields: tuple[str, ...] = ()
    content: Content = "locations"


@dataclass(frozen=True)
class VectorSource:
    """The arguments with which OGR opens a layer.

    Attributes:
        dataset: A GDAL path or connection string, or the XML of a virtual layer.
        title: The layer's name in messages.
        layer_name: Empty if `dataset` has one layer.
        open_options: The driver's open options.
    """

    dataset: str
    title: str
    layer_name: str = ""
    open_options: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Candidate:
    source: VectorSource
    field_names: list[str]
    geometry_type: int
    has_features: bool
    uri: str


def resolve_source(path: str, request: LayerRequest, layer_name: str = "") -> VectorSource | None:
    """Return how to read a file, or ``None`` if OGR's defaults are right or cannot be improved.

    All the folders of a KML file are one layer. Of any other file, the only layer that satisfies
    `request` is read, unless `layer_name` selects one.

    Raises:
        ThematicaError: Several layers satisfy `request` equally well.
    """
    suffix = PurePath(path).suffix.lower()
    if suffix in _SINGLE_LAYER_SUFFIXES:
        return None
    datasets = _list_archive_members(path) if suffix == ".zip" else [path]
    candidates = [
        candidate for name in datasets for candidate in _list_candidates(name, request, layer_name)
    ]
    if not candidates:
        return None
    source = _select_candidate(candidates, path, request).source
    is_default = source.dataset == path and not source.open_options
    return None if is_default and (layer_name or not source.layer_name) else source


def _list_archive_members(path: str) -> list[str]:
    root = path if path.startswith("/vsizip/") else f"/vsizip/{path}"
    names = [name.rstrip("/") for name in gdal.ReadDirRecursive(root) or []]
    # macOS adds a metadata file "._NAME" for each file.
    return [
        f"{root}/{name}"
        for name in sorted(names)
        if name.lower().endswith(_ARCHIVE_MEMBER_SUFFIXES) and "/._" not in f"/{name}"
    ]


def _list_candidates(path: str, request: LayerRequest, layer_name: str) -> Iterator[_Candidate]:
    # OGR reads delimited text under another extension only with the driver's prefix.
    dataset = _open_dataset(f"CSV:{path}" if path.lower().endswith(".txt") else path)
    if dataset is None:
        return
    driver = dataset.GetDriver().ShortName
    layers = [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]
    has_several = len(layers) > 1
    if driver in ("KML", "LIBKML") and has_several and not layer_name:
        yield _merge_kml_layers(path, layers)
        return
    for layer in layers:
        name = layer.GetName()
        if name != layer_name if layer_name else name in _STYLE_TABLES:
            continue
        if driver in _WORKBOOK_DRIVERS:
            _load_worksheet(
                layer, f"{request.parameter}: sheet '{name}' of '{PurePath(path).name}'"
            )
        title = name if has_several else PurePath(path).stem
        candidate = _Candidate(
            VectorSource(dataset.GetDescription(), title, name if has_several else ""),
            [*list_field_names(layer), *filter(None, [layer.GetFIDColumn()])],
            layer.GetGeomType(),
            not has_several or _has_features(layer),
            f"{path}|layername={name}" if has_several else path,
        )
        if layer.GetGeomType() != ogr.wkbNone or has_any_field(
            candidate.field_names, request.fields
        ):
            yield candidate
        elif driver == "CSV":
            yield _apply_csv_header(candidate, path, request)
        elif driver in _WORKBOOK_DRIVERS:
            yield _apply_worksheet_header(candidate, layer, request)
        else:
            yield candidate


def _open_dataset(name: str) -> gdal.Dataset | None:
    # Depending on the process's exception mode, GDAL raises or returns None.
    with suppress(RuntimeError):
        return gdal.OpenEx(name, gdal.OF_VECTOR)
    return None


def _load_worksheet(layer: ogr.Layer, location: str) -> None:
    """OGR parses a worksheet on first use, and keeps the rows that precede an error."""
    with collect_gdal_errors() as errors:
        try:
            layer.GetLayerDefn()
        except RuntimeError as error:
            errors.append(str(error))
    if errors:
        raise ThematicaError(f"{location} is damaged ({errors[0]}); save the workbook again.")


def _has_features(layer: ogr.Layer) -> bool:
    with suppress(RuntimeError):
        gdal.ErrorReset()
        return layer.GetNextFeature() is not None or gdal.GetLastErrorType() >= gdal.CE_Failure
    # A layer that cannot be read is not an empty one.
    return True


def _apply_csv_header(candidate: _Candidate, path: str, request: LayerRequest) -> _Candidate:
    header = find_csv_header(path, request.fields)
    if not (header.line_index or has_generated_names(candidate.field_names)):
        return candidate
    source = replace(
        candidate.source,
        dataset=f"CSV:/vsisubfile/{header.byte_offset},{path}",
        open_options={"HEADERS": "YES", "SEPARATOR": CSV_SEPARATORS[header.separator]},
    )
    return replace(candidate, source=source, field_names=header.names)


def _apply_worksheet_header(
    candidate: _Candidate, layer: ogr.Layer, request: LayerRequest
) -> _Candidate:
    header = find_worksheet_header(layer, request.fields)
    if header is None:
        return candidate
    feature_id, cells = header
    original_names = {}
    for cell, original_name in zip(cells, candidate.field_names, strict=True):
        is_usable = cell.strip() and cell not in original_names
        original_names[cell if is_usable else original_name] = original_name
    table = _quote_identifier(layer.GetName())
    query = f"SELECT * FROM {table} WHERE FID > {feature_id}"  # nosec B608
    source = _build_virtual_source(candidate.source, query, original_names)
    return replace(candidate, source=source, field_names=list(original_names))


def _merge_kml_layers(path: str, layers: Sequence[ogr.Layer]) -> _Candidate:
    names = [layer.GetName() for layer in layers]
    if len({name.lower() for name in names}) < len(names):
        raise ThematicaError(
            f"'{path}' has folders with the same name ({format_list(names)}), which GDAL cannot "
            "read separately; rename them."
        )
    tables = map(_quote_identifier, names)
    query = " UNION ALL ".join(f"SELECT * FROM {table}" for table in tables)  # nosec B608
    source = _build_virtual_source(VectorSource(path, PurePath(path).stem), query, {})
    field_names = [name for layer in layers for name in list_field_names(layer)]
    return _Candidate(source, field_names, ogr.wkbUnknown, True, path)


def _quote_identifier(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _build_virtual_source(
    source: VectorSource, query: str, original_names: dict[str, str]
) -> VectorSource:
    """Wrap an OGR SQL query as a VRT layer. `original_names` renames its fields, if not empty."""
    fields = "".join(
        f'<Field name="{escape(name)}" src="{escape(original_name)}"/>'
        for name, original_name in original_names.items()
    )
    document = (
        f'<OGRVRTDataSource><OGRVRTLayer name="{escape(source.title)}">'
        f'<SrcDataSource shared="0">{escape(source.dataset)}</SrcDataSource>'
        f'<SrcSQL dialect="OGRSQL">{escape(query)}</SrcSQL>{fields}'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    # A vertical bar would end the path in a QGIS data source.
    return VectorSource(document.replace("|", "&#124;"), source.title)


def _select_candidate(candidates: list[_Candidate], path: str, request: LayerRequest) -> _Candidate:
    """Apply each criterion in turn, skipping one that no remaining candidate satisfies."""
    criteria: list[Callable[[_Candidate], bool]] = [
        lambda candidate: has_any_field(candidate.field_names, request.fields),
        lambda candidate: candidate.has_features,
        lambda candidate: _has_content(candidate, request.content),
    ]
    has_field = any(map(criteria[0], candidates))
    for criterion in criteria:
        candidates = list(filter(criterion, candidates)) or candidates
    if len(candidates) == 1:
        return candidates[0]
    condition = ""
    if request.fields:
        condition = f"{' with' if has_field else ', none with'} the field '{request.fields[0]}'"
    titles = format_list((f"'{candidate.source.title}'" for candidate in candidates), 30)
    raise ThematicaError(
        f"{request.parameter}: '{PurePath(path).name}' has several layers{condition}: {titles}. "
        f"Select one, as in '{candidates[0].uri}', or merge them."
    )


def _has_content(candidate: _Candidate, content: Content) -> bool:
    geometry_type = ogr.GT_Flatten(candidate.geometry_type)
    if content == "polygons":
        return geometry_type == ogr.wkbUnknown or any(
            ogr.GT_IsSubClassOf(geometry_type, surface) for surface in _SURFACE_TYPES
        )
    if content == "locations":
        return geometry_type != ogr.wkbNone or has_location_fields(candidate.field_names)
    return content == "any" or geometry_type == ogr.wkbNone
