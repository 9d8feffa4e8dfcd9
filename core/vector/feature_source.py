"""The interface under every vector input rule, which QGIS layers and OGR files implement."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

from ..errors import ThematicaError, format_list
from ..gdal_errors import collect_gdal_errors
from ..legend import get_name_key
from .feature_table import FeatureTable

NO_GEOMETRY, UNKNOWN_GEOMETRY = "NoGeometry", "Unknown"
_BATCH_SIZE = 256

Feature = TypeVar("Feature")
# Feature id; WKB, empty for no geometry; attribute values that JSON can hold; the implementation's
# own feature object. A plain tuple, since a layer can have millions.
Row = tuple[int, bytes, list[Any], Any]


class UnreadableVectorError(ThematicaError):
    """A parameter's value is not a vector layer or a table."""

    @classmethod
    def from_source(cls, parameter: str, source_name: object) -> UnreadableVectorError:
        return cls(
            f"{parameter}: '{source_name}' does not exist or cannot be opened as a vector layer "
            "or table."
        )


class FieldInfo(NamedTuple):
    """An attribute field.

    Attributes:
        column_type: ``int``, ``float`` or ``str``, as in a `Table`. Booleans are ``int``.
        is_numeric: False for booleans.
        is_key: Whether the field is the provider's primary key.
        alias: An alternative name by which the field can be selected.
    """

    name: str
    column_type: str
    is_numeric: bool
    is_key: bool = False
    alias: str = ""


@dataclass(frozen=True)
class ClassStyle:
    """The names and colors that a layer's style and field configuration give to its classes.

    Attributes:
        value_names: (value, description) pairs of the class field's value map or coded domain.
        category_labels: (value, label) pairs, if the layer is categorized by the class field.
        get_color: Returns ``#rrggbb`` or an empty string for a `Row`'s feature object, if the
            layer is categorized by anything.
    """

    value_names: list[tuple[Any, str]] = field(default_factory=list)
    category_labels: list[tuple[Any, str]] = field(default_factory=list)
    get_color: Callable[[Any], str] | None = None


class StoredTable(NamedTuple):
    """A GeoPackage table. `layer_name` may be empty if the file has one layer."""

    path: str
    layer_name: str
    key_column: str


class SpatialFrame(Protocol):
    """The coordinate system and extent of the imagery that features are reprojected to."""

    @property
    def crs(self) -> Any:
        """The CRS object of the same implementation as the `FeatureSource`; ``None`` if unknown."""

    @property
    def extent(self) -> Sequence[float]:
        """(min x, max x, min y, max y)."""

    def reproject_from_wgs84(self, wkb: bytes) -> bytes:
        """Return the geometry in `crs`, or empty bytes if it cannot be transformed."""


class FeatureSource(Protocol):
    """The features of one parameter, after any filter or selection.

    Any thread may call `read_rows`, `read_records` and `create_feature_table`. Only the thread
    that opened the source may call the other methods.

    Attributes:
        parameter: The parameter's name, for messages.
        name: The layer's name, for messages.
        geometry_type: A name such as ``MultiPolygonZ``, or `NO_GEOMETRY` or `UNKNOWN_GEOMETRY`.
        crs: WKT; empty if unknown.
        driver: The OGR driver's name, or another description of the storage.
        feature_count: Negative if unknown.
    """

    parameter: str
    name: str
    fields: list[FieldInfo]
    geometry_type: str
    crs: str
    driver: str
    feature_count: int

    def read_rows(
        self,
        field_indices: Sequence[int] | None = None,
        *,
        frame: SpatialFrame | None = None,
        include_geometry: bool = True,
    ) -> Iterator[Row]:
        """Yield the features with the values of `field_indices`, or of every field.

        Geometries are reprojected to `frame` if both coordinate systems are known; one that cannot
        be transformed is empty. NULL is ``None``, and a date or timestamp is ``yyyy-mm-dd``.
        """

    def read_records(self, field_indices: Sequence[int]) -> Iterator[list[Any]]:
        """Yield [None, GeoPackage geometry of `geometry_type`, *values as SQLite stores them]."""

    def create_feature_table(self, features: Sequence[Any], class_field: str) -> FeatureTable:
        """Return a `FeatureTable` with every attribute of the feature objects of some rows."""

    def read_class_style(self, field_index: int) -> ClassStyle:
        """Return what the layer's style, or else its file's saved style, says of a class field."""

    def get_stored_table(self) -> StoredTable | None:
        """Return the GeoPackage table that holds exactly these features and fields, if any."""


