"""Sample layers: training pixels as rows of a table, which can be joined across scenes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from ..band_matching import compute_conversion, match_bands
from ..bands import BandInfo, parse_iso_date
from ..errors import ThematicaError, format_list
from ..features.provenance import apply_provenance, describe_provenance_conflict, format_provenance
from ..feedback import Feedback
from ..series.variables import attach_date, has_attached_date, is_time_series
from ..vector.labels import LabelAttributes, get_class_keys, normalize_values

# The column of band 3 is "b3", or "b3_red" if the band has a name, or "b3__red" if only its file
# has one.
BAND_COLUMN = re.compile(r"b(\d+)(?:[_ ](.*))?", re.IGNORECASE | re.DOTALL)
# What a column's name cannot say: a run of bands, their sensor, units, scale and offset.
_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d\d?)?"
_PRODUCT_NOTE = re.compile(
    rf"bands (\d{{1,4}})-(\d{{1,4}}): (\w+)(?: (reflectance|kelvin) ({_NUMBER}) ({_NUMBER}))?;"
)


@dataclass
class SampleTable:
    """One sample layer.

    Attributes:
        labels: The rows' classes.
        features: Each row's feature id in its training layer.
        scenes: Each row's scene.
        columns: The names of the band columns.
        numbers: The path of a (rows, 3 + bands) .npy array of x, y, weight and the band `columns`,
            with NaN for NULL.
        crs: The WKT of the coordinates.
        recipes: The distinct texts in which its rows record how derived bands were made.
    """

    labels: LabelAttributes
    features: list[Any]
    scenes: list[Any]
    columns: list[str]
    numbers: str
    crs: str = ""
    recipes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class JoinedSampleTable:
    """The rows of several sample tables.

    Attributes:
        source_names: Each row's scene and layer, as a phrase.
        layer_indices: (rows,) index of the row's layer, since two layers may have one name.
        band_indices: The indices of the `bands` that `values` holds.
        values: (rows, len(band_indices)) band values.
        complete_mask: (rows,) whether the row has every one of those values.
        provenance_conflict: How a derived band was made differently for some rows, if one was.
    """

    labels: LabelAttributes
    feature_ids: list[str]
    scenes: list[str]
    source_names: list[str]
    layer_indices: np.ndarray
    bands: list[BandInfo]
    band_indices: np.ndarray
    values: np.ndarray
    coordinates: np.ndarray
    weights: np.ndarray
    complete_mask: np.ndarray
    provenance_conflict: str = ""


def format_band_column(number: int, band: BandInfo) -> str:
    """Return the column name for the band with this 1-based number."""
    name = band.label if band.name or has_attached_date(band) else band.token.upper()
    if not name and band.stem:
        name = f"_{band.stem}"
    return f"b{number}_{name}" if name else f"b{number}"


def format_band_notes(bands: Sequence[BandInfo]) -> str:
    """Return the text of the `recipes` field: how bands were derived, and their products."""

    def format_product(band: BandInfo) -> str:
        if band.units in ("", "counts"):
            return band.sensor
        return f"{band.sensor or 'unknown'} {band.units} {band.scale:.12g} {band.offset:+.12g}"

    entries = [format_provenance(bands)]
    for product, run in groupby(enumerate(bands, start=1), lambda pair: format_product(pair[1])):
        numbers = [number for number, _ in run]
        entries += [f"bands {numbers[0]}-{numbers[-1]}: {product};"] * bool(product)
    return " ".join(entries).strip()


def join_sample_tables(
    tables: Sequence[SampleTable], by_name: bool, feedback: Feedback
) -> JoinedSampleTable:
    """Concatenate the tables' rows, with their bands in the order and units of the first.

    Time series have their gaps filled, at the first table's days of the season.
    """
    bands, metadata_chunks, value_chunks, layer_bands = _parse_band_infos(tables[0]), [], [], []
    for table in tables:
        _require_scene_values(table)
        table_bands = _parse_band_infos(table)
        if (
            is_time_series(bands)
            and is_time_series(table_bands)
            and (by_name or table is tables[0])
        ):
            # Imported here, so that other jobs start sooner.
            from ..series.tables import interpolate_columns

            metadata, values = _load_values(table, range(len(table_bands)))
            chunk = interpolate_columns(values, table_bands, bands, f"'{table.labels.layer}'")
            if table is tables[0]:
                chunk[:, np.isnan(values).all(axis=0)] = np.nan
            # Another year's dates have no counterparts whose recipes could be compared.
            order = list(range(len(bands))) * (len(table_bands) == len(bands))
        else:
            order = _match_table_bands(tables[0], table, by_name)
            metadata, chunk = _load_values(table, order)
            chunk = convert_columns(chunk, bands, [table_bands[index] for index in order])
        metadata_chunks.append(metadata)
        value_chunks.append(chunk)
        for text in table.recipes if order else ():
            derived_bands = apply_provenance(table_bands, text)
            layer_bands.append((table.labels.layer, [derived_bands[index] for index in order]))
    if len({_has_numeric_classes(table.labels) for table in tables}) > 1:
        raise ThematicaError(
            "Some sample layers have numbers as classes and others have text; extract them all "
            "with the same kind of class field."
        )

    dropped_mask = np.any([np.isnan(chunk).all(axis=0) for chunk in value_chunks], axis=0)
    is_quality = np.array([bool(band.quality) for band in bands])
    if (dropped_mask | is_quality).all():
        raise ThematicaError("No band has values in every one of the sample layers.")
    if dropped_indices := np.flatnonzero(dropped_mask & ~is_quality).tolist():
        dropped = format_list((f"'{bands[band].label}'" for band in dropped_indices), 50)
        feedback.log_warning(
            f"Bands dropped because a sample layer has no values for them: {dropped}."
        )
    dropped_mask |= is_quality
    row_metadata, values = np.vstack(metadata_chunks), np.vstack(value_chunks)
    values = values.compress(~dropped_mask, axis=1) if dropped_mask.any() else values
    complete_mask = (values.min(axis=1) > -1e30) & (values.max(axis=1) < 1e30)
    if not complete_mask.all():
        feedback.log_warning(
            f"Samples skipped because they lack a band value: {(~complete_mask).sum()}."
        )

    def concatenate_attribute(name: str) -> list[Any]:
        columns = [getattr(table.labels, name) for table in tables]
        padded = (
            column_values or [None] * len(chunk)
            for column_values, chunk in zip(columns, value_chunks, strict=True)
        )
        return (
            [value for column_values in padded for value in column_values] if any(columns) else []
        )

    labels = LabelAttributes(
        format_list(table.labels.layer for table in tables),
        tables[0].labels.class_field,
        *map(concatenate_attribute, ("classes", "names", "subclasses", "groups", "colours")),
    )
    scenes = [
        scene or table.labels.layer for table in tables for scene in normalize_values(table.scenes)
    ]
    source_names = [
        f"scene '{scene}' of '{table.labels.layer}'" if scene else f"'{table.labels.layer}'"
        for table in tables
        for scene in table.scenes
    ]
    layer_indices = np.repeat(np.arange(len(value_chunks)), [len(chunk) for chunk in value_chunks])
    feature_ids = [key for table in tables for key in normalize_values(table.features)]
    weights = np.where(row_metadata[:, 2] > 0, row_metadata[:, 2], 1)
    band_indices = np.flatnonzero(~dropped_mask)
    bands, conflict = _merge_provenance(bands, band_indices, layer_bands)
    return JoinedSampleTable(
        labels, feature_ids, scenes, source_names, layer_indices, bands, band_indices, values,
        row_metadata[:, :2], weights, complete_mask, conflict,
    )  # fmt: skip


def convert_columns(
    values: np.ndarray, expected: Sequence[BandInfo], actual: Sequence[BandInfo]
) -> np.ndarray:
    """Return (samples, bands) values of the `actual` bands in the units of the `expected` ones."""
    conversions = list(map(compute_conversion, expected, actual))
    if not any(conversions):
        return values
    scales, offsets = np.transpose([conversion or (1, 0) for conversion in conversions])
    return np.asarray(values * scales + offsets)


def _match_table_bands(first_table: SampleTable, table: SampleTable, by_name: bool) -> list[int]:
    try:
        return match_bands(_parse_band_infos(first_table), _parse_band_infos(table), by_name)
    except ThematicaError:
        raise ThematicaError(
            f"The sample layers have different bands: '{first_table.labels.layer}' has "
            f"{format_list(first_table.columns)}; '{table.labels.layer}' has "
            f"{format_list(table.columns)}."
        ) from None


def _load_values(table: SampleTable, order: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' x, y and weight, and their bands in `order`, as float32 if that is exact."""
    metadata, values = np.hsplit(np.load(table.numbers), [3])
    with np.errstate(over="ignore"):
        float32_values = values.astype(np.float32)
    is_exact = ((float32_values == values) | np.isnan(float32_values)).all()
    return metadata.copy(), (float32_values if is_exact else values).take(order, axis=1)


