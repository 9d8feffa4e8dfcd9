"""Assess any thematic map against points, polygons or a reference raster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..accuracy.design import SamplingDesign, read_sampling_design
from ..accuracy.maps import MapReader
from ..accuracy.matching import REFERENCE_ROLE, warn_unmapped_classes
from ..accuracy.matrix import ErrorMatrix
from ..accuracy.misclassified import ErrorReservoir
from ..accuracy.overlay import MapOverlay, open_aligned_map
from ..accuracy.points import assess_points, locate_point_pixels, predict_at_pixels
from ..accuracy.unlabeled import clear_unlabeled_features
from ..accuracy.validation import validate_predictor
from ..errors import ThematicaError
from ..feedback import Feedback
from ..legend import MapClass
from ..options.accuracy import AssessOptions
from ..pipeline.outputs import log_accuracy
from ..raster.grid import PixelTransformer, Window
from ..raster.source import RasterSource
from ..raster.thematic import ThematicMap
from ..report.assessment import render_assessment_report
from ..runtime.parallel import resolve_thread_count
from ..samples.labeled_pixels import LabeledPixels
from ..tables import Table
from ..vector.labels import LabeledGeometries, normalize_values, read_classes

# A thematic raster and the legend of its layer.
MapSource = tuple[RasterSource, list[MapClass]]


@dataclass(frozen=True)
class AssessmentResult:
    """The error matrix, and the misclassified locations if they were requested."""

    matrix: ErrorMatrix
    error_table: Table | None

    def build_strata_table(self) -> Table:
        """Return a table with a row for each stratum; it is empty without a probability sample."""
        if estimates := self.matrix.estimates:
            return estimates.estimator.build_strata_table()
        return Table({"stratum": "str"}, [])


def assess_accuracy(
    source: RasterSource,
    *,
    legend: Sequence[MapClass] = (),
    reference: LabeledGeometries | None = None,
    reference_map: MapSource | None = None,
    strata_map: MapSource | None = None,
    collect_errors: bool = False,
    report_path: str | None = None,
    options: AssessOptions | None = None,
    feedback: Feedback | None = None,
) -> AssessmentResult:
    """Compare the map `source` with either `reference` or `reference_map`.

    The estimates from a probability sample are weighted by the areas of its strata, which
    `strata_map` can supply. Otherwise pixels are counted.
    """
    options, feedback = options or AssessOptions(), feedback or Feedback()
    if (reference is None) == (reference_map is None):
        raise ThematicaError("Give either a REFERENCE layer or a REFERENCE_RASTER, and not both.")
    is_sample = _is_probability_sample(reference, strata_map is not None, options.design)
    thread_count, map_source = resolve_thread_count(options.thread_count), (source, list(legend))
    open_feedback = feedback.slice_progress(0, 0.4)
    assess_feedback = feedback.slice_progress(0.4, 0.8)
    reservoir = ErrorReservoir() if collect_errors else None
    if reference_map is not None:
        overlay = MapOverlay.from_sources(
            map_source,
            reference_map,
            options.match_classes,
            thread_count,
            open_feedback,
            is_reference=True,
        )
        map_reader = MapReader(overlay.first, thread_count)
        matrix = _assess_against_raster(overlay, thread_count, reservoir, assess_feedback)
    elif reference is not None:
        map_reader = MapReader(ThematicMap(*map_source, thread_count, open_feedback), thread_count)
        reference = clear_unlabeled_features(reference, map_reader.classes, feedback)
        if is_sample:
            matrix = _assess_against_sample(
                map_reader, reference, strata_map, options.design, reservoir, assess_feedback
            )
        else:
            matrix = _assess_against_geometries(map_reader, reference, reservoir, assess_feedback)

    log_accuracy(matrix, feedback)
    error_table = None
    if reservoir:
        feature_ids, grid = reference.ids if reference else [], map_reader.source.grid
        error_table = reservoir.build_table(matrix.classes, feature_ids, grid, feedback)
    if report_path is not None:
        preview = map_reader.build_preview(feedback.slice_progress(0.8, 0.99))
        page = render_assessment_report(map_reader, matrix, preview, feedback.messages)
        Path(report_path).write_text(page, encoding="utf-8")
    return AssessmentResult(matrix, error_table)


def _is_probability_sample(
    reference: LabeledGeometries | None, has_strata_map: bool, design_name: str
) -> bool:
    if has_strata_map and design_name in ("simple", "none"):
        raise ThematicaError(f"STRATA is for a stratified sample, but DESIGN is {design_name}.")
    is_declared = design_name in ("simple", "stratified") or has_strata_map
    if reference is None and is_declared:
        raise ThematicaError(
            "A probability sample must be points, given as REFERENCE; with REFERENCE_RASTER, leave "
            "DESIGN at auto and STRATA empty."
        )
    has_stored_design = reference is not None and reference.has_sampling_design
    return is_declared or (design_name == "auto" and has_stored_design)


def _assess_against_geometries(
    map_reader: MapReader,
    reference: LabeledGeometries,
    error_reservoir: ErrorReservoir | None,
    feedback: Feedback,
) -> ErrorMatrix:
    pixels = LabeledPixels(replace(reference, design={}), map_reader.block_loop, feedback)
    matrix = validate_predictor(
        map_reader, pixels, None, feedback, role=REFERENCE_ROLE, error_reservoir=error_reservoir
    )
    feedback.log_info(
        "The figures count the reference's pixels, and estimate no areas. If it is a random "
        "sample, set DESIGN."
    )
    return matrix


def _assess_against_sample(
    map_reader: MapReader,
    reference: LabeledGeometries,
    strata_map: MapSource | None,
    design_name: str,
    error_reservoir: ErrorReservoir | None,
    feedback: Feedback,
) -> ErrorMatrix:
    reference_classes = read_classes(reference.labels, feedback)
    pixel_indices = locate_point_pixels(reference, map_reader.source.grid)
    labels, _ = predict_at_pixels(map_reader, map_reader.block_loop, pixel_indices, feedback)
    if strata_map is not None:
        design = _build_design_from_strata_map(strata_map, map_reader, reference)
    else:
        design = _resolve_sampling_design(map_reader, reference, design_name, pixel_indices, labels)
    if np.isnan(design.hectares).any():
        feedback.log_warning(
            "Without a coordinate system, areas are only given as shares of the map."
        )
    else:
        sampled_fraction = design.hectares.sum() / map_reader.hectares.sum()
        if sampled_fraction < 0.99 - design.missing_fraction:
            feedback.log_warning(
                f"The sampled region is {sampled_fraction:.0%} of the size of the map, and the "
                "estimates say nothing of the rest."
            )
    return assess_points(
        reference,
        reference_classes,
        design,
        map_reader.classes,
        pixel_indices,
        labels,
        feedback,
        REFERENCE_ROLE,
        error_reservoir,
    )


def _resolve_sampling_design(
    map_reader: MapReader,
    reference: LabeledGeometries,
    design_name: str,
    pixel_indices: np.ndarray,
    labels: np.ndarray,
) -> SamplingDesign:
    layer_name = reference.labels.layer
    if reference.has_sampling_design:
        stored_design = read_sampling_design(reference)
        is_simple = len(stored_design.stratum_names) == 1 and not stored_design.missing_fraction
        if design_name == "simple" and not is_simple:
            raise ThematicaError(f"DESIGN is simple, but '{layer_name}' is stratified; use auto.")
        # A simple random sample may be post-stratified by the map.
        if not (is_simple and design_name == "stratified"):
            return stored_design
    elif "stratum" in reference.design:
        stratum_keys = normalize_values(reference.design["stratum"])
        _check_strata(stratum_keys, labels, design_name, layer_name)
    if design_name == "simple":
        return map_reader.build_sampling_design(
            pixel_indices, labels, True, "a simple random sample", True
        )
    # Olofsson et al. make no finite population correction, whereas Stehman does.
    description = "a stratified sample, weighted by mapped area"
    return map_reader.build_sampling_design(pixel_indices, labels, False, description, False)


def _check_strata(
    stratum_keys: list[str], labels: np.ndarray, design_name: str, layer_name: str
) -> None:
    """Reject points drawn in other strata, for which weights by mapped area would be wrong."""
    assumed_strata = labels.clip(None, 0) if design_name == "simple" else labels
    pairs = {
        (key, stratum)
        for key, stratum in zip(stratum_keys, assumed_strata.tolist(), strict=True)
        if key and stratum >= 0
    }
    if len(pairs) > len({stratum for _, stratum in pairs}):
        raise ThematicaError(
            f"Field 'stratum' of '{layer_name}' shows other strata than DESIGN={design_name} "
            "assumes; give their map as STRATA, or their sizes in a field stratum_ha."
        )


def _build_design_from_strata_map(
    strata_map: MapSource, map_reader: MapReader, reference: LabeledGeometries
) -> SamplingDesign:
    thread_count, silent_feedback = map_reader.thread_count, Feedback()
    strata = ThematicMap(*strata_map, thread_count, silent_feedback)
    if PixelTransformer(map_reader.source.grid, strata.grid).reprojection:
        strata = open_aligned_map(map_reader.source, strata_map, thread_count, silent_feedback)
    reader = MapReader(strata, thread_count)
    pixel_indices = locate_point_pixels(reference, strata.grid)
    labels, _ = predict_at_pixels(reader, reader.block_loop, pixel_indices, silent_feedback)
    description = f"a stratified sample, weighted by the strata of '{strata.name}'"
    return reader.build_sampling_design(pixel_indices, labels, False, description, True)


def _assess_against_raster(
    overlay: MapOverlay,
    thread_count: int,
    error_reservoir: ErrorReservoir | None,
    feedback: Feedback,
) -> ErrorMatrix:
    source, classes, name = overlay.first, overlay.classes, overlay.second.name
    map_lookup, reference_lookup = (lookup.astype(np.uint16) for lookup in overlay.label_lookups)

    def record_errors(window: Window, map_labels: np.ndarray, reference_labels: np.ndarray) -> None:
        actual, expected = map_lookup[map_labels], reference_lookup[reference_labels]
        indices = np.flatnonzero(
            (actual != expected) & (actual <= len(classes)) & (expected < len(classes))
        )
        rows, cols = np.divmod(indices, window.width)
        pixel_indices = (rows + window.row) * source.grid.width + cols + window.col
        if error_reservoir:
            error_reservoir.add_errors(
                pixel_indices, actual[indices], expected[indices], np.zeros_like(indices)
            )

    counts, _ = overlay.cross_tabulate(
        thread_count, feedback, block_callback=record_errors if error_reservoir else None
    )
    if unclassified_count := int(counts[:, -1].sum()):
        feedback.log_info(
            f"Pixels left out because '{name}' has them unclassified: {unclassified_count:,}."
        )
    counts, map_class_count = counts[:, :-1], len(source.classes)
    if not counts.any():
        raise ThematicaError(f"'{name}' has no class wherever '{source.name}' is mapped.")
    warn_unmapped_classes(
        classes[map_class_count:], counts.any(axis=0)[map_class_count:], name, feedback
    )
    return ErrorMatrix(classes, counts, f"comparison with every pixel of the raster '{name}'", {})
