"""Runs the checks on the training pixels; each uses the results of the previous ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..kernels.subsampling import hash_integers, subsample_by_class
from ..samples.training_set import TrainingSet
from .bimodality import BimodalSplit, find_bimodal_splits
from .class_models import AuditSamples
from .label_noise import SuspectedLabelError, find_label_errors
from .local_spectra import WINDOW_RADIUS, compute_neighborhood_means
from .novelty import NoveltyDetector
from .projection import SpectralProjection
from .separability import Separability

# More of one feature's pixels add little, and would let a large polygon dominate its class.
_MAX_PIXELS_PER_FEATURE = 100
_MAX_WINDOWS = 4000


@dataclass(frozen=True)
class TrainingAudit:
    """The results of the checks on a training set.

    Attributes:
        X: (samples, dimensions) values of `training_set` under `projection`.
        suspects: Suspected label errors, identified by the `feature_ids` of `training_set`.
        corrected_samples: The rows `sample_indices`, with each suspect relabeled to its predicted
            class. Novelty detection is fitted on them.
    """

    training_set: TrainingSet
    projection: SpectralProjection
    X: np.ndarray
    separability: Separability
    suspects: list[SuspectedLabelError]
    bimodal_splits: list[BimodalSplit]
    corrected_samples: AuditSamples
    sample_indices: np.ndarray
    seed: int

    @property
    def window_radius(self) -> int:
        """Radius of the averaging window, in pixels; 0 for sample layers, which have no image."""
        return WINDOW_RADIUS if self.training_set.patch_source else 0

    @cached_property
    def novelty_detector(self) -> NoveltyDetector:
        row_indices = subsample_by_class(
            self.corrected_samples.subclass_labels,
            self.corrected_samples.feature_indices,
            _MAX_WINDOWS,
            self.seed,
        )
        samples = self.corrected_samples.select_rows(row_indices)
        patch_source = self.training_set.select_rows(self.sample_indices[row_indices]).patch_source
        if patch_source is None:
            return NoveltyDetector.from_pixels(samples, self.seed)
        means = compute_neighborhood_means(patch_source, self.projection)
        # A sample that replaced an outlier has no window mean in the image.
        valid_mask = ~np.isnan(means[0, :, 1, 1])
        return NoveltyDetector.from_windows(
            samples.select_rows(valid_mask),
            means[:, valid_mask],
            patch_source.coordinates[valid_mask],
            self.seed,
        )

    def get_subclass_name(self, subclass_index: int) -> str:
        """Return the display name of a subclass (a spectral class)."""
        name = self.training_set.classes[self.training_set.subclass_to_class[subclass_index]].name
        subclass = self.training_set.subclass_names[subclass_index]
        return f"{name} ({subclass})" if subclass else name

    def list_subclass_pairs(self) -> list[tuple[int, int]]:
        """Return the subclass pairs from different classes, the least separable first."""
        subclass_to_class = self.training_set.subclass_to_class
        first, second = np.nonzero(subclass_to_class[:, None] < subclass_to_class)
        order = np.argsort(self.separability.bhattacharyya[first, second], kind="stable")
        return list(zip(first[order].tolist(), second[order].tolist(), strict=True))


def audit_training_set(
    training_set: TrainingSet, pixel_sample: np.ndarray, seed: int
) -> TrainingAudit:
    """Check separability, labels and bimodality. `pixel_sample` is (bands, n) image pixels."""
    projection = SpectralProjection.from_pixels(
        training_set.values, pixel_sample, training_set.patch_source is not None
    )
    X = projection.project_values(training_set.values)
    feature_ids, feature_indices = np.unique(training_set.feature_ids, return_inverse=True)
    samples = AuditSamples(
        X,
        training_set.subclass_labels,
        feature_indices,
        training_set.groups,
        training_set.subclass_to_class,
    )
    order = np.lexsort((hash_integers(np.arange(len(X)) + (seed << 32)), feature_indices))
    ranks = np.arange(len(X)) - np.searchsorted(feature_indices[order], feature_indices[order])
    rows = order[ranks < _MAX_PIXELS_PER_FEATURE]
    samples = samples.select_rows(rows)

    suspects = find_label_errors(samples)
    # Otherwise one wrong label would also be reported as a class to split.
    trusted = samples.select_rows(
        ~np.isin(samples.feature_indices, [suspect.feature_index for suspect in suspects])
    )
    # A suspect's surface has been sampled, whatever its label, but must not distort that class.
    predicted_subclasses = np.full(len(feature_ids), -1)
    for suspect in suspects:
        predicted_subclasses[suspect.feature_index] = np.argmax(
            training_set.subclass_to_class == suspect.predicted_label
        )
    corrected_labels = predicted_subclasses[samples.feature_indices]
    return TrainingAudit(
        training_set,
        projection,
        X,
        Separability.from_samples(X, training_set.subclass_labels),
        [
            suspect._replace(feature_index=int(feature_ids[suspect.feature_index]))
            for suspect in suspects
        ],
        find_bimodal_splits(trusted, seed),
        samples._replace(
            subclass_labels=np.where(
                corrected_labels < 0, samples.subclass_labels, corrected_labels
            )
        ),
        rows,
        seed,
    )
