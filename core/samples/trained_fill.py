"""Keeping values that look like fill where a class consists of them, as of black shadows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..feedback import Feedback
from ..raster.blocks import BlockLoop
from ..raster.fill import FillRule
from ..raster.stack import BandStack
from ..raster.window_sampling import sample_windows
from ..vector.labels import LabeledGeometries
from .labeled_pixels import LabeledPixels
from .sampling import draw_samples

_MAX_SAMPLES = 20_000
# A class consists of a value if its mean is within this fraction of each band's range from it.
_NEAR_FRACTION = 0.12
# Fill that is under the areas of several classes belongs to none of them.
_MIN_CLASS_FRACTION = 0.8


def restore_labeled_fill(
    stack: BandStack, areas: LabeledGeometries, thread_count: int
) -> BandStack:
    """Return the stack without the fill rules whose value one class of `areas` consists of."""
    if not stack.fill_rules:
        return stack
    unmasked = stack.replace_masks(fill_rules=())
    source = LabeledPixels(areas, BlockLoop(unmasked, thread_count), Feedback())
    batch, _ = draw_samples(
        source, source.classes.class_indices.clip(0), _MAX_SAMPLES, 0, Feedback()
    )
    labels = source.classes.class_indices[batch.feature_indices]
    values, nodata_mask = sample_windows(stack, thread_count)

    def is_trained(rule: FillRule) -> bool:
        indices, fill_values = _locate_rule(stack, rule)
        is_fill = (batch.values[indices] == fill_values[:, None]).all(axis=0)
        if not indices or not is_fill.any():
            return False
        counts = np.bincount(labels[is_fill])
        class_mean = batch.values[indices][:, labels == counts.argmax()].mean(axis=1, dtype=float)
        pixels = values[indices]
        if nodata_mask is not None:
            pixels = pixels[:, ~nodata_mask[indices].any(axis=0)]
        if not pixels.size or counts.max() < _MIN_CLASS_FRACTION * counts.sum():
            return False
        return _has_near_class(
            class_mean[None], np.percentile(pixels, (5, 95), axis=1), fill_values
        )

    return _remove_rules(stack, [rule for rule in stack.fill_rules if is_trained(rule)])


def restore_trained_fill(
    stack: BandStack, class_means: np.ndarray, quantiles: np.ndarray
) -> BandStack:
    """Return the stack without the fill rules whose value a model has a class for.

    Args:
        stack: The bands that the model reads, in its order and units.
        class_means: The model's (classes, bands) signatures.
        quantiles: The (levels, bands) quantiles of its imagery, from minimum to maximum.
    """

    def is_trained(rule: FillRule) -> bool:
        indices, fill_values = _locate_rule(stack, rule)
        lows, *inner, highs = quantiles[:, indices]
        is_in_range = bool(indices) and ((lows <= fill_values) & (fill_values <= highs)).all()
        return bool(is_in_range) and _has_near_class(
            class_means[:, indices], np.array(inner), fill_values
        )

    return _remove_rules(stack, [rule for rule in stack.fill_rules if is_trained(rule)])


def _locate_rule(stack: BandStack, rule: FillRule) -> tuple[list[int], np.ndarray]:
    """Return the indices of the stack's bands that the rule covers, and its value in each."""
    indices = stack.find_bands(rule.bands)
    return indices, np.array([rule.scale_value(stack.bands[index][1]) for index in indices])


def _has_near_class(class_means: np.ndarray, quantiles: np.ndarray, values: np.ndarray) -> bool:
    ranges = np.abs(quantiles - values).max(axis=0)
    return bool((np.abs(class_means - values) <= _NEAR_FRACTION * ranges).all(axis=1).any())


def _remove_rules(stack: BandStack, rules: Sequence[FillRule]) -> BandStack:
    if not rules:
        return stack
    return stack.replace_masks(fill_rules=[rule for rule in stack.fill_rules if rule not in rules])
