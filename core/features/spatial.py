"""Spatial features: each pixel's surroundings at several scales.

All are computed from `RobustComponents`, and ignore nodata:

- means in triangular windows (`kernels.atrous`); edge-aware means, of similar pixels (Dammertz et
  al. 2010); and region means, of the pixels that no edge cuts off (Gastal and Oliveira 2011);
- the mean gradient magnitude, which measures roughness;
- openings and closings, which measure the size of bright and dark objects (Pesaresi and
  Benediktsson 2001);
- the fraction of a window in each of a few typical colors and textures (Leung and Malik 2001).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..archive import ArchiveReader, require_valid
from ..estimators.base import FeatureKind
from ..kernels.atrous import (
    DistanceFunction,
    compute_pair_distances,
    crop_center,
    get_radius,
    iterate_levels,
    select_pairs,
)
from ..kernels.focal import reduce_windows
from ..kernels.kmeans import fit_kmeans
from ..kernels.moments import iterate_chunks
from ..kernels.scores import compress_tails
from ..raster.source import Pixels
from .components import RobustComponents, get_valid_mask

# Saved models depend on every constant here. Levels count from 1, and reach 2ˡᵉᵛᵉˡ - 1 pixels.
_LEVEL_COUNT = 5
_MEAN_LEVELS, _EDGE_LEVELS, _REGION_LEVELS = (2, 3, 5), (3, 5), (5,)
_GRADIENT_LEVELS, _TEXTON_LEVELS = (2, 4), (3, 5)
_NEIGHBORHOOD_FEATURES = ("mean", 2), ("edge-aware mean", 3)
_MORPHOLOGY_SIZES = (7, 15)
_TEXTURE_COMPONENT_COUNT, _TEXTURE_RADIUS = 3, 7
# A pair this far apart has a quarter of the weight, in mean steps between adjacent pixels.
_EDGE_STEPS, _REGION_STEPS = 2.0, 6.0
_COLOR_COUNT, _TEXTURE_COUNT = 12, 8
_MAX_CLUSTER_SAMPLES = 8_000
_ARRAY_LAYOUTS = {"colors": "float64 colors color_terms", "textures": "float64 textures terms"}


@dataclass(frozen=True)
class SpatialFeatures:
    """The fitted features. No label has a part in them.

    Attributes:
        band_count: The number of input bands.
        colors: (textons, guide components + 1) linear scores; a pixel belongs to the highest.
        textures: The same for three measures of the first component's texture.
    """

    halo: ClassVar[int] = get_radius(_LEVEL_COUNT) + _TEXTURE_RADIUS

    band_count: int
    components: RobustComponents
    colors: np.ndarray
    textures: np.ndarray

    @classmethod
    def fit(cls, windows: Sequence[Pixels], seed: int) -> SpatialFeatures:
        """Fit to sample windows of the imagery, some of whose pixels must be valid."""
        components, colors, textures = RobustComponents.fit(windows), [], []
        for pixels in windows:
            valid_mask = get_valid_mask(pixels)
            images = components.transform_pixels(pixels.values, valid_mask, components.guide_count)
            colors.append(images[:, valid_mask])
            first = np.pad(images[0] / np.float32(components.stds[0]), _TEXTURE_RADIUS)
            padded_mask = np.pad(valid_mask, _TEXTURE_RADIUS)
            textures.append(_measure_texture(first[None], padded_mask)[:, valid_mask])
        rng = np.random.default_rng(seed)
        return cls(
            len(windows[0].values),
            components,
            # Weak components count for less in a color, but not in proportion.
            _fit_textons(np.hstack(colors), _COLOR_COUNT, 0.5, rng),
            _fit_textons(np.hstack(textures), _TEXTURE_COUNT, 1, rng),
        )

    @cached_property
    def descriptions(self) -> list[tuple[str, FeatureKind]]:
        """The name and kind of each feature."""
        names = [f"component {index + 1}" for index in range(len(self.components.axes))]
        textons = [f"colour {index + 1}" for index in range(len(self.colors))]
        textons += [f"texture {index + 1}" for index in range(len(self.textures))]
        result = [(name, FeatureKind.COMPONENT) for name in names]

        def describe_mean(measure: str, subject: str, level: int) -> tuple[str, FeatureKind]:
            is_local = (measure, level) in _NEIGHBORHOOD_FEATURES
            kind = FeatureKind.NEIGHBORHOOD if is_local else FeatureKind.CONTEXT
            return f"{measure} of {subject} within {get_radius(level)} px", kind

        levels: Sequence[int]
        for measure, levels in (("edge-aware mean", _EDGE_LEVELS), ("region mean", _REGION_LEVELS)):
            result += [describe_mean(measure, name, level) for level in levels for name in names]
        for measure, subjects, levels in (
            ("mean", names, _MEAN_LEVELS),
            ("gradient", names[:_TEXTURE_COMPONENT_COUNT], _GRADIENT_LEVELS),
            ("share", textons, _TEXTON_LEVELS),
        ):
            result += [describe_mean(measure, name, level) for name in subjects for level in levels]
        return result + [
            (f"{operation} of {names[0]} over {size} px", FeatureKind.CONTEXT)
            for size in _MORPHOLOGY_SIZES
            for operation in ("opening", "closing")
        ]

    def fill_features(self, pixels: Pixels, out: np.ndarray) -> None:
        """Write the (features, height, width) array `out` from `pixels`, which include `halo`."""
        valid_mask, start = get_valid_mask(pixels), 0
        with np.errstate(all="ignore"):
            for images in self._compute_groups(
                pixels.values, None if valid_mask.all() else valid_mask, out.shape
            ):
                out[start : start + len(images)] = crop_center(images, out.shape)
                start += len(images)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `from_archive` reads."""
        return self.components.to_arrays() | {"colors": self.colors, "textures": self.textures}

    @classmethod
    def from_archive(cls, archive: ArchiveReader, band_count: int) -> SpatialFeatures:
        """Read the arrays of `to_arrays`. Raises ValueError if they are invalid."""
        components = RobustComponents.from_archive(archive, band_count)
        archive.dimension_sizes.update(color_terms=components.guide_count + 1, terms=4)
        colors, textures = (archive.read_array(*entry) for entry in _ARRAY_LAYOUTS.items())
        is_valid = 0 < len(colors) <= _COLOR_COUNT and 0 < len(textures) <= _TEXTURE_COUNT
        require_valid(is_valid, "textons")
        return cls(band_count, components, colors, textures)

    def _compute_groups(
        self, values: np.ndarray, valid_mask: np.ndarray | None, shape: tuple[int, ...]
    ) -> Iterator[np.ndarray]:
        """Yield arrays of features in the order of `descriptions`, each at least of `shape`."""

        def filter_images(
            images: np.ndarray, levels: Sequence[int], distances: DistanceFunction | None = None
        ) -> Iterator[np.ndarray]:
            images = crop_center(images, shape, get_radius(levels[-1]))
            results = enumerate(iterate_levels(images, valid_mask, levels[-1], distances), start=1)
            return (crop_center(result, shape) for level, result in results if level in levels)

        def filter_layers(images: np.ndarray, levels: Sequence[int]) -> Iterator[np.ndarray]:
            """Filter each layer through all its levels while it is in the processor's cache."""
            for layer in images:
                yield from filter_images(layer[None], levels)

        def measure_guide_distances(images: np.ndarray, *offset: int) -> np.ndarray:
            gain = np.float32((_EDGE_STEPS * components.step) ** -2)
            return gain * compute_pair_distances(images[:guide_count], *offset)

        components, guide_count = self.components, self.components.guide_count
        yield (images := components.transform_pixels(values, valid_mask))
        yield from filter_images(images, _EDGE_LEVELS, measure_guide_distances)
        (guides,) = iterate_levels(images[:guide_count], valid_mask, 1)
        barriers = _PathDistances(guides, float(_REGION_STEPS * components.step))
        yield from filter_images(images, _REGION_LEVELS, barriers)
        yield from filter_layers(images, _MEAN_LEVELS)
        stds = components.stds[:_TEXTURE_COMPONENT_COUNT, None, None].astype(np.float32)
        leading = images[:_TEXTURE_COMPONENT_COUNT] / stds
        gradients = _compute_gradients(leading, valid_mask)
        yield from map(_compress_gradients, filter_layers(gradients, _GRADIENT_LEVELS))
        textures = _measure_texture(leading[:1], valid_mask)
        colors = crop_center(images[:guide_count], textures.shape)
        for textons, layers in ((self.colors, colors), (self.textures, textures)):
            yield from map(np.sqrt, filter_layers(_assign_textons(textons, layers), _TEXTON_LEVELS))
        for size in _MORPHOLOGY_SIZES:
            image = crop_center(leading[0], shape, size - 1)
            yield _compute_opening(image, valid_mask, size)[None]
            yield -_compute_opening(-image, valid_mask, size)[None]


