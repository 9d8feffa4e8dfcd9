"""Updating a saved model with further samples, without its earlier ones."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import cast

import numpy as np

from .. import limits
from ..errors import ThematicaError, format_list
from ..estimators.base import FitContext
from ..estimators.capabilities import SupportsPartialFit
from ..estimators.covariance import pad_with_zeros
from ..legend import MAX_CLASS_CODE, MapClass, assign_colors, find_named_classes, get_name_key
from ..samples.screening import replace_added_outliers
from ..samples.training_set import TrainingSet
from .model import Model
from .predictor import limit_training_samples


def update_model(
    model: Model, samples: TrainingSet, has_numeric_classes: bool, fit_context: FitContext
) -> Model:
    """Return `model` updated with `samples`, which have its bands. The result has no priors.

    The classifier must be a `SupportsPartialFit`. `has_numeric_classes` is whether the samples'
    class codes are the user's.
    """
    previous = model.predictor
    present_labels = np.unique(samples.labels)
    classes, class_indices = _merge_classes(
        model, [samples.classes[label] for label in present_labels], has_numeric_classes
    )
    if added_names := format_list(
        f"'{map_class.name}' (code {map_class.code})"
        for map_class in classes[len(previous.classes) :]
    ):
        fit_context.feedback.log_info(f"New classes: {added_names}.")

    subclasses = list(
        zip(previous.subclass_to_class.tolist(), previous.subclass_names, strict=True)
    )
    parent_classes = class_indices[
        np.searchsorted(present_labels, samples.subclass_to_class)
    ].tolist()
    new_subclasses = list(zip(parent_classes, samples.subclass_names, strict=True))
    subclasses += [pair for pair in new_subclasses if pair not in subclasses]
    samples = replace(
        samples,
        classes=classes,
        subclass_to_class=np.array([label for label, _ in subclasses]),
        subclass_names=[name for _, name in subclasses],
        subclass_labels=np.array([subclasses.index(pair) for pair in new_subclasses])[
            samples.subclass_labels
        ],
    )
    means, deviations = model.signatures.means, model.signatures.stds
    values = replace_added_outliers(
        samples.values, samples.labels, means, deviations, fit_context.feedback
    )
    samples = replace(samples, values=values)
    subsample, fit_context = limit_training_samples(previous.classifier, samples, fit_context)
    features = previous.scaler.transform_samples(subsample.stack_columns())
    classifier = cast(SupportsPartialFit, copy(previous.classifier)).partial_fit_features(
        features, subsample.subclass_labels, fit_context
    )

    # Tables and probability bands list the classes by code, wherever a new one falls.
    order, subclass_count = (
        np.argsort([map_class.code or 0 for map_class in classes]),
        len(subclasses),
    )
    predictor = replace(
        previous,
        classifier=classifier,
        classes=[classes[label] for label in order],
        subclass_to_class=np.argsort(order)[samples.subclass_to_class],
        subclass_names=samples.subclass_names,
        labeled_counts=pad_with_zeros(previous.labeled_counts, subclass_count)
        + np.bincount(samples.subclass_labels, samples.weights, subclass_count),
        fitted_counts=pad_with_zeros(previous.fitted_counts, subclass_count)
        + np.bincount(subsample.subclass_labels, None, subclass_count),
        priors=None,
    )
    return replace(
        model,
        predictor=predictor,
        ranges=model.ranges.add_samples(samples.values.T),
        signatures=model.signatures.add_samples(samples.values, samples.labels).reorder_classes(
            order
        ),
        sample_hashes=np.union1d(model.sample_hashes, samples.sample_hashes),
    )


def _merge_classes(
    model: Model, new_classes: list[MapClass], has_numeric_classes: bool
) -> tuple[list[MapClass], np.ndarray]:
    """Return the model's classes followed by the added ones, and the index of each new class."""
    classes, class_indices = list(model.predictor.classes), []
    if (
        has_numeric_classes
        and not model.has_numeric_classes
        and not all(map_class.has_name for map_class in new_classes)
    ):
        raise ThematicaError(
            "The model's classes are names "
            f"({format_list(map_class.name for map_class in classes)}), but the new ones are "
            "numbers; choose the field of names."
        )
    if not has_numeric_classes and not any(map_class.has_name for map_class in classes):
        raise ThematicaError(
            "The model's classes are numbers "
            f"({format_list(map_class.name for map_class in classes)}), but the new ones are "
            "names; choose the field of codes."
        )
    for map_class in new_classes:
        by_code = has_numeric_classes and model.has_numeric_classes
        class_index = (
            _find_class_by_code(classes, map_class)
            if by_code
            else _find_class_by_name(classes, map_class)
        )
        if class_index is None:
            code = map_class.code if by_code else max(other.code or 0 for other in classes) + 1
            is_color_used = map_class.color in {other.color for other in classes}
            class_index, classes = (
                len(classes),
                [
                    *classes,
                    MapClass(
                        code,
                        map_class.name,
                        map_class.color * (not is_color_used),
                        not model.has_numeric_classes,
                    ),
                ],
            )
        class_indices.append(class_index)
    if len(classes) > limits.MAX_CLASSES or (classes[-1].code or 0) > MAX_CLASS_CODE:
        raise ThematicaError(f"The model would pass the limit of {limits.MAX_CLASSES} classes.")
    return assign_colors(classes), np.array(class_indices)


def _find_class_by_code(classes: list[MapClass], new_class: MapClass) -> int | None:
    for class_index, map_class in enumerate(classes):
        if map_class.code == new_class.code:
            if (
                map_class.has_name
                and new_class.has_name
                and get_name_key(map_class.name) != get_name_key(new_class.name)
            ):
                raise ThematicaError(
                    f"Class {map_class.code} is '{map_class.name}' in the model, but "
                    f"'{new_class.name}' in the new areas; correct the layer, or use the names as "
                    "the class field."
                )
            return class_index
    return None


def _find_class_by_name(classes: list[MapClass], new_class: MapClass) -> int | None:
    matches = find_named_classes(new_class.name, classes)
    if len(matches) > 1:
        raise ThematicaError(
            f"Several of the model's classes are named '{new_class.name}'; choose the field of "
            "codes."
        )
    return matches[0] if matches else None
