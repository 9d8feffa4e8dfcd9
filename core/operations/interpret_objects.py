"""Give each object the concept of a semantic network that fits it."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np

from .. import limits
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..options.objects import InterpretOptions
from ..rules.inference import Interpretation
from ..rules.object_reader import read_objects
from ..rules.semantic_network import (
    parse_network,
)
from ..runtime.parallel import map_lazily
from ..tables import Table
from ..vector.layer import Layer

_BATCH_SIZE = 8192


@dataclass(frozen=True)
class InterpretResult:
    """`table` holds the output layer if it was not written to a GeoPackage."""

    interpreted_fraction: float
    table: Table | None


def interpret_objects(
    layer: Layer,
    network_text: str,
    *,
    output_path: str | os.PathLike[str] = "",
    spool_path: str | os.PathLike[str] = "",
    options: InterpretOptions | None = None,
    feedback: Feedback | None = None,
) -> InterpretResult:
    """Copy `layer`, adding the fields `concept`, `score` and `reason` from a semantic network.

    The copy is written if `output_path` is a GeoPackage, and is otherwise returned. `spool_path`
    is a new SQLite file to hold the returned rows; by default a temporary one.
    """
    options, feedback = options or InterpretOptions(), feedback or Feedback()
    concepts = parse_network(network_text)
    if len(concepts) * layer.count > limits.MAX_CONCEPT_SCORES:
        raise ThematicaError(
            f"{len(concepts)} concepts for {layer.count:,} objects are more than the limit of "
            f"{limits.MAX_CONCEPT_SCORES:,} scores."
        )
    keys, fields, graph = read_objects(layer, concepts, feedback.slice_progress(0, 0.3))
    interpretation = Interpretation(
        concepts, fields, graph, len(keys), options.min_score, feedback.log_warning
    )
    counts = np.bincount(interpretation.concept_indices + 1, minlength=len(concepts) + 1).tolist()
    names = ["no concept", *(concept.name for concept in interpretation.concepts)]
    count_texts = (f"{name} {count:,}" for name, count in zip(names, counts, strict=True))
    feedback.log_info(f"Objects: {format_list(count_texts, 40)}.")

    def build_batch(start: int) -> list[np.ndarray]:
        feedback.set_progress(0.3 + 0.6 * start / len(keys))
        stop = start + _BATCH_SIZE
        return [keys[start:stop], *interpretation.build_columns(start, stop)]

    # One thread formats the reasons while SQLite copies the features.
    batches = map_lazily(build_batch, range(0, len(keys), _BATCH_SIZE), 1)
    columns = {"concept": "str", "score": "float", "reason": "str"}
    table = layer.write_with_columns(
        os.fspath(output_path), os.fspath(spool_path), columns, batches, feedback
    )
    return InterpretResult(1 - counts[0] / len(keys), table)