class _PathDistances:
    """The `DistanceFunction` that sums squared steps of `guides` along the path between a pair."""

    def __init__(self, guides: np.ndarray, unit: float) -> None:
        self._sums = {
            offset: np.float32(unit**-2) * compute_pair_distances(guides, *offset)
            for offset in ((0, 1), (1, 0))
        }

    def __call__(self, images: np.ndarray, row_step: int, col_step: int) -> np.ndarray:
        if (row_step, col_step) not in self._sums:
            half = row_step // 2, col_step // 2
            self._sums[row_step, col_step] = np.add(*select_pairs(self._sums.pop(half), *half))
        shape = images.shape[1] - row_step, images.shape[2] - col_step
        return crop_center(self._sums[row_step, col_step], shape)


def _compute_gradients(images: np.ndarray, valid_mask: np.ndarray | None) -> np.ndarray:
    """Return the magnitudes of the central differences, without a margin of 1."""
    center = images[:, 1:-1, 1:-1]

    def compute_difference(rows: slice, cols: slice) -> np.ndarray:
        difference = images[:, rows, cols] - center
        if valid_mask is not None:
            difference *= crop_center(valid_mask, images.shape)[rows, cols]
        return difference

    horizontal = compute_difference(*np.s_[1:-1, 2:]) - compute_difference(*np.s_[1:-1, :-2])
    vertical = compute_difference(*np.s_[2:, 1:-1]) - compute_difference(*np.s_[:-2, 1:-1])
    return np.sqrt(horizontal * horizontal + vertical * vertical)