def _merge_provenance(
    bands: Sequence[BandInfo],
    band_indices: np.ndarray,
    layer_bands: Sequence[tuple[str, list[BandInfo]]],
) -> tuple[list[BandInfo], str]:
    """Return the bands with the first recipe that a layer gives for each, and any conflict."""
    bands, conflict = list(bands), ""
    for index in band_indices:
        if derived_bands := [
            (layer, infos[index]) for layer, infos in layer_bands if infos[index].recipe
        ]:
            (first_layer, first), *others = derived_bands
            bands[index] = replace(bands[index], recipe=first.recipe, pixel_size=first.pixel_size)
            for layer, other in others:
                if description := describe_provenance_conflict(
                    first, other, f"the one in '{first_layer}'"
                ):
                    conflict = conflict or f"In '{layer}', {description}"
    return bands, conflict


def _require_scene_values(table: SampleTable) -> None:
    """Refuse a row with a class but no scene: extractsamples writes none, and it adds a class."""
    scenes = normalize_values(table.scenes)
    if any(scenes) and not all(scenes):
        pairs = zip(get_class_keys(table.labels.classes), scenes, strict=True)
        if invalid_keys := sorted({key for key, scene in pairs if key and not scene}):
            raise ThematicaError(
                f"SAMPLES: '{table.labels.layer}' has a row of class '{invalid_keys[0]}' without a "
                "scene; fill it in, or delete the row if it is a total or a note."
            )


