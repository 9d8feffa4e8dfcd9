"""Fitting the features of FEATURES to imagery, and computing them for training samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ..features.components import get_valid_mask
from ..features.derived import DerivedFeatures
from ..features.spatial import SpatialFeatures
from ..feedback import Feedback
from ..patches import PatchSource
from ..raster.block_source import BlockSource
from ..raster.blocks import BlockLoop
from ..raster.grid import Window
from ..raster.lattice import get_lattice_windows
from ..raster.source import Pixels
from ..samples.training_set import TrainingSet

_MAX_SAMPLE_VALUES = 12_000_000
_MIN_VALID_PIXELS = 5_000
_SAMPLE_WINDOW_COUNT, _SAMPLE_WINDOW_RADIUS = 16, 24


def fit_derived_features(
    source: BlockSource,
    samples: TrainingSet,
    *,
    cloudy_columns: Sequence[int] = (),
    is_pretrained: bool,
    encoder: str | None,
    seed: int,
    thread_count: int,
    device: str,
    feedback: Feedback,
) -> DerivedFeatures:
    """Return features fitted to `source` and bound to it. The labels have no part in them."""
    windows = _read_sample_windows(source, samples, thread_count)
    # The haze and the filled gaps of cloudy dates are smooth patches, which spatial features would
    # take for land cover. They leave constant bands out.
    for pixels in windows:
        pixels.values[list(cloudy_columns)] = 0
    features = DerivedFeatures(SpatialFeatures.fit(windows, seed))
    if not is_pretrained:
        return features
    from ..features.pretrained.features import EncoderFeatures

    pretrained = EncoderFeatures.fit(
        source, encoder=encoder, thread_count=thread_count, device=device, feedback=feedback
    )
    return replace(features, pretrained=pretrained).bind(
        source, encoder=encoder, thread_count=thread_count, device=device
    )


def add_derived_features(
    samples: TrainingSet,
    features: DerivedFeatures,
    source: BlockSource,
    thread_count: int,
    feedback: Feedback,
) -> TrainingSet:
    """Return `samples`, which are pixels of `source`, with their values of `features`."""
    coordinates = cast(PatchSource, samples.patch_source).coordinates
    values = features.read_samples(source, coordinates, thread_count, feedback)
    return replace(samples, derived_features=features, derived_values=values)


def _read_sample_windows(
    source: BlockSource, samples: TrainingSet, thread_count: int
) -> list[Pixels]:
    """Read a lattice of windows, and some around `samples` if the lattice is mostly nodata."""

    def read_windows(windows: list[Window]) -> list[Pixels]:
        loop = BlockLoop(source, thread_count)
        return list(loop.map_blocks(lambda block: block.pixels, Feedback(), windows))

    for lattice_size in range(7, 0, -1):
        lattice = get_lattice_windows(source.grid.window, lattice_size)
        if sum(window.size for window in lattice) * len(source.band_infos) <= _MAX_SAMPLE_VALUES:
            break
    result = read_windows(lattice)
    if sum(get_valid_mask(pixels).sum() for pixels in result) < _MIN_VALID_PIXELS:
        coordinates = cast(PatchSource, samples.patch_source).coordinates
        centers = coordinates[:: int(np.ceil(len(coordinates) / _SAMPLE_WINDOW_COUNT))].tolist()
        windows = [Window(col, row, 1, 1).pad(_SAMPLE_WINDOW_RADIUS) for row, col in centers]
        result += read_windows([window.intersect(source.grid.window) for window in windows])
    return result