def _compress_gradients(gradients: np.ndarray) -> np.ndarray:
    """Return an eighth root, which is like a logarithm but correctly rounded."""
    return np.sqrt(np.sqrt(np.sqrt(gradients + np.float32(0.02))))


def _measure_texture(image: np.ndarray, valid_mask: np.ndarray | None) -> np.ndarray:
    """Return the roughness and two contrasts of a (1, height, width) image, without its margin."""
    fine, medium, coarse = iterate_levels(image, valid_mask, 3)
    (gradient,) = iterate_levels(_compute_gradients(image, valid_mask), valid_mask, 1)
    image, fine, medium, gradient = (
        crop_center(array, coarse.shape) for array in (image, fine, medium, gradient)
    )
    contrasts = compress_tails(6 * np.vstack([image - medium, fine - coarse]))
    return np.vstack([_compress_gradients(gradient), contrasts])


def _compute_opening(image: np.ndarray, valid_mask: np.ndarray | None, size: int) -> np.ndarray:
    """Return the maximum of the minimum of the valid pixels, in squares of `size`."""
    result = image
    for ufunc, identity in ((np.minimum, np.inf), (np.maximum, -np.inf)):
        if valid_mask is not None:
            result = np.where(crop_center(valid_mask, result.shape), result, np.float32(identity))
        result = reduce_windows(result, size, size, ufunc)
    return np.where(np.isfinite(result), result, 0)


def _fit_textons(
    pixels: np.ndarray, texton_count: int, std_exponent: float, rng: np.random.Generator
) -> np.ndarray:
    """Cluster (layers, n) `pixels`, each layer divided by its deviation to `std_exponent`.

    Returns the (textons, layers + 1) linear functions whose highest is that of the nearest center.
    """
    samples = pixels[:, :: 1 + pixels.shape[1] // _MAX_CLUSTER_SAMPLES].T.astype(float)
    mean, stds = samples.mean(axis=0), samples.std(axis=0)
    gains = np.where(stds > 0, stds, 1) ** -std_exponent
    centers = fit_kmeans((samples - mean) * gains, np.ones(len(samples)), texton_count, rng)[0]
    slopes = centers * gains
    return np.column_stack([slopes, -(centers**2).sum(axis=1) / 2 - slopes @ mean])


def _assign_textons(textons: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Return the (textons, height, width) indicators of the textons of `images`."""
    pixels = images.reshape(len(images), -1)
    indicators = np.empty((len(textons), pixels.shape[1]), bool)
    for chunk in iterate_chunks(*indicators.shape):
        scores = textons[:, :-1] @ pixels[:, chunk].astype(np.float64)
        scores += textons[:, -1:]
        np.equal(scores, scores.max(axis=0), out=indicators[:, chunk])
    return indicators.reshape(-1, *images.shape[1:])
