"""Reading any thematic map, with its legend, as class indices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import limits
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import UNCLASSIFIED, MapClass, assign_colors, get_name_key, normalize_name
from .blocks import Block, BlockLoop
from .fill_values import find_fill_values
from .grid import Grid, Window
from .histogram import count_values
from .legends import is_style_outdated, read_stored_legends, strip_code_prefixes
from .source import Pixels, RasterSource
from .stack import BandStack

# Codes that span less than this are counted and looked up in a table; others are sorted.
_MAX_LOOKUP_TABLE_SIZE = 1 << 18
# A raster with no more values than this is never taken for a measurement.
_MAX_CATEGORICAL_VALUES = 32
# A style with this many entries is QGIS's copy of a colour table, padding included.
_PALETTE_SIZE = 256
_CODE_LIMITS = np.iinfo(np.int32)


class ThematicMap:
    """A single band of class codes. Construction reads it once, to find and count its classes.

    A pixel's label is its index in `classes`; the next index is unclassified, and the one after
    that nodata. Any thread may call `read_window`.

    Args:
        source: The map.
        style_classes: The QGIS layer's legend, which takes precedence over the file's.
        thread_count: The number of threads that count the pixels.
        feedback: Receives progress and warnings.
        grid: A grid to read the map on, by nearest neighbor.
        histogram: The pixel count of each value from 0, if known. It replaces the reading.
        class_codes: Values that are never taken for fill.

    Attributes:
        classes: The classes that have pixels or a name, ordered by code, all with colors.
        unclassified: The entry of that name, if there is one. It is not among `classes`.
        counts: The pixel count of each label.
        fill_values: The untagged values outside the map, which `stack` reads as nodata.
    """

    def __init__(
        self,
        source: RasterSource,
        style_classes: Sequence[MapClass],
        thread_count: int,
        feedback: Feedback,
        grid: Grid | None = None,
        histogram: np.ndarray | None = None,
        class_codes: Collection[int | None] = (),
    ) -> None:
        self.stack = BandStack([source], grid)
        raster = self.stack.rasters[0]
        self.name, self.grid, self.band = raster.name, self.stack.grid, raster.bands[0]
        if len(raster.bands) > 1:
            raise self._create_error(
                f"it has {len(raster.bands)} bands, not one band of class codes"
            )
        gdal_band = raster.dataset.GetRasterBand(self.band.number)
        ignores_nodata = self.band.number in source.keep_nodata
        # The file's own tag, which unlike the band's may be NaN or the type's extreme.
        self.nodata: float | None = None if ignores_nodata else gdal_band.GetNoDataValue()
        code_counts = (
            self._count_codes(thread_count, feedback)
            if histogram is None
            else Counter(_get_nonzero_counts(histogram))
        )
        if is_style_outdated(gdal_band, style_classes):
            feedback.log_warning(
                f"The style of '{self.name}' has its class names on other codes than the file "
                "has, as after overwriting the map. The file's legend is used."
            )
        legends = _read_legends(gdal_band, style_classes)
        declared_classes, listed_codes = _merge_legends(*legends), _get_listed_codes(legends)
        self.fill_values = [
            value
            for value in find_fill_values(source, code_counts, declared_classes, listed_codes)
            if value not in class_codes
        ]
        if self.fill_values:
            self._mask_fill_values(sum(map(code_counts.pop, self.fill_values)), feedback)
        if not code_counts:
            raise ThematicaError(f"'{self.name}' is nodata everywhere.")

        codes = {
            *code_counts,
            *(code for code, entry in declared_classes.items() if entry.has_name),
        }
        codes -= set(self.fill_values)
        if self.nodata not in code_counts:
            codes.discard(self.nodata)
        if len(codes) > limits.MAX_CLASSES + 1:
            codes = set(code_counts)
        entries = [declared_classes.get(code, MapClass(code, str(code))) for code in sorted(codes)]
        unclassified = next(
            (entry for entry in entries if get_name_key(entry.name) == get_name_key(UNCLASSIFIED)),
            None,
        )
        self.classes = assign_colors([entry for entry in entries if entry is not unclassified])
        self.unclassified = unclassified and MapClass(
            unclassified.code, unclassified.name, unclassified.color or "#000000"
        )
        counts = [code_counts[entry.code] for entry in self.classes] + [
            code_counts[unclassified.code] if unclassified else 0
        ]
        self.counts = np.array([*counts, self.grid.window.size - sum(counts)])

        label_by_code = {entry.code: label for label, entry in enumerate(self.legend)}
        label_by_code |= dict.fromkeys(self.fill_values, len(self.counts) - 1)
        values = {*code_counts, *self.fill_values}
        self._codes = np.array(sorted(values))
        dtype = np.min_scalar_type(len(self.counts) - 1)
        self._labels = np.array([label_by_code[code] for code in self._codes.tolist()], dtype)
        self._min_code, self._lookup_table = min(0, int(self._codes[0])), None
        if self._codes[-1] - self._min_code < _MAX_LOOKUP_TABLE_SIZE:
            self._lookup_table = np.zeros(self._codes[-1] - self._min_code + 1, dtype)
            self._lookup_table[self._codes - self._min_code] = self._labels
        self._byte_table = bytes(
            label_by_code[code] & 255 if code in values else 0 for code in range(256)
        )
        if (
            not declared_classes
            and len(code_counts) > _MAX_CATEGORICAL_VALUES
            and self._is_continuous()
        ):
            raise self._create_error(
                f"its {len(code_counts)} values vary gradually, like a measurement (if they are "
                "classes, give the layer a paletted style or a colour table)"
            )

    @property
    def legend(self) -> list[MapClass]:
        """The entry for each label, except nodata."""
        return [*self.classes, self.unclassified] if self.unclassified else self.classes

    def read_window(self, window: Window, halo: int = 0) -> np.ndarray:
        """Return the labels of `window` and of `halo` pixels around it."""
        return self.to_labels(self.stack.read_window(window, halo))

    def to_labels(self, pixels: Pixels) -> np.ndarray:
        """Return the (height, width) unsigned labels of pixels that were read from `stack`."""
        values = pixels.values[0]
        if values.dtype == self._labels.dtype == np.uint8:
            # bytes.translate works on bytes, whereas numpy first widens them to indices.
            labels = np.frombuffer(bytearray(values.data).translate(self._byte_table), np.uint8)
            labels = labels.reshape(values.shape)
        elif self._lookup_table is None:
            labels = self._labels.take(self._codes.searchsorted(values), mode="clip")
        else:
            labels = np.empty(values.shape, self._lookup_table.dtype)
            # Indices take eight bytes each, so a few rows at a time stay in the cache.
            for row in range(0, len(values), 64):
                with np.errstate(invalid="ignore"):
                    indices = values[row : row + 64].astype(np.intp)
                if self._min_code:
                    indices -= self._min_code
                self._lookup_table.take(indices, out=labels[row : row + 64], mode="clip")
        if pixels.nodata_mask is not None:
            np.copyto(labels, labels.dtype.type(len(self.counts) - 1), where=pixels.nodata_mask[0])
        return labels

    def _mask_fill_values(self, pixel_count: int, feedback: Feedback) -> None:
        source = self.stack.rasters[0].source
        ranges: list[list[float]] = [[self.band.number, value, value] for value in self.fill_values]
        self.stack = BandStack([replace(source, nodata=[*source.nodata, *ranges])], self.grid)
        if self.nodata is None:
            self.nodata = self.fill_values[0]
        feedback.log_warning(
            f"Pixels of '{self.name}' read as nodata, because its legend has no class for "
            f"{format_list(self.fill_values)}: {pixel_count:,}. To keep a value as a class, name "
            "it in the layer's paletted style."
        )

    def _count_codes(self, thread_count: int, feedback: Feedback) -> Counter[Any]:
        code_counts: Counter[Any] = Counter()
        for counts in BlockLoop(self.stack, thread_count).map_blocks(
            self._count_block_codes, feedback
        ):
            code_counts.update(counts)
            self._check_code_count(len(code_counts))
        return code_counts

    def _count_block_codes(self, block: Block) -> dict[int, int]:
        block_values, nodata_mask = block.pixels
        values: np.ndarray = (
            block_values.ravel() if nodata_mask is None else block_values[~nodata_mask]
        )
        if not values.size:
            return {}
        if values.dtype.kind == "f" and (is_fractional := values != np.rint(values)).any():
            raise self._create_error(
                f"it holds fractions, such as {values[is_fractional.argmax()]:.7g}, not class codes"
            )
        low, high = int(values.min()), int(values.max())
        if low < _CODE_LIMITS.min or high > _CODE_LIMITS.max:
            raise self._create_error(
                f"it holds {low if low < _CODE_LIMITS.min else high}, and class codes must fit 32 "
                "bits (if that value marks gaps, set it as nodata)"
            )
        if values.dtype == np.uint8:
            return _get_nonzero_counts(count_values(values, high + 1))
        if high - low < _MAX_LOOKUP_TABLE_SIZE:
            indices = values.astype(np.intp)
            indices -= low
            histogram = np.bincount(indices)
            codes, counts = np.flatnonzero(histogram) + low, histogram[histogram > 0]
        else:
            codes, counts = np.unique(values.astype(np.int64), return_counts=True)
        self._check_code_count(len(codes))
        return dict(zip(codes.tolist(), counts.tolist(), strict=True))

    def _check_code_count(self, code_count: int) -> None:
        # A map with the most classes may also have unclassified pixels.
        if code_count > limits.MAX_CLASSES + 1:
            raise self._create_error(
                f"it has too many different values; the limit is {limits.MAX_CLASSES} classes"
            )

    def _is_continuous(self) -> bool:
        """Return whether neighbors mostly differ, yet by much less than distant pixels do."""
        rows = np.unique(np.linspace(0, self.grid.height - 1, 16).astype(int)).tolist()
        labels = np.hstack(
            [self.read_window(Window(0, row, self.grid.width, 1))[0] for row in rows]
        )
        labels = labels[labels < len(self.classes)].astype(int)
        neighbor_distances = np.abs(np.diff(labels))
        random_distances = np.abs(labels - np.random.default_rng(0).permutation(labels))
        change_count = np.count_nonzero(neighbor_distances)
        return bool(
            change_count > len(neighbor_distances) / 2
            and neighbor_distances.sum() / change_count < 0.7 * random_distances.mean()
        )

    def _create_error(self, reason: str) -> ThematicaError:
        return ThematicaError(f"'{self.name}' is not a thematic map: {reason}.")


def _get_nonzero_counts(histogram: np.ndarray) -> dict[Any, int]:
    return {code: count for code, count in enumerate(histogram.tolist()) if count}


def read_declared_classes(band: Any, style_classes: Sequence[MapClass]) -> dict[Any, MapClass]:
    """Return the classes of a GDAL band's legends and of its style, by code. No pixel is read."""
    return _merge_legends(*_read_legends(band, style_classes))


