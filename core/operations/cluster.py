"""Find clusters in a sample of the imagery, and map with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..errors import ThematicaError, format_list
from ..estimators.base import FitContext
from ..estimators.clusterers.base import Clusterer
from ..estimators.scaling import Scaler
from ..features.band_ranges import BandRanges
from ..feedback import Feedback
from ..model.model import Model
from ..model.predictor import Predictor
from ..model.serialization import save_model
from ..model.signatures import Signatures
from ..options.clustering import ClusterOptions
from ..options.mrf import ContextOptions
from ..pipeline.arguments import NO_MAP_PATHS, MapPaths
from ..pipeline.inputs import Imagery, open_for_training
from ..pipeline.outputs import ClassificationResult, PredictionArea, report_classification
from ..pipeline.predictors import build_predictor_factory
from ..raster.blocks import BlockLoop
from ..raster.source import RasterSource
from ..runtime.parallel import resolve_thread_count
from ..samples.grid_sampling import sample_unlabeled_pixels
from ..samples.screening import replace_outliers
from ..samples.training_set import get_max_samples
from ..tables import Table


@dataclass(frozen=True)
class ClusteringResult:
    """A cluster model, and the fraction of the scaled sample's variance between its clusters."""

    model: Model
    explained_variance: float

    @property
    def cluster_count(self) -> int:
        return len(self.model.predictor.classes)

    def build_signature_table(self) -> Table:
        """Return each cluster's size, means and standard deviations, in the bands' units."""
        model, signatures = self.model, self.model.signatures
        columns = {"cluster": "int", "name": "str", "sample_pixels": "int", "share": "float"}
        for prefix in ("mean", "sd"):
            columns |= {f"{prefix}_{index + 1}": "float" for index in model.band_indices}
        fractions = signatures.counts / signatures.counts.sum()
        statistics = np.column_stack([fractions, signatures.means, signatures.stds]).tolist()
        clusters = zip(model.predictor.classes, signatures.counts, statistics, strict=True)
        rows = [
            [cluster.code, cluster.name, int(pixel_count), *values]
            for cluster, pixel_count, values in clusters
        ]
        return Table(columns, rows)


def cluster_imagery(
    clusterer: Clusterer,
    sources: Sequence[RasterSource],
    *,
    mask_shapes: Sequence[str] | None = None,
    map_paths: MapPaths = NO_MAP_PATHS,
    model_path: str | None = None,
    report_path: str | None = None,
    options: ClusterOptions | None = None,
    context: ContextOptions | None = None,
    feedback: Feedback | None = None,
) -> ClusteringResult:
    """Fit a clone of `clusterer` to a sample of the valid pixels inside the mask, and map."""
    options, context = options or ClusterOptions(), context or ContextOptions()
    thread_count, feedback = resolve_thread_count(options.thread_count), feedback or Feedback()
    imagery = open_for_training(sources, thread_count, feedback)
    area = PredictionArea.from_stack(
        imagery.stack,
        [],
        mask_shapes=mask_shapes,
        validation=None,
        thread_count=thread_count,
        feedback=feedback,
    )
    wrap_predictor = build_predictor_factory(
        context, imagery.stack, seed=options.seed, thread_count=thread_count
    )

    loop = BlockLoop(imagery.stack, thread_count)
    max_samples = min(options.sample_size, get_max_samples(len(imagery.band_indices)))
    values = sample_unlabeled_pixels(
        loop, area.mask, max_samples, options.seed, feedback.slice_progress(0, 0.2)
    )
    region = "of INPUT" if area.mask is None else "inside MASK"
    if not len(values):
        raise ThematicaError(f"No pixel {region} has a value in every band.")
    values = replace_outliers(values, np.zeros(len(values), int), feedback)
    if (values == values[0]).all():
        raise ThematicaError(f"The pixels {region} are all alike, so there is nothing to cluster.")
    feedback.log_info(f"Clustering {len(values):,} pixels {region}.")
    model = _fit_cluster_model(
        clusterer.clone(), values, imagery, options, context, feedback.slice_progress(0.2, 0.4)
    )
    result = ClusteringResult(model, _compute_explained_variance(model))
    feedback.log_info(
        f"{result.cluster_count} clusters explain {result.explained_variance:.1%} of the variance."
    )
    if model_path is not None:
        save_model(model, model_path)

    summary = area.write_maps(
        wrap_predictor(model.predictor),
        map_paths,
        thread_count=thread_count,
        feedback=feedback.slice_progress(0.4, 0.99),
    )
    reason = "clusters have no meaning until Label clusters gives them classes"
    matrix = ErrorMatrix.create_unmeasured(model.predictor.classes, reason)
    report_classification(ClassificationResult(model, matrix, summary), report_path, feedback)
    return result


def _fit_cluster_model(
    clusterer: Clusterer,
    values: np.ndarray,
    imagery: Imagery,
    options: ClusterOptions,
    context: ContextOptions,
    feedback: Feedback,
) -> Model:
    scaler = Scaler.fit(values, options.scaling, clusterer)
    if constant_indices := np.delete(imagery.band_indices, scaler.columns).tolist():
        names = format_list((f"'{imagery.bands[index].label}'" for index in constant_indices), 50)
        feedback.log_warning(f"Bands dropped because they are constant in the sample: {names}.")
    if options.scaling == "auto" and scaler.is_standardizing:
        feedback.log_info(
            "The bands were scaled to equal spread, so that their units do not matter."
        )
    fit_context = FitContext(seed=options.seed, feedback=feedback)
    labels = clusterer.fit_features(scaler.transform_samples(values), fit_context).astype(np.intp)
    if reason := clusterer.explain_missing_clusters():
        feedback.log_warning(f"There are only {clusterer.n_classes_} clusters, because {reason}.")
    classes, sizes = clusterer.build_legend(), np.bincount(labels).astype(float)
    predictor = Predictor(
        classifier=clusterer,
        scaler=scaler,
        classes=classes,
        subclass_to_class=np.arange(len(classes)),
        labeled_counts=sizes,
        fitted_counts=sizes,
        subclass_names=[""] * len(classes),
        reject_threshold=options.reject_threshold,
    )
    return Model(
        predictor=predictor,
        bands=imagery.bands,
        band_indices=imagery.band_indices,
        ranges=BandRanges.from_training_data(imagery.pixel_sample, values.T),
        signatures=Signatures.from_samples(values, labels),
        # Clustering uses no labels, so a later validation need not exclude any pixel.
        sample_hashes=np.zeros(1, np.uint64),
        class_field="cluster",
        has_numeric_classes=True,
        scaling=options.scaling,
        seed=options.seed,
        context=context,
    )


def _compute_explained_variance(model: Model) -> float:
    """Return the between-cluster fraction of the scaled sample's total sum of squares."""
    scaler, signatures = model.predictor.scaler, model.signatures
    means = signatures.means[:, scaler.columns] * scaler.gain
    between = signatures.counts @ (means - np.average(means, 0, signatures.counts)) ** 2
    within = signatures.squared_deviations[:, scaler.columns] * scaler.gain**2
    return float(between.sum() / (between.sum() + within.sum()))
