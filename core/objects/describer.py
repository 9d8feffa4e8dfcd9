"""The attributes and outline of each object of a label raster, computed strip by strip."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import limits
from ..bands import BandInfo
from ..errors import ThematicaError
from ..feedback import Feedback
from ..kernels import boundary_tracing, connected_components, select_backend
from ..legend import MapClass
from ..options.objects import SEGMENT_BAND
from ..raster.align import crop_to_coverage
from ..raster.grid import Window
from ..raster.ground_metric import GroundMetric
from ..raster.imagery import inspect_imagery
from ..raster.source import RasterSource
from ..raster.stack import BandStack, open_source
from ..raster.thematic import ThematicMap, read_declared_classes
from ..runtime.array_store import ArrayStore
from ..runtime.parallel import map_lazily
from ..vector.geopackage import SqliteSink, build_geometry_header
from .label_image import ObjectMap, Strip
from .measures import LENGTH_COLUMNS, RATIO_COLUMNS, measure_outlines
from .outlines import Outlines, compute_key_shifts, find_corners
from .relations import Borders, ObjectRelations, find_borders

# The maximum count of imagery values that each thread holds in memory.
_MAX_VALUES_PER_THREAD = 8_000_000
_RELATION_COLUMNS = {"edge_share": "float", "inside": "int", "neighbours": "int", "borders": "str"}
# The fragments of objects in one strip: corner keys, object ids, and a row of sums for each id.
_ObjectFragments = tuple[np.ndarray, ...]


class ObjectDescriber:
    """Finds the objects of `source` on construction; `write_rows` then measures them.

    The arguments are those of `describe_objects`. `write_rows` needs `include_relations`.

    Attributes:
        class_map: The map that gives the objects their classes, if any.
        object_labels: Each object's label in `class_map`, indexed by object id.
    """

    def __init__(
        self,
        source: RasterSource,
        array_store: ArrayStore,
        thread_count: int,
        feedback: Feedback,
        *,
        legend: Sequence[MapClass],
        imagery_sources: Sequence[RasterSource],
        vote_source: RasterSource | None,
        vote_legend: Sequence[MapClass],
        include_relations: bool,
        strip_height: int,
    ) -> None:
        stack = BandStack([source])
        self.grid = grid = stack.grid
        self._backend = select_backend("boundary_tracing", grid.window.size) or boundary_tracing
        self._imagery = _open_aligned_imagery(
            imagery_sources, vote_source, stack, thread_count, feedback
        )
        names = _build_band_column_names(self._imagery.band_infos) if self._imagery else []
        self._statistic_columns = [f"{kind}_{name}" for name in names for kind in ("mean", "std")]
        self._ground_metric = GroundMetric(grid, stack.rasters[0].name)
        if not self._ground_metric.areas:
            feedback.log_warning(
                "INPUT has no coordinate system, so hectares and metres are left blank."
            )
        self.vote_map = None
        if vote_source:
            self.vote_map = ThematicMap(
                vote_source, vote_legend, thread_count, feedback.slice_progress(0, 0.02), grid
            )
        component_backend = (
            select_backend("connected_components.find_components", grid.window.size)
            or connected_components
        )
        self.objects = ObjectMap(
            stack,
            component_backend,
            array_store,
            thread_count,
            feedback.slice_progress(0.02, 0.15),
            strip_height,
        )
        input_map = None
        if (
            stack.band_infos[0].name != SEGMENT_BAND
            and np.count_nonzero(np.diff(np.sort(self.objects.values[1:]))) <= limits.MAX_CLASSES
            and (
                self.vote_map is None
                or read_declared_classes(stack.rasters[0].dataset.GetRasterBand(1), legend)
            )
        ):
            input_map = ThematicMap(
                source, legend, thread_count, feedback.slice_progress(0.15, 0.15)
            )
            if input_map.fill_values:
                self.objects = ObjectMap(
                    input_map.stack,
                    component_backend,
                    array_store,
                    thread_count,
                    Feedback(),
                    strip_height,
                )
        self._is_segmentation = input_map is None or self.vote_map is not None
        self.class_map = self.vote_map or input_map
        if self.class_map and not self._is_segmentation:
            codes = np.array([entry.code for entry in self.class_map.legend])
            order = np.argsort(codes)
            self.object_labels = order.take(
                codes[order].searchsorted(self.objects.values), mode="clip"
            )
        feedback.log_info(
            f"{'Segments' if self._is_segmentation else 'Patches'}: {self.objects.object_count:,}."
        )
        if self.vote_map:
            self._assign_majority_labels(self.vote_map, feedback.slice_progress(0.15, 0.2))
        if include_relations:
            borders = self.objects.map_strips(
                self._find_strip_borders, feedback.slice_progress(0.2, 0.3)
            )
            self._relations = ObjectRelations(borders, self.objects.object_count, self._backend)

    @property
    def columns(self) -> dict[str, str]:
        """The name and type of each output field, in order."""
        columns = {"id": "int"} | ({"segment": "int"} if self._is_segmentation else {})
        columns |= {"code": "int", "class": "str"} if self.class_map else {}
        columns |= {"share": "float"} if self.vote_map else {}
        columns |= {"pixels": "int"} | dict.fromkeys(
            ("area_ha", *LENGTH_COLUMNS, *RATIO_COLUMNS), "float"
        )
        return (
            columns
            | {"holes": "int"}
            | dict.fromkeys(self._statistic_columns, "float")
            | _RELATION_COLUMNS
        )

    def write_rows(self, sink: SqliteSink, feedback: Feedback) -> None:
        """Insert a row for each object into `sink`, in the order of their ids."""
        build_columns = partial(
            self._build_columns, build_geometry_header(sink.srs_id, has_envelope=True)
        )
        for columns in map_lazily(
            build_columns, self._iter_completed_objects(feedback), self.objects.thread_count
        ):
            sink.insert_rows(columns)

    def _iter_completed_objects(self, feedback: Feedback) -> Iterator[list[_ObjectFragments]]:
        """Yield, for each strip, all fragments of the objects that end in it."""
        objects, shift = self.objects, compute_key_shifts(self.grid)[1]
        id_offsets, corner_counts = (
            np.append(1, objects.first_open_ids),
            np.zeros(objects.object_count + 1, np.int64),
        )
        pending: dict[int, list[_ObjectFragments]] = defaultdict(list)
        for strip_index, (keys, ids, sums) in enumerate(
            objects.map_strips(self._extract_fragments, feedback)
        ):
            key_offsets, row_offsets = (
                keys.searchsorted(id_offsets << shift),
                ids.searchsorted(id_offsets),
            )
            for last_strip_index in np.flatnonzero(
                np.diff(key_offsets) + np.diff(row_offsets)
            ).tolist():
                rows = slice(*row_offsets[last_strip_index : last_strip_index + 2])
                fragment = (
                    keys[key_offsets[last_strip_index] : key_offsets[last_strip_index + 1]],
                    ids[rows],
                    sums[rows],
                )
                # A view would keep its whole strip in memory.
                pending[last_strip_index].append(
                    fragment if last_strip_index == strip_index else (*map(np.copy, fragment),)
                )
            open_ids = np.unique(ids[row_offsets[strip_index + 1] :]).astype(np.int64)
            corner_counts[open_ids] += np.diff(
                keys.searchsorted(open_ids << shift), append=len(keys)
            )
            self._check_corners(open_ids, corner_counts[open_ids])
            if strip_index in pending:
                yield pending.pop(strip_index)

    def _check_corners(self, object_ids: np.ndarray, corner_counts: np.ndarray) -> None:
        if corner_counts.max(initial=0) > limits.MAX_OBJECT_VERTICES:
            value = self.objects.values[object_ids[corner_counts.argmax()]]
            raise ThematicaError(
                f"An object of value {value} has more than the limit of "
                f"{limits.MAX_OBJECT_VERTICES:,} corners; remove speckle with the majority "
                "filter, or set the background to nodata."
            )

    def _build_columns(
        self, geometry_header: bytes, fragments: list[_ObjectFragments]
    ) -> list[Any]:
        """Return the objects' keys, geometries and fields, as columns."""
        keys, fragment_ids, sums = map(np.concatenate, zip(*fragments, strict=True))
        ids = np.arange(fragment_ids.min(), fragment_ids.max() + 1)
        totals = np.array([np.bincount(fragment_ids - ids[0], column) for column in sums.T])
        # Each fragment is already sorted, which a stable sort exploits.
        keys.sort(kind="stable")
        outlines = Outlines.from_corner_keys(keys, self.grid, self._backend)
        columns = measure_outlines(outlines, self._ground_metric, self._backend) | {
            "area_ha": totals[1] / 10_000
        }
        if not self._ground_metric.areas:
            columns |= dict.fromkeys(("area_ha", *LENGTH_COLUMNS), np.full(len(ids), np.nan))
        columns |= {
            "id": ids,
            "segment": self.objects.values[ids],
            "pixels": totals[0].astype("i8"),
        }
        columns["holes"] = np.diff(outlines.object_offsets) - 1
        if self.class_map:
            legend = [(entry.code, entry.name) for entry in self.class_map.legend] + [
                (None, None)
            ] * 2
            columns["code"], columns["class"] = np.array(legend, object)[self.object_labels[ids]].T
        if self.vote_map:
            columns["share"] = self._vote_fractions[ids]
        with np.errstate(all="ignore"):
            counts, means = totals[2::3], totals[3::3] / totals[2::3]
            stds = np.sqrt(np.maximum(totals[4::3] / counts - means**2, 0))
        statistics = np.stack([means, stds], axis=1).reshape(-1, len(ids))
        columns |= dict(
            zip(
                self._statistic_columns,
                np.where(np.isinf(statistics), np.nan, statistics),
                strict=True,
            )
        )
        columns |= self._relations.build_columns(ids[0], ids[-1] + 1)
        geometries = outlines.encode_geometries(self.grid, geometry_header, self._backend)
        return [ids, geometries, *(columns[name] for name in self.columns)]

    def _find_strip_borders(self, strip: Strip) -> Borders:
        return find_borders(
            strip.to_padded_image(), strip.window.row, self._ground_metric, self._backend
        )

    def _extract_fragments(self, strip: Strip) -> _ObjectFragments:
        """Return the fragments in `strip`.

        A row of sums has the pixel count, the area, and each band's count, sum and sum of squares.
        """
        window, component_indices = strip.window, strip.component_indices.astype(np.intp)

        def sum_by_component(values: np.ndarray) -> np.ndarray:
            return np.bincount(
                component_indices, np.add.reduceat(values.ravel(), strip.starts, dtype=float)
            )

        pixel_counts, areas = (
            np.bincount(component_indices, strip.lengths),
            self._ground_metric.areas,
        )
        pixel_area = (areas.uniform_area or 0) if areas else 1
        sums = [
            pixel_counts,
            sum_by_component(areas.compute_window_areas(window))
            if areas and not pixel_area
            else pixel_counts * pixel_area,
        ]
        for values, nodata_mask in self._iter_band_arrays(window):
            values = values.astype(float)
            if nodata_mask is not None:
                values[nodata_mask] = 0
            valid_counts = pixel_counts if nodata_mask is None else sum_by_component(~nodata_mask)
            sums += [
                valid_counts,
                sum_by_component(values),
                sum_by_component(np.square(values, out=values)),
            ]
        order = np.argsort(strip.object_ids, kind="stable")[1:]
        keys = find_corners(strip.to_padded_image(), window.row, self.grid, self._backend)
        return keys, strip.object_ids[order], np.array(sums).T[order]

    def _iter_band_arrays(self, window: Window) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        if self._imagery:
            bands, step = (
                range(len(self._imagery.bands)),
                max(1, _MAX_VALUES_PER_THREAD // window.size),
            )
            for start in bands[::step]:
                values, nodata_mask = self._imagery.select_bands(
                    bands[start : start + step]
                ).read_window(window)
                for band, band_array in enumerate(values):
                    yield band_array, None if nodata_mask is None else nodata_mask[band]

    def _assign_majority_labels(self, vote_map: ThematicMap, feedback: Feedback) -> None:
        """Label objects by majority, then by lowest code. Unclassified wins only if unopposed."""
        label_count, sum_by_key = len(vote_map.counts), self._backend.sum_by_key

        def count_votes(strip: Strip) -> Any:
            keys = (
                strip.to_label_image().astype(np.int64) * label_count
                + vote_map.read_window(strip.window)
            ).ravel()
            return sum_by_key(keys, np.ones(len(keys)))

        counts = zip(*self.objects.map_strips(count_votes, feedback), strict=True)
        keys, votes = boundary_tracing.sum_by_key(*map(np.concatenate, counts))
        ids, labels = np.divmod(keys, label_count)
        votes = votes.astype(np.int64) * (labels < len(vote_map.classes))
        best_keys = np.zeros(self.objects.object_count + 1, np.int64)
        np.maximum.at(best_keys, ids, votes * label_count + label_count - 1 - labels)
        self.object_labels = label_count - 1 - best_keys % label_count
        self.object_labels[0] = label_count - 1
        vote_totals = np.bincount(ids, votes)
        self._vote_fractions = best_keys // label_count / np.where(vote_totals, vote_totals, np.nan)


def _open_aligned_imagery(
    sources: Sequence[RasterSource],
    vote_source: RasterSource | None,
    object_stack: BandStack,
    thread_count: int,
    feedback: Feedback,
) -> BandStack | None:
    """Return the imagery on the objects' grid, after checking that every raster overlaps it."""
    for source in [*sources, vote_source] if vote_source else sources:
        if crop_to_coverage(object_stack.grid, [open_source(source)]) is None:
            raise ThematicaError(
                f"'{source.name}' does not overlap '{object_stack.rasters[0].name}'."
            )
    if not sources:
        return None
    imagery = BandStack(sources, object_stack.grid)
    if len(imagery.bands) > limits.MAX_DESCRIBED_BANDS:
        raise ThematicaError(
            f"IMAGERY has {len(imagery.bands):,} bands; the limit is {limits.MAX_DESCRIBED_BANDS}."
        )
    imagery = inspect_imagery(imagery, thread_count)
    imagery.log_summary(feedback)
    measured_indices = [index for index, info in enumerate(imagery.band_infos) if not info.quality]
    return imagery.select_bands(measured_indices or range(len(imagery.bands)))


def _build_band_column_names(bands: list[BandInfo]) -> list[str]:
    """Return the band names if they are unique, and otherwise the band numbers."""
    names = [
        re.sub(r"\W+", "_", band.name or band.token).strip("_") or str(number)
        for number, band in enumerate(bands, start=1)
    ]
    return (
        names if len(set(names)) == len(names) else [str(index + 1) for index in range(len(names))]
    )
