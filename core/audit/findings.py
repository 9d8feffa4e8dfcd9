"""The audit's results as sentences, the most important first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..errors import format_list
from .checks import TrainingAudit
from .novelty_map import NoveltyMap
from .separability import classify_separability

# The minimum that Swain and Davis (1978) advise for a covariance.
MIN_PIXELS_PER_BAND = 10
_MAX_SUSPECTS = 10
_MAX_PAIRS = 5
_MAX_FEATURES = 8


class Finding(NamedTuple):
    """A message for the user: a problem that probably harms the map, or else advice."""

    check: str
    is_problem: bool
    text: str
    class_name: str = ""


def collect_findings(
    audit: TrainingAudit, novelty_map: NoveltyMap | None, feature_ids: Mapping[int, str]
) -> list[Finding]:
    """Return all findings, problems first. `feature_ids` gives each feature's displayed id."""
    findings = [
        *_describe_suspects(audit, feature_ids),
        *(_describe_missing_classes(audit, novelty_map) if novelty_map else ()),
        *_describe_bimodal_classes(audit, feature_ids),
        *_describe_overlapping_pairs(audit),
        *_describe_small_classes(audit),
    ]
    return sorted(findings, key=lambda finding: not finding.is_problem)


def _describe_suspects(audit: TrainingAudit, feature_ids: Mapping[int, str]) -> Iterator[Finding]:
    classes = audit.training_set.classes
    for suspect in audit.suspects[:_MAX_SUSPECTS]:
        name, predicted_name = classes[suspect.label].name, classes[suspect.predicted_label].name
        text = (
            f"Feature {feature_ids[suspect.feature_index]} is labelled '{name}', but "
            f"{suspect.fraction:.0%} of its pixels look like '{predicted_name}'; check its label."
        )
        yield Finding("mislabelled", True, text, name)
    if omitted_count := len(audit.suspects[_MAX_SUSPECTS:]):
        text = (
            f"More features look mislabelled ({omitted_count:,}); the layer of suspects has them "
            "all."
        )
        yield Finding("mislabelled", True, text)


def _describe_missing_classes(audit: TrainingAudit, novelty_map: NoveltyMap) -> Iterator[Finding]:
    for number, cluster in enumerate(novelty_map.clusters, start=1):
        if cluster.is_missing_class:
            text = (
                f"Patches that cover {cluster.fraction:.1%} of the image are unlike any training "
                f"class, and nearest to '{audit.get_subclass_name(cluster.nearest_subclass)}'; a "
                "class, or a variety of one, may be missing. Look at the unfamiliar places of "
                f"kind {number}."
            )
            yield Finding("missed", True, text)


def _describe_bimodal_classes(
    audit: TrainingAudit, feature_ids: Mapping[int, str]
) -> Iterator[Finding]:
    training = audit.training_set
    for split in audit.bimodal_splits:
        class_mask, name = (
            training.subclass_labels == split.subclass_index,
            audit.get_subclass_name(split.subclass_index),
        )
        minority_mask = split.compute_minority_mask(audit.X[class_mask])
        features, inverse_indices = np.unique(training.feature_ids[class_mask], return_inverse=True)
        minority_features = features[
            np.bincount(inverse_indices, minority_mask) > np.bincount(inverse_indices) / 2
        ]
        names = format_list(
            (feature_ids[feature] for feature in minority_features.tolist()), _MAX_FEATURES
        )
        location = (
            f"in feature{'s' * (len(minority_features) > 1)} {names}"
            if names
            else "mixed with the rest"
        )
        hint = "split the class or give it subclasses" if names else "redraw it or split it"
        text = (
            f"Class '{name}' holds two kinds of surface: {minority_mask.mean():.0%} of its pixels, "
            f"{location}, lie {split.ashman_d:.1f} standard deviations from the others; {hint}."
        )
        yield Finding("multimodal", split.is_severe, text, name)


def _describe_overlapping_pairs(audit: TrainingAudit) -> Iterator[Finding]:
    distances = audit.separability.jeffries_matusita
    poor_pairs = [
        pair
        for pair in audit.list_subclass_pairs()
        if "poor" in classify_separability(distances[pair])
    ]
    for pair in poor_pairs[:_MAX_PAIRS]:
        first, second = map(audit.get_subclass_name, pair)
        is_severe = classify_separability(distances[pair]) == "very poor"
        description = (
            "can hardly be told apart" if is_severe else "overlap, and will be confused at times"
        )
        hint = "merge them, or add" if is_severe else "it may help to add"
        text = (
            f"Classes '{first}' and '{second}' {description} (Jeffries-Matusita "
            f"{distances[pair]:.2f} of 2); {hint} bands, dates or texture."
        )
        yield Finding("separability", is_severe, text, first)
    if omitted_count := len(poor_pairs[_MAX_PAIRS:]):
        text = (
            f"More pairs of classes overlap ({omitted_count:,}); the separability table has them "
            "all."
        )
        yield Finding("separability", False, text)


def _describe_small_classes(audit: TrainingAudit) -> Iterator[Finding]:
    training, band_count = audit.training_set, len(audit.projection.used_bands)
    counts = np.bincount(training.subclass_labels, training.weights).round().astype(int)
    recommended_count = MIN_PIXELS_PER_BAND * band_count
    for is_severe, subclass_mask, reason in (
        (True, counts <= band_count, f"too few to estimate a covariance in {band_count} bands"),
        (
            False,
            (counts > band_count) & (counts < recommended_count),
            f"few pixels for {band_count} bands",
        ),
    ):
        subclass_indices = sorted(np.flatnonzero(subclass_mask).tolist(), key=counts.__getitem__)
        if subclass_indices:
            names = format_list(
                f"'{audit.get_subclass_name(index)}' ({counts[index]:,})"
                for index in subclass_indices
            )
            prefix = f"The pixels are {reason} in" if is_severe else f"There are {reason} in"
            hint = ", or use fewer bands" * audit.projection.is_reduced
            text = f"{prefix} {names}; aim for {recommended_count:,} a class{hint}."
            yield Finding(
                "few_pixels", is_severe, text, audit.get_subclass_name(subclass_indices[0])
            )
    pairs = np.unique(np.column_stack([training.labels, training.groups]), axis=0)
    single_group_names = [
        training.classes[label].name for label in np.flatnonzero(np.bincount(pairs[:, 0]) == 1)
    ]
    if single_group_names:
        names = format_list(f"'{name}'" for name in single_group_names)
        text = (
            f"Only one feature or group stands for {names}, so neither its label nor its accuracy "
            "can be checked; add others elsewhere."
        )
        yield Finding("one_feature", False, text, single_group_names[0])
