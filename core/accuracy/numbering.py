"""Checking a reference of unnamed codes against a map whose codes were generated from text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..legend import MapClass
from ..vector.labels import FeatureClasses
from .matching import ReferenceRole, is_matched_by_code

# Another numbering is clearly better if it gains this fraction of the samples, and this many
# standard deviations of a sign test.
_MIN_GAIN_FRACTION, _MIN_GAIN_DEVIATIONS = 0.05, 2.5


def check_numbering(
    map_classes: Sequence[MapClass],
    reference: FeatureClasses,
    counts: np.ndarray,
    layer_name: str,
    role: ReferenceRole,
    feedback: Feedback,
) -> None:
    """Reject a reference that numbers the classes differently from the map's generated codes.

    `counts` is the error matrix, with a row for each map class and a column for each reference
    class, the map's classes first.
    """
    is_generated = any(entry.has_generated_code for entry in map_classes)
    if not (is_generated and is_matched_by_code(map_classes, reference)):
        return
    from scipy.optimize import linear_sum_assignment

    class_counts = counts[: len(map_classes)]
    rows, columns = linear_sum_assignment(class_counts, maximize=True)
    moved_rows, moved_columns = rows[rows != columns], columns[rows != columns]
    gained = class_counts[moved_rows, moved_columns].sum()
    lost = class_counts[moved_rows, moved_rows].sum()
    min_gain = max(_MIN_GAIN_FRACTION * counts.sum(), _MIN_GAIN_DEVIATIONS * np.sqrt(gained + lost))
    numbering = format_list(f"{entry.code} {entry.name}" for entry in map_classes)
    if gained - lost > min_gain:
        raise ThematicaError(
            f"The map's codes were numbered from its class names ({numbering}), and the numbers in "
            f"'{layer_name}' fit another numbering clearly better. Give the classes as names; "
            f"{role.hint}."
        )
    feedback.log_warning(
        f"The numbers in '{layer_name}' are taken as the map's own codes: {numbering}."
    )