def iter_checked_features(
    features: Iterator[Feature], source: FeatureSource, check_canceled: Callable[[], None]
) -> Iterator[Feature]:
    """Yield `features`, and raise after a read error, which would only end the iteration."""
    feature_count = 0
    while True:
        check_canceled()
        batch: list[Feature] = []
        with collect_gdal_errors() as errors:
            try:
                for feature in islice(features, _BATCH_SIZE):
                    if errors and _discard_stale_field_errors(errors):
                        break
                    batch.append(feature)
            except RuntimeError as error:
                errors.append(str(error))
        feature_count += len(batch)
        if errors:
            raise ThematicaError(
                f"{source.parameter}: '{source.name}' cannot be read after its first "
                f"{feature_count:,} features ({errors[0].strip('. ')}); repair the file or export "
                "it again."
            )
        yield from batch
        if len(batch) < _BATCH_SIZE:
            return


def _discard_stale_field_errors(errors: list[str]) -> list[str]:
    """Filter `errors` in place. QGIS shows NULL for a field that its file has since lost."""
    errors[:] = [message for message in errors if not message.startswith("Invalid index")]
    return errors


def get_row_order(row: Sequence[Any]) -> tuple[bool, int]:
    """Return the sort key of a row. Unsaved features count down from -1, and come last."""
    return row[0] < 0, abs(row[0])


def check_feature_count(source: FeatureSource, max_features: int) -> None:
    """Raise `ThematicaError` if `source` has more than `max_features`."""
    if source.feature_count > max_features:
        raise ThematicaError(
            f"{source.parameter} has {source.feature_count:,} features; the limit is "
            f"{max_features:,}."
        )


def get_field_names(source: FeatureSource) -> list[str]:
    """Return the names of the fields, in order."""
    return [field_info.name for field_info in source.fields]


def find_field(source: FeatureSource, field_name: str) -> int:
    """Return the index of the field that matches best, ignoring case and spacing; -1 if none."""
    names = get_field_names(source)
    for key, keys in (
        (field_name, names),
        (field_name.lower(), [name.lower() for name in names]),
        (field_name.lower(), [field_info.alias.lower() for field_info in source.fields]),
        (get_name_key(field_name), [get_name_key(name) for name in names]),
    ):
        if field_name and key in keys:
            return keys.index(key)
    return -1


def require_field_index(source: FeatureSource, field_name: str, parameter: str) -> int:
    """Return `find_field`'s index, or raise `ThematicaError` naming the field's `parameter`."""
    if (index := find_field(source, field_name)) < 0:
        raise ThematicaError(
            f"{parameter}: '{source.name}' has no field '{field_name}'; "
            f"{describe_available_fields(source)}."
        )
    return index


def describe_available_fields(source: FeatureSource) -> str:
    """Return a clause that lists the fields. Those of a CSV file are all text."""
    is_untyped = not any(field_info.is_numeric for field_info in source.fields)
    hint = " (a CSV file must be UTF-8, not UTF-16, and must name its fields above its data)"
    return f"it has {format_list(get_field_names(source))}" + hint * is_untyped


def format_category_key(value: Any) -> str:
    """Return the key by which a value matches a category. Saved styles hold numbers as text."""
    return str(value).removesuffix(".0")