def _parse_band_infos(table: SampleTable) -> list[BandInfo]:
    """Return the bands' descriptions. A product note counts only if every row has the same."""
    bands = [_parse_band_column(column) for column in table.columns]
    notes = [set(_PRODUCT_NOTE.findall(text)) for text in table.recipes]
    for first, last, sensor, units, scale, offset in set.intersection(*notes) if notes else ():
        for index in range(max(0, int(first) - 1), min(int(last), len(bands))):
            band = bands[index].assign_sensor(sensor if sensor != "unknown" else "")
            if units and float(scale) > 0:
                band = replace(band, units=units, scale=float(scale), offset=float(offset))
            bands[index] = band
    return bands


def _parse_band_column(column: str) -> BandInfo:
    number, name = BAND_COLUMN.split(column)[1:3]
    if not name:
        return BandInfo(f"band {number}")
    label, _, date = name.rpartition(" ")
    if label and date == parse_iso_date(date):
        return attach_date(replace(BandInfo.from_names(label, "").clear_units(), label=label), date)
    # A bare token came from a file name, and says nothing against another band's description.
    band = BandInfo.from_names("", name.removeprefix("_"))
    if name[0] != "_" and band.token != name.casefold():
        band = BandInfo.from_names(name, "")
    return band.clear_units()


def factorize_feature_ids(feature_ids: Sequence[str], class_indices: np.ndarray) -> np.ndarray:
    """Number the rows' features in the order of their training layer, whatever the rows' order.

    One area sampled on several dates must stay in one fold, so its scene is no part of its
    identity.
    """
    # Unsaved features count down from -1, and come last.
    order = sorted(set(feature_ids), key=lambda key: (key.startswith("-"), len(key), key))
    position = {key: index for index, key in enumerate(order)}
    pairs = (
        np.array([position[key] for key in feature_ids]) * (class_indices.max() + 2) + class_indices
    )
    return np.unique(pairs, return_inverse=True)[1]


def _has_numeric_classes(labels: LabelAttributes) -> bool:
    return all(key.lstrip("-").isdigit() for key in set(get_class_keys(labels.classes)) - {""})
