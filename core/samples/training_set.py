"""Training samples, whether they come from areas on an image or from tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import limits
from ..errors import ThematicaError
from ..legend import MapClass, assign_colors
from ..patches import PatchSource
from ..vector.labels import FeatureClasses, LabelAttributes, normalize_values

if TYPE_CHECKING:
    from ..features.derived import DerivedFeatures


@dataclass(frozen=True)
class TrainingSet:
    """Training samples. A classifier learns their subclasses, which are mapped as `classes`.

    Attributes:
        classes: The classes that have samples.
        subclass_to_class: (subclasses,) indices into `classes`.
        values: (samples, bands) pixel values, without nodata.
        subclass_labels: (samples,) subclass indices.
        feature_ids: (samples,) identifier of the source feature.
        groups: (samples,) group indices. The samples of a group must be in one fold.
        weights: (samples,) number of labeled pixels that each sample represents.
        sample_hashes: (samples,) hashes that identify the samples.
        subclass_names: Each subclass's name in the layer, or an empty string.
        patch_source: Access to the pixels around the samples, if they come from an image.
        unit_name: The noun for what `feature_ids` identifies.
        derived_features: The features that a classifier gets after the bands, if any.
        derived_values: Their (samples, features) values.
    """

    classes: list[MapClass]
    subclass_to_class: np.ndarray
    values: np.ndarray
    subclass_labels: np.ndarray
    feature_ids: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    sample_hashes: np.ndarray
    subclass_names: list[str]
    patch_source: PatchSource | None = None
    unit_name: str = "feature"
    derived_features: DerivedFeatures | None = None
    derived_values: np.ndarray | None = None

    @property
    def labels(self) -> np.ndarray:
        """(samples,) indices into `classes`."""
        return self.subclass_to_class[self.subclass_labels]

    def stack_columns(self) -> np.ndarray:
        """Return the (samples, bands + derived features) inputs of a classifier."""
        if self.derived_values is None:
            return self.values
        return np.hstack([self.values, self.derived_values])

    def drop_derived_features(self) -> TrainingSet:
        """Return the samples with only their bands."""
        return replace(self, derived_features=None, derived_values=None)

    def select_rows(self, indices: np.ndarray) -> TrainingSet:
        """Return the samples at `indices`, with the same classes and subclasses."""
        patch_source = self.patch_source
        patch_source = patch_source and patch_source._replace(
            coordinates=patch_source.coordinates[indices]
        )
        return replace(
            self,
            patch_source=patch_source,
            values=self.values[indices],
            derived_values=None if self.derived_values is None else self.derived_values[indices],
            subclass_labels=self.subclass_labels[indices],
            feature_ids=self.feature_ids[indices],
            groups=self.groups[indices],
            weights=self.weights[indices],
            sample_hashes=self.sample_hashes[indices],
        )

    def select_subset(self, indices: np.ndarray) -> TrainingSet:
        """Return the samples at `indices`, with the same classes but only their subclasses."""
        used_subclasses, subclasses = np.unique(self.subclass_labels[indices], return_inverse=True)
        return replace(
            self.select_rows(indices),
            subclass_to_class=self.subclass_to_class[used_subclasses],
            subclass_names=[self.subclass_names[index] for index in used_subclasses],
            subclass_labels=subclasses,
        )


def get_max_samples(band_count: int) -> int:
    """Return the largest number of training samples that a job holds in memory."""
    return min(limits.MAX_SAMPLES, limits.MAX_SAMPLE_VALUES // band_count)


def factorize_subclasses(labels: LabelAttributes, classes: FeatureClasses) -> np.ndarray:
    """Return an index for each feature's pair of class and subclass, ordered by class."""
    if not labels.subclasses:
        return classes.class_indices + 1
    name_indices = np.unique(normalize_values(labels.subclasses), return_inverse=True)[1]
    pairs, pair_indices = np.unique(
        classes.class_indices * (name_indices.max() + 1) + name_indices, return_inverse=True
    )
    if (pairs >= 0).sum() > limits.MAX_CLASSES:
        raise ThematicaError(
            f"SUBCLASS_FIELD gives {(pairs >= 0).sum():,} subclasses, and the limit is "
            f"{limits.MAX_CLASSES}; was the wrong field chosen?"
        )
    return pair_indices


def factorize_keys(keys: Sequence[Any]) -> np.ndarray:
    """Number the distinct keys in order of first appearance."""
    index_by_key: dict[Any, int] = {}
    return np.array([index_by_key.setdefault(key, len(index_by_key)) for key in keys], np.int64)


def build_training_set(
    labels: LabelAttributes,
    classes: FeatureClasses,
    feature_ids: np.ndarray,
    feature_indices: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    sample_hashes: np.ndarray,
) -> TrainingSet:
    """Join each sample to the entry of `labels` at its index in `feature_indices`.

    Entries with equal `feature_ids` are one feature. Groups are numbered in the order of the ids,
    which determines the folds. Classes without samples are dropped.
    """
    used_classes, sample_labels = np.unique(
        classes.class_indices[feature_indices], return_inverse=True
    )
    _, first_indices, subclasses = np.unique(
        factorize_subclasses(labels, classes)[feature_indices],
        return_index=True,
        return_inverse=True,
    )
    # A feature with a blank group is a group of its own.
    groups = normalize_values(labels.groups) or [""] * len(feature_ids)
    order = np.argsort(feature_ids, kind="stable")
    group_indices = np.empty(len(order), np.int64)
    group_indices[order] = factorize_keys(
        [groups[index] or feature_ids[index] for index in order.tolist()]
    )
    names = normalize_values(labels.subclasses) or [""] * len(feature_ids)
    colored_classes = assign_colors(classes.classes)
    return TrainingSet(
        [colored_classes[index] for index in used_classes],
        sample_labels[first_indices],
        values,
        subclasses,
        feature_ids[feature_indices],
        group_indices[feature_indices],
        weights,
        sample_hashes,
        [names[index] for index in feature_indices[first_indices]],
        unit_name="feature part" if labels.parts else "feature",
    )
