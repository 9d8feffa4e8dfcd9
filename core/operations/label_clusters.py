"""Convert a map of clusters into a map of classes, and measure its accuracy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..kernels.folds import build_folds
from ..legend import MapClass, assign_colors
from ..model.block_predictor import gather_pixels
from ..model_selection.cross_validation import summarize_folds
from ..options.clustering import LabelOptions
from ..pipeline.arguments import NO_MAP_PATHS, InputTable, MapPaths
from ..pipeline.outputs import NO_FOLDS_REASON, PredictionArea, log_accuracy
from ..prediction import Prediction
from ..raster.blocks import Block, BlockLoop
from ..raster.source import Pixels, RasterSource
from ..raster.thematic import ThematicMap
from ..report.cluster_labels import render_cluster_labeling_report
from ..runtime.parallel import resolve_thread_count
from ..samples.class_fields import validate_class_field
from ..samples.cluster_labeling import ClusterLabeling, parse_cluster_table
from ..samples.labeled_pixels import LabeledPixels, SampleBatch
from ..samples.sampling import check_classes
from ..samples.training_set import factorize_keys
from ..tables import Table
from ..vector.labels import LabeledGeometries, normalize_values
from ..vector.pixel_runs import PixelRuns


@dataclass(frozen=True)
class ClusterLabelingResult:
    """The class of each cluster, and the accuracy of the resulting map."""

    cluster_map: ThematicMap
    labeling: ClusterLabeling
    matrix: ErrorMatrix
    mixed_count: int
    unlabeled_count: int

    def build_cluster_table(self) -> Table:
        """Return a table with a row for each cluster."""
        return self.labeling.to_table(self.cluster_map.classes, self.cluster_map.counts)


def label_clusters(
    source: RasterSource,
    *,
    legend: Sequence[MapClass] = (),
    geometries: LabeledGeometries | None = None,
    class_table: InputTable | None = None,
    validation: LabeledGeometries | None = None,
    mask_shapes: Sequence[str] | None = None,
    map_paths: MapPaths = NO_MAP_PATHS,
    report_path: str | None = None,
    options: LabelOptions | None = None,
    feedback: Feedback | None = None,
) -> ClusterLabelingResult:
    """Assign a class to each cluster, by the votes of `geometries` or from `class_table`."""
    options, feedback = options or LabelOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    if (geometries is None) == (class_table is None):
        raise ThematicaError("Give either TRAINING areas or a TABLE of classes, and not both.")
    if options.fold_count == 1:
        raise ThematicaError("FOLDS must be at least 2, or 0 to skip cross-validation.")
    cluster_map = ThematicMap(source, list(legend), thread_count, feedback.slice_progress(0, 0.25))

    votes = None
    if geometries is not None:
        votes = _count_votes(
            geometries, cluster_map, thread_count, feedback.slice_progress(0.25, 0.35)
        )
        labeling = votes.label_clusters(np.arange(len(votes.pixel_counts)), options)
    elif class_table is not None:
        labeling = parse_cluster_table(
            class_table.columns, class_table.rows, cluster_map.classes, feedback
        )
    ambiguous_counts = _warn_ambiguous_clusters(labeling, cluster_map, options, feedback)

    area = PredictionArea.from_stack(
        cluster_map.stack,
        labeling.classes,
        mask_shapes=mask_shapes,
        validation=validation,
        thread_count=thread_count,
        feedback=feedback,
    )
    block_predictor = _ClusterLookupPredictor(cluster_map, labeling)
    if area.reference is not None:
        matrix = area.validate_predictor(
            block_predictor,
            feedback.slice_progress(0.35, 0.45),
            training_runs=votes.training_runs if votes else None,
        )
    elif votes and options.fold_count:
        matrix = _cross_validate_labeling(votes, options, feedback)
    else:
        reason = NO_FOLDS_REASON if votes else "VALIDATION was not given"
        matrix = ErrorMatrix.create_unmeasured(labeling.classes, reason)
    summary = area.write_maps(
        block_predictor,
        map_paths,
        thread_count=thread_count,
        feedback=feedback.slice_progress(0.45, 0.99),
    )

    if report_path is not None:
        preview = summary.preview if summary else None
        page = render_cluster_labeling_report(
            labeling, cluster_map.classes, cluster_map.counts, matrix, preview, feedback.messages
        )
        Path(report_path).write_text(page, encoding="utf-8")
    log_accuracy(matrix, feedback)
    return ClusterLabelingResult(cluster_map, labeling, matrix, *ambiguous_counts)


class _ClusterVotes(NamedTuple):
    """Training pixel counts. The arrays have an entry for each (feature, cluster) pair.

    The cluster index `cluster_count` represents the map's unclassified pixels.
    """

    classes: list[MapClass]
    has_numeric_classes: bool
    training_runs: PixelRuns
    cluster_count: int
    cluster_indices: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    pixel_counts: np.ndarray

    def label_clusters(self, entry_indices: np.ndarray, options: LabelOptions) -> ClusterLabeling:
        """Label the clusters by the votes of the entries at `entry_indices`."""
        counts = np.zeros((self.cluster_count + 1, len(self.classes)), np.int64)
        np.add.at(
            counts,
            (self.cluster_indices[entry_indices], self.labels[entry_indices]),
            self.pixel_counts[entry_indices],
        )
        return ClusterLabeling.from_votes(
            self.classes, self.has_numeric_classes, counts[:-1], options
        )


def _count_votes(
    geometries: LabeledGeometries, cluster_map: ThematicMap, thread_count: int, feedback: Feedback
) -> _ClusterVotes:
    pixels = LabeledPixels(geometries, BlockLoop(cluster_map.stack, thread_count), feedback)
    validate_class_field(pixels.classes, geometries.shapes)
    label_count = len(cluster_map.classes) + 1

    def count_pairs(batch: SampleBatch) -> tuple[np.ndarray, np.ndarray]:
        clusters = cluster_map.to_labels(Pixels(batch.values[:, None], None))[0]
        return np.unique(
            batch.feature_indices.astype(np.int64) * label_count + clusters, return_counts=True
        )

    batch_counts = list(pixels.map_batches(count_pairs, feedback))
    check_classes(pixels, 2, feedback)
    pair_keys, pixel_counts = map(np.concatenate, zip(*batch_counts, strict=True))
    feature_indices, cluster_indices = np.divmod(pair_keys, label_count)
    class_indices, labels = np.unique(
        pixels.classes.class_indices[feature_indices], return_inverse=True
    )
    # A feature with a blank group name forms a separate group.
    group_names = normalize_values(geometries.labels.groups) or [""] * len(geometries.shapes)
    groups = factorize_keys([name or index for index, name in enumerate(group_names)])
    colored_classes = assign_colors(pixels.classes.classes)
    return _ClusterVotes(
        classes=[colored_classes[index] for index in class_indices],
        has_numeric_classes=pixels.classes.has_numeric_classes,
        training_runs=pixels.covered_runs.merge_overlaps(),
        cluster_count=label_count - 1,
        cluster_indices=cluster_indices,
        labels=labels,
        groups=groups[feature_indices],
        pixel_counts=pixel_counts,
    )


def _cross_validate_labeling(
    votes: _ClusterVotes, options: LabelOptions, feedback: Feedback
) -> ErrorMatrix:
    classes, folds = votes.classes, build_folds(votes.labels, votes.groups, options.fold_count)
    if not folds:
        reason = "cross-validation needs a class with at least two features or groups"
        feedback.log_warning(f"Accuracy was not measured: {reason}.")
        return ErrorMatrix.create_unmeasured(classes, reason)
    counts = np.zeros((len(classes) + 1, len(classes)), np.int64)
    for train, test in folds:
        cluster_labels = np.append(votes.label_clusters(train, options).labels, len(classes))
        predicted_labels = cluster_labels[votes.cluster_indices[test]]
        np.add.at(counts, (predicted_labels, votes.labels[test]), votes.pixel_counts[test])
    class_sizes = np.bincount(votes.labels, votes.pixel_counts)
    scheme = f"{len(folds)}-fold cross-validation, each feature kept whole"
    return summarize_folds(
        classes, counts, class_sizes, scheme, lambda label: "its pixels all share a fold", feedback
    )


def _warn_ambiguous_clusters(
    labeling: ClusterLabeling, cluster_map: ThematicMap, options: LabelOptions, feedback: Feedback
) -> tuple[int, int]:
    """Warn about the mixed and the unlabeled clusters, and return the number of each."""
    sizes = cluster_map.counts[: len(cluster_map.classes)]

    def warn_clusters(cluster_mask: np.ndarray, description: str) -> int:
        indices = np.flatnonzero(cluster_mask & (sizes > 0))
        if len(indices):
            codes = format_list((cluster_map.classes[index].code for index in indices), 50)
            fraction = sizes[indices].sum() / cluster_map.counts[:-1].sum()
            feedback.log_warning(f"{description}: {codes} ({fraction:.1%} of the map).")
        return len(indices)

    mixed_count = warn_clusters(
        labeling.mixed_mask, f"Mixed clusters, under {options.min_purity:.0%} pure"
    )
    reason = "no class in TABLE" if labeling.pixel_counts is None else "no training pixel"
    unlabeled_count = warn_clusters(
        labeling.unlabeled_mask, f"Clusters left unclassified, with {reason}"
    )
    unused_labels = np.setdiff1d(np.arange(len(labeling.classes)), labeling.labels)
    if names := format_list(f"'{labeling.classes[label].name}'" for label in unused_labels):
        feedback.log_warning(
            f"Classes that won no cluster: {names}. Try more clusters, or VOTES=classes."
        )
    return mixed_count, unlabeled_count


@dataclass(frozen=True)
class _ClusterLookupPredictor:
    """A `BlockPredictor` that looks up the class of each pixel by its cluster."""

    cluster_map: ThematicMap
    labeling: ClusterLabeling
    halo = 0

    @property
    def classes(self) -> list[MapClass]:
        return self.labeling.classes

    def estimate_pixel_bytes(self, return_probabilities: bool) -> int:
        return 12 + return_probabilities * 8 * len(self.classes)

    def predict_block(
        self, block: Block, pixel_indices: np.ndarray | None, return_probabilities: bool
    ) -> Prediction:
        cluster_image = self.cluster_map.to_labels(block.strip_halo())
        clusters = gather_pixels(cluster_image[None], pixel_indices)[0]
        labels = np.append(self.labeling.labels, len(self.classes)).astype(np.uint16).take(clusters)
        if not return_probabilities:
            return Prediction(labels, None)
        fractions = np.vstack([self.labeling.vote_fractions, np.zeros(len(self.classes))])
        fractions = fractions.astype(np.float32)
        fractions[~fractions.any(axis=1)] = np.nan
        return Prediction(labels, fractions.T.take(clusters, axis=1))
