"""From band values to classes: scaling, the classifier, subclasses, priors and rejection."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from ..errors import ThematicaError
from ..estimators.base import FeatureKind, FitContext
from ..estimators.capabilities import (
    SupportsHyperplanes,
    SupportsRuleExport,
    SupportsSpatialPrediction,
    get_fitted_radius,
)
from ..estimators.categorical import CategoricalEstimator, predict_from_scores
from ..estimators.classifiers.base import Classifier
from ..estimators.scaling import Scaler
from ..kernels.scores import compute_argmax
from ..kernels.subsampling import subsample_by_class
from ..legend import MapClass
from ..patches import PatchSource
from ..prediction import Prediction
from ..samples.training_set import TrainingSet, factorize_keys
from .linear_fast_path import LinearFastPath
from .priors import parse_priors

if TYPE_CHECKING:
    from ..features.derived import DerivedFeatures


@dataclass(frozen=True)
class Predictor:
    """A fitted estimator with its scaling and decision rule. The estimator predicts subclasses.

    Attributes:
        subclass_to_class: The (subclasses,) index in `classes` of each subclass.
        labeled_counts: The (subclasses,) pixel counts before subsampling.
        fitted_counts: The same after subsampling.
        priors: (classes,) priors, or None for the method's implicit ones.
        prior_rule: The text of PRIORS that gave `priors`.
        reject_threshold: A pixel whose class has a lower probability is unclassified.
        derived_features: The features that follow the bands in the input of `scaler`, if any.
    """

    classifier: CategoricalEstimator
    scaler: Scaler
    classes: list[MapClass]
    subclass_to_class: np.ndarray
    labeled_counts: np.ndarray
    fitted_counts: np.ndarray
    subclass_names: list[str]
    priors: np.ndarray | None = None
    prior_rule: str = ""
    reject_threshold: float = 0.0
    derived_features: DerivedFeatures | None = None

    @property
    def band_columns(self) -> np.ndarray:
        """The indices of the bands that affect the result."""
        if not self.derived_features:
            return self.scaler.columns
        spatial, columns = self.derived_features.spatial, self.scaler.columns
        return np.union1d(spatial.components.columns, columns[columns < spatial.band_count])

    @property
    def class_counts(self) -> np.ndarray:
        """The (classes,) labeled pixel counts."""
        return np.bincount(self.subclass_to_class, self.labeled_counts, len(self.classes))

    @property
    def radius(self) -> int:
        """The radius in pixels of the classifier's window; 0 for a per-pixel method."""
        return get_fitted_radius(self.classifier)

    @property
    def halo(self) -> int:
        """The margin in pixels that `classify_image` needs; 0 for a per-pixel method."""
        return self.classifier.halo if isinstance(self.classifier, SupportsSpatialPrediction) else 0

    @property
    def needs_probabilities(self) -> bool:
        """Whether the labels depend on the classifier's probabilities."""
        return self._sums_subclass_probabilities or self.reject_threshold > 0

    def replace_decision_rule(
        self, priors: str | None, reject_threshold: float | None
    ) -> Predictor:
        """Return a copy with the PRIORS text `priors` and `reject_threshold`, where not None."""
        return replace(
            self,
            priors=parse_priors(priors, self.classes, self.class_counts) if priors else self.priors,
            prior_rule=priors or self.prior_rule,
            reject_threshold=self.reject_threshold
            if reject_threshold is None
            else reject_threshold,
        )

    def classify_pixels(self, values: np.ndarray, return_probabilities: bool = False) -> Prediction:
        """Classify valid (bands + derived features, n) pixels.

        A pixel that cannot be scored has NaN probabilities.
        """
        needs_probabilities = return_probabilities or self.needs_probabilities

        def classify_subclasses(pixels: np.ndarray) -> Prediction:
            return self.classifier.classify_pixels(
                pixels, self._class_weights, needs_probabilities, self.scaler.fill_features
            )

        labels = None
        if self._linear_fast_path and not needs_probabilities:
            labels = self._linear_fast_path.predict_labels(
                values, lambda pixels: classify_subclasses(pixels).labels
            )
        prediction = classify_subclasses(values) if labels is None else Prediction(labels, None)
        return self._merge_subclasses(prediction, return_probabilities)

    def classify_image(
        self,
        values: np.ndarray,
        nodata_mask: np.ndarray | None,
        pixel_indices: np.ndarray | None,
        return_probabilities: bool,
    ) -> Prediction:
        """Classify an image with a spatial classifier.

        (bands, height, width) `values` and (height, width) `nodata_mask` include `halo`.
        `pixel_indices` are row-major indices within the halo; None selects every pixel.
        """
        classifier = cast(SupportsSpatialPrediction, self.classifier)
        image_nodata = np.zeros(values.shape[1:], bool) if nodata_mask is None else nodata_mask
        requested_mask = np.full(
            [length - 2 * self.halo for length in image_nodata.shape], pixel_indices is None
        )
        requested_mask.flat[[] if pixel_indices is None else pixel_indices] = True
        scores = classifier.compute_image_scores(
            lambda rows, cols: self.scaler.transform_image(
                values[:, rows, cols], image_nodata[rows, cols]
            ),
            requested_mask,
        ).reshape(len(self.subclass_to_class), -1)
        needs_probabilities = return_probabilities or self.needs_probabilities
        labels, posterior, _ = predict_from_scores(
            scores if pixel_indices is None else scores.take(pixel_indices, 1),
            self._class_weights,
            needs_probabilities,
        )
        return self._merge_subclasses(
            Prediction(labels.astype(np.uint16), posterior), return_probabilities
        )

    def compute_leaf_labels(self) -> np.ndarray:
        """Return the label of each leaf of a `SupportsRuleExport` classifier."""
        classifier = cast(SupportsRuleExport, self.classifier)
        leaves = predict_from_scores(
            classifier.get_leaf_scores(), self._class_weights, self.needs_probabilities
        )
        return self._merge_subclasses(leaves, False).labels

    def _merge_subclasses(self, prediction: Prediction, return_probabilities: bool) -> Prediction:
        """Convert a prediction of subclasses to classes, and apply `reject_threshold`."""
        class_count, (labels, posterior, reliability) = len(self.classes), prediction
        if not np.array_equal(self.subclass_to_class, np.arange(class_count)):
            labels = np.append(self.subclass_to_class, class_count).astype(np.uint16)[labels]
            if posterior is not None:
                subclass_posteriors, posterior = (
                    posterior,
                    np.zeros((class_count, len(labels)), np.float32),
                )
                for label, subclass_posterior in zip(
                    self.subclass_to_class, subclass_posteriors, strict=True
                ):
                    posterior[label] += subclass_posterior
                if self._sums_subclass_probabilities:
                    labels = np.where(labels < class_count, compute_argmax(posterior), labels)
        if self.reject_threshold and posterior is not None:
            labels[compute_confidence(labels, posterior) < np.float32(self.reject_threshold)] = (
                class_count
            )
        return (
            Prediction(labels, posterior, reliability)
            if return_probabilities
            else Prediction(labels, None)
        )

    @cached_property
    def _linear_fast_path(self) -> LinearFastPath | None:
        if self._class_weights is not None or not isinstance(self.classifier, SupportsHyperplanes):
            return None
        hyperplanes = self.classifier.get_hyperplanes()
        return None if hyperplanes is None else LinearFastPath(hyperplanes, self.scaler)

    @cached_property
    def _sums_subclass_probabilities(self) -> bool:
        """Whether a class wins by the sum of its subclasses' probabilities, not by its best."""
        has_subclasses = len(self.subclass_to_class) > len(np.unique(self.subclass_to_class))
        return has_subclasses and (
            self.classifier.info.labels_by_probability or self.priors is not None
        )

    @cached_property
    def _class_weights(self) -> np.ndarray | None:
        """The (subclasses,) factors that convert the classifier's implicit priors to `priors`."""
        if self.priors is None:
            return None
        weights = (
            self.priors[self.subclass_to_class]
            * self.labeled_counts
            / self.class_counts[self.subclass_to_class]
        )
        if self.classifier.info.learns_priors:
            weights = weights / self.fitted_counts
        elif np.ptp(weights) == 0:
            return None
        return weights / weights.max()