def _read_legends(band: Any, style_classes: Sequence[MapClass]) -> list[list[MapClass]]:
    """Return the file's legends and then the style's, which takes precedence."""
    style = () if is_style_outdated(band, style_classes) else style_classes
    legends = [*read_stored_legends(band), list(style)]
    # The names in the embedded legend are as the user gave them in training.
    trained_names = {entry.name for entry in legends[0]}
    return [
        legend if trained_names & {entry.name for entry in legend} else strip_code_prefixes(legend)
        for legend in legends
    ]


def _get_listed_codes(legends: Sequence[Sequence[MapClass]]) -> set[Any]:
    """Return the codes that `_read_legends`' result defines, as opposed to merely colours."""
    *stored, style = legends
    if len(style) >= _PALETTE_SIZE:
        style = [entry for entry in style if entry.has_name]
    codes = {entry.code for legend in (*stored, style) for entry in legend if entry.name.strip()}
    return codes or {entry.code for entry in style if len(legends[-1]) < _PALETTE_SIZE}


def _merge_legends(*legends: Sequence[MapClass]) -> dict[Any, MapClass]:
    """Return the entries by code. A later legend's name or color replaces an earlier one's."""
    entries: dict[Any, MapClass] = {}
    for legend in legends:
        for entry in legend:
            previous = entries.get(entry.code, MapClass(entry.code, str(entry.code)))
            name = normalize_name(entry.name)
            # QGIS labels a class that has no name with its value, in the user's number format.
            number = name.replace(",", "").replace(".", "").replace(" ", "")
            is_unnamed = not name or number == str(entry.code)
            entries[entry.code] = MapClass(
                entry.code,
                previous.name if is_unnamed else name,
                entry.color or previous.color,
                has_generated_code=entry.has_generated_code or previous.has_generated_code,
            )
    return entries
