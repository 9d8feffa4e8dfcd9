"""Seed regions of a segmentation: built block by block, then joined into one graph."""

from __future__ import annotations

import math
from typing import IO, Any, NamedTuple

import numpy as np

from .. import limits
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from ..kernels import region_merging
from ..kernels.hashing import hash_positions
from ..outliers import remove_outliers
from ..raster.band_sampling import sample_bands_on_lattice
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Window
from ..raster.source import Pixels
from ..raster.stack import BandStack
from ..runtime.memory import release_freed_memory
from ..samples.screening import screen_band_samples
from .despiking import replace_spikes
from .regions import RegionGraph, build_seed_regions, find_adjacent_pairs

# One standard deviation, in the integer units in which regions are compared.
QUANTIZATION_SCALE = 256
_MAX_FEATURES = 12


class _BlockSeeds(NamedTuple):
    """The seeds of a block. `first_pixel_indices` are row-major indices into the full image."""

    first_pixel_indices: np.ndarray
    means: np.ndarray
    sizes: np.ndarray
    edges: np.ndarray


class SeedBuilder:
    """A block function that merges pixels into seeds of at least `min_size` pixels.

    Bands are standardized, and reduced to principal components of the (bands, n) `pixel_sample`
    if there are more than `_MAX_FEATURES`. `margin` is the halo that a block needs at first.
    """

    def __init__(
        self,
        stack: BandStack,
        pixel_sample: np.ndarray,
        min_size: int,
        backend: Any,
        thread_count: int,
        feedback: Feedback,
    ) -> None:
        self.stack, self.min_size, self._backend = stack, min_size, backend
        self.margin = 2 + round(20 * math.sqrt(min_size - 1))
        samples = screen_band_samples(
            sample_bands_on_lattice(self.stack, thread_count, feedback), feedback
        )
        if not all(map(len, samples)):
            raise ThematicaError("INPUT is nodata everywhere.")
        self._value_range = np.array([[sample.min(), sample.max()] for sample in samples], float).T
        self._center = np.array([sample.mean(dtype=float) for sample in samples])
        std = np.array(
            [sample.std(dtype=float) * (sample.min() < sample.max()) for sample in samples]
        )
        self._band_indices = np.flatnonzero(std)
        if not len(self._band_indices):
            raise ThematicaError("Every band of INPUT is constant, so there is nothing to segment.")
        if constant_labels := [
            f"'{self.stack.band_infos[index].label}'" for index in np.flatnonzero(std == 0)
        ]:
            feedback.log_warning(
                f"Bands dropped because they are constant: {format_list(constant_labels, 50)}."
            )
        self._scale = (
            QUANTIZATION_SCALE / math.sqrt(len(self._band_indices)) / np.where(std, std, np.inf)
        )
        self._axes = None
        if len(self._band_indices) > _MAX_FEATURES and pixel_sample.shape[1] > _MAX_FEATURES:
            scaled = (remove_outliers(pixel_sample).T - self._center) * self._scale
            self._axes = np.linalg.eigh(scaled.T @ scaled)[1][:, -_MAX_FEATURES:].T * self._scale
            feedback.log_info(f"Segmenting the bands' first {_MAX_FEATURES} principal components.")

    def __call__(self, block: Block) -> tuple[np.ndarray, _BlockSeeds]:
        """Return each pixel's seed index, and the seeds, including the next row's and column's."""
        (window, pixels), margin = block, self.margin
        seed_window = Window(window.col, window.row, window.width + 1, window.height + 1)
        while True:
            view = window.pad(margin)
            seed_image, regions, first_pixels, uncertain_mask = build_seed_regions(
                *self._compute_features(pixels), (view.row, view.col), self.min_size, self._backend
            )
            seed_image = seed_image[seed_window.to_slices(view)]
            present_mask = np.zeros(len(first_pixels) + 1, bool)
            present_mask[seed_image] = True
            if not uncertain_mask[present_mask[:-1]].any():
                break
            margin *= 2
            if window.pad(margin).size > limits.MAX_SIEVE_WINDOW_PIXELS / 2:
                raise ThematicaError(
                    f"Segments near row {window.row}, column {window.col} chain across more than "
                    f"{margin // 2:,} pixels, as on an artificial gradient; crop that part away."
                )
            pixels = self.stack.read_window(window, margin)
        seed_indices = np.flatnonzero(present_mask[:-1])
        lookup = np.append(present_mask[:-1].cumsum() - 1, -1).astype(np.int32)
        seed_image = lookup[seed_image]
        # The compiled kernel leaves some duplicate edges, which would inflate the full graph.
        identity = np.arange(len(seed_indices), dtype=np.int32)
        edges = region_merging.relabel_edges(
            self._backend.relabel_edges(find_adjacent_pairs(seed_image), identity), identity
        )
        rows, cols = np.divmod(first_pixels[seed_indices], view.width)
        first_pixels = (rows + view.row) * self.stack.grid.width + cols + view.col
        return seed_image[:-1, :-1], _BlockSeeds(
            first_pixels, regions.means[:, seed_indices], regions.sizes[seed_indices], edges
        )

    def _compute_features(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        values, band_nodata_mask = pixels
        nodata_mask = (
            np.zeros(values.shape[1:], bool)
            if band_nodata_mask is None
            else band_nodata_mask.any(axis=0)
        )
        values = replace_spikes(values, nodata_mask, self._value_range)
        feature_count = len(self._band_indices if self._axes is None else self._axes)
        features = np.empty((feature_count, *values.shape[1:]), np.int16)
        with np.errstate(all="ignore"):
            for top in range(0, values.shape[1], 16):
                chunk = values[:, top : top + 16] - self._center[:, None, None]
                if self._axes is None:
                    chunk *= self._scale[:, None, None]
                    chunk = chunk if feature_count == len(chunk) else chunk[self._band_indices]
                else:
                    chunk = np.tensordot(self._axes, chunk, 1)
                features[:, top : top + 16] = np.rint(chunk, out=chunk).clip(
                    -32767, 32767, out=chunk
                )
        return features, ~nodata_mask


def build_seed_graph(
    loop: BlockLoop,
    seed_builder: SeedBuilder,
    label_file: IO[bytes],
    graph_file: IO[bytes],
    feedback: Feedback,
) -> tuple[RegionGraph, list[np.ndarray]]:
    """Return the graph of all seeds, and the node indices of each block's seeds.

    Each block's seed indices are saved to `label_file`. `graph_file` is scratch space.
    """
    block_first_pixels, edge_count = [], 0
    for seed_image, seeds in loop.map_blocks(seed_builder, feedback):
        np.save(label_file, seed_image)
        for array in seeds[1:]:
            np.save(graph_file, array)
        block_first_pixels.append(seeds.first_pixel_indices)
        edge_count += seeds.edges.shape[1]
        if sum(map(len, block_first_pixels)) > limits.MAX_SEED_REGIONS:
            raise build_seed_limit_error(2 * seed_builder.min_size)
    release_freed_memory()
    first_pixels = np.sort(np.concatenate(block_first_pixels))
    if not len(first_pixels):
        raise ThematicaError("No pixel of INPUT has a value in every band.")
    first_pixels = first_pixels[np.diff(first_pixels, prepend=-1) != 0]
    regions = RegionGraph(
        np.empty((len(seeds.means), len(first_pixels)), np.int16),
        np.empty(len(first_pixels), np.int64),
        hash_positions(*np.divmod(first_pixels, loop.stack.grid.width)),
        np.empty((2, edge_count), np.int32),
    )
    block_nodes, edge_offset = (
        [
            first_pixels.searchsorted(pixel_indices).astype(np.int32)
            for pixel_indices in block_first_pixels
        ],
        0,
    )
    graph_file.seek(0)
    for nodes in block_nodes:
        regions.means[:, nodes], regions.sizes[nodes], block_edges = (
            np.load(graph_file) for _ in range(3)
        )
        regions.edges[:, edge_offset : edge_offset + block_edges.shape[1]] = nodes[block_edges]
        edge_offset += block_edges.shape[1]
    return regions, block_nodes


def build_seed_limit_error(min_size: int) -> ThematicaError:
    """Return the error for too many seeds, which recommends `min_size`."""
    return ThematicaError(
        f"Segmenting would start from more than the limit of {limits.MAX_SEED_REGIONS:,} "
        f"regions; raise MIN_SIZE to {min_size} or more."
    )
