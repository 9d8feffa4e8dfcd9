"""Drawing training samples from an image, in one pass and bounded memory."""

from __future__ import annotations

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..kernels.subsampling import allocate_quotas, hash_integers, select_by_priority
from .class_fields import validate_class_field
from .labeled_pixels import LabeledPixels, SampleBatch


def draw_samples(
    source: LabeledPixels, strata: np.ndarray, max_samples: int, seed: int, feedback: Feedback
) -> tuple[SampleBatch, np.ndarray]:
    """Return at most `max_samples` pixels in row-major order, and their weights.

    A weight is the number of valid pixels that the sample represents. `strata` gives each
    feature's class or subclass. The selection depends on pixel positions and `seed` alone, and not
    on tiling, threads or the order of features.
    """
    validate_class_field(source.classes, source.areas.shapes)
    feature_sizes = source.runs.count_feature_pixels(len(strata))
    quotas = allocate_quotas(np.bincount(strata, feature_sizes).astype(np.int64), max_samples)
    salt = hash_integers(np.array([seed]))
    # Once a stratum's quota is full, no pixel with a greater key than its greatest is selected.
    max_keys = np.full(len(quotas), np.inf)

    def compute_priority_keys(batch: SampleBatch) -> np.ndarray:
        return (
            hash_integers(batch.pixel_indices.astype(np.uint64) ^ salt)
            * (feature_sizes * 2.0**-64)[batch.feature_indices]
        )

    def select_candidates(batch: SampleBatch) -> SampleBatch:
        return _select_samples(
            batch,
            np.flatnonzero(compute_priority_keys(batch) <= max_keys[strata][batch.feature_indices]),
        )

    def merge_batches(batches: list[SampleBatch]) -> SampleBatch:
        batch = SampleBatch(
            *(np.concatenate(arrays, axis=-1) for arrays in zip(*batches, strict=True))
        )
        batch = _select_samples(
            batch,
            select_by_priority(compute_priority_keys(batch), strata[batch.feature_indices], quotas),
        )
        labels, selected_max_keys = strata[batch.feature_indices], np.zeros(len(quotas))
        np.maximum.at(selected_max_keys, labels, compute_priority_keys(batch))
        max_keys[:] = np.where(
            np.bincount(labels, None, len(quotas)) < quotas, np.inf, selected_max_keys
        )
        return batch

    stack = source.loop.stack
    no_indices = np.empty(0, np.int64)
    pending_batches, pending_count = (
        [SampleBatch(np.empty((len(stack.band_infos), 0), stack.dtype), no_indices, no_indices)],
        0,
    )
    for batch in source.map_batches(select_candidates, feedback):
        pending_batches.append(batch)
        pending_count += len(batch.pixel_indices)
        if pending_count > max_samples:
            pending_batches, pending_count = [merge_batches(pending_batches)], 0
    samples = merge_batches(pending_batches)
    samples = _select_samples(samples, np.argsort(samples.pixel_indices))

    total_count, labels = int(source.feature_pixel_counts.sum()), strata[samples.feature_indices]
    if len(labels) < total_count:
        feedback.log_info(
            f"Of {total_count:,} labelled pixels, {len(labels):,} were sampled, by class and "
            "spread over the features."
        )
    stratum_sizes = np.bincount(strata, source.feature_pixel_counts)
    return samples, stratum_sizes[labels] / np.bincount(labels)[labels]


def check_classes(source: LabeledPixels, min_class_count: int, feedback: Feedback) -> None:
    """Warn of each class without pixels; raise if fewer than `min_class_count` have any."""
    counts = source.count_class_pixels()
    descriptions = [
        f"'{map_class.name}' has {count:,} pixels"
        if count
        else f"'{map_class.name}' has no pixel, because {source.explain_empty_class(label)}"
        for label, (map_class, count) in enumerate(zip(source.classes.classes, counts, strict=True))
    ]
    if np.count_nonzero(counts) < min_class_count:
        requirement = "two classes" if min_class_count > 1 else "one class"
        raise ThematicaError(
            f"'{source.layer_name}' needs at least {requirement} with pixels on the image, but "
            f"{format_list(descriptions, 8)}."
        )
    for label in np.flatnonzero(counts == 0):
        feedback.log_warning(f"Class {descriptions[label]}; it is left out.")


def _select_samples(batch: SampleBatch, indices: np.ndarray) -> SampleBatch:
    return SampleBatch(*(array.take(indices, axis=-1) for array in batch))