def compute_confidence(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the probability of each pixel's label; for an unclassified pixel, the highest."""
    max_label = len(probabilities) - 1
    result: np.ndarray = probabilities[np.minimum(labels, max_label), np.arange(len(labels))]
    unclassified = np.flatnonzero(labels > max_label)
    result[unclassified] = probabilities.take(unclassified, axis=1).max(axis=0)
    return result


def fit_predictor(
    classifier: Classifier, samples: TrainingSet, scaling: str, fit_context: FitContext
) -> Predictor:
    """Fit the scaling and `classifier`, in place, to at most `info.max_samples` of `samples`."""
    labeled_counts = np.bincount(samples.subclass_labels, samples.weights)
    samples, fit_context = limit_training_samples(classifier, samples, fit_context)
    values, band_count = samples.stack_columns(), samples.values.shape[1]
    scaler, features = Scaler.fit(values, scaling, classifier), samples.derived_features
    if not (scaler.columns < band_count).any():
        raise ThematicaError("Every band is constant over the training pixels.")
    if features:
        scaler = replace(scaler, value_range=cast(np.ndarray, scaler.value_range)[:, :band_count])
        kinds = [FeatureKind.BAND] * band_count + [kind for _, kind in features.describe_features()]
        fit_context = replace(fit_context, feature_kinds=np.array(kinds)[scaler.columns])
    if (pairs := fit_context.date_pairs) is not None:
        pairs = pairs[:, np.isin(pairs, scaler.columns).all(axis=0)]
        fit_context = replace(fit_context, date_pairs=np.searchsorted(scaler.columns, pairs))
    if patch_source := samples.patch_source:
        patch_source = features.extend_patches(patch_source) if features else patch_source
        fit_context = replace(fit_context, patch_source=_scale_patch_source(patch_source, scaler))
    classifier.fit_features(scaler.transform_samples(values), samples.subclass_labels, fit_context)
    fitted_counts = np.bincount(samples.subclass_labels).astype(float)
    return Predictor(
        classifier,
        scaler,
        samples.classes,
        samples.subclass_to_class,
        labeled_counts,
        fitted_counts,
        samples.subclass_names,
        derived_features=features,
    )


def _scale_patch_source(patch_source: PatchSource, scaler: Scaler) -> PatchSource:
    return patch_source._replace(
        read_patches=lambda corners, patch_size, function: patch_source.read_patches(
            corners, patch_size, lambda *patch: function(*scaler.transform_image(*patch))
        )
    )


def limit_training_samples(
    classifier: CategoricalEstimator, samples: TrainingSet, fit_context: FitContext
) -> tuple[TrainingSet, FitContext]:
    """Subsample to `info.max_samples`, and add the groups and class names to `fit_context`."""
    if len(samples.subclass_to_class) > classifier.info.max_classes:
        raise ThematicaError(
            f"{classifier.info.title} takes at most {classifier.info.max_classes} classes or "
            f"subclasses, not {len(samples.subclass_to_class)}."
        )
    # Factorizing makes the fit independent of the order of the features in their layer.
    feature_indices = factorize_keys(samples.feature_ids.tolist())
    sample_indices = subsample_by_class(
        samples.subclass_labels, feature_indices, classifier.info.max_samples, fit_context.seed
    )
    if len(sample_indices) < len(feature_indices):
        fit_context.feedback.log_info(
            f"{classifier.info.title} trains on {len(sample_indices):,} of the pixels, sampled by "
            "class and spread over the features."
        )
    samples = samples.select_rows(sample_indices)
    names = [samples.classes[label].name for label in samples.subclass_to_class]
    return samples, replace(
        fit_context, groups=factorize_keys(samples.groups.tolist()), class_names=names
    )
