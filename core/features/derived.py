"""The features that a model computes from imagery and appends to its bands (FEATURES)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..archive import ArchiveReader
from ..estimators.base import FeatureKind
from ..feedback import Feedback
from ..patches import PatchSource
from ..raster.block_source import BlockSource
from ..raster.blocks import Block, BlockLoop
from ..raster.grid import Window
from ..raster.source import Pixels
from ..raster.tiling import cover_pixels
from .spatial import SpatialFeatures

if TYPE_CHECKING:
    from .pretrained.features import EncoderFeatures
    from .pretrained.reader import EncoderReader

# Larger tiles spend less on their halos, and fit the processor's cache worse.
_MAX_TILE_PIXELS, _MAX_TILE_VALUES = 90_000, 10_000_000
_CELL_SIZE = 512


@dataclass(frozen=True)
class DerivedFeatures:
    """Spatial features, optionally followed by a pretrained encoder's.

    `pretrained` can be computed only after `bind`, which sets `reader`.
    """

    spatial: SpatialFeatures
    pretrained: EncoderFeatures | None = None
    reader: EncoderReader | None = None

    @property
    def name(self) -> str:
        """The value of FEATURES."""
        return "pretrained" if self.pretrained else "spatial"

    @property
    def halo(self) -> int:
        return self.spatial.halo

    def describe_features(self) -> list[tuple[str, FeatureKind]]:
        """Return the name and kind of each derived feature."""
        names = self.pretrained.feature_names if self.pretrained else []
        return self.spatial.descriptions + [(name, FeatureKind.EMBEDDING) for name in names]

    def bind(
        self, source: BlockSource, *, encoder: str | None, thread_count: int, device: str
    ) -> DerivedFeatures:
        """Return a copy that can compute the features of the blocks of `source`."""
        if not self.pretrained:
            return self
        reader = self.pretrained.bind(
            source, encoder=encoder, thread_count=thread_count, device=device
        )
        return replace(self, reader=reader)

    def list_tiles(self, requested_mask: np.ndarray, extent: Window) -> Iterator[Window]:
        """Yield the windows in which to compute the pixels of `extent` in `requested_mask`."""
        max_pixels = min(_MAX_TILE_PIXELS, _MAX_TILE_VALUES // self._count_columns())
        return cover_pixels(requested_mask, extent, self.halo, max_pixels)

    def extend_pixels(self, window: Window, pixels: Pixels) -> np.ndarray:
        """Return the (bands + features, height, width) values of `window`.

        `pixels` includes `halo`. The features of a nodata pixel are finite and meaningless.
        """
        bands = Block(window, pixels).strip_halo().values
        dtype = np.result_type(bands.dtype, np.float32)
        values = np.empty((self._count_columns(), window.height, window.width), dtype)
        spatial_end = len(bands) + len(self.spatial.descriptions)
        values[: len(bands)] = bands
        self.spatial.fill_features(pixels, values[len(bands) : spatial_end])
        if self.pretrained:
            values[spatial_end:] = cast("EncoderReader", self.reader).read_features(window)
        return values

    def extend_patches(self, patch_source: PatchSource) -> PatchSource:
        """Return a source whose patches have the features after their bands."""

        def read_patches(
            corners: np.ndarray, size: int, function: Callable[[np.ndarray, np.ndarray], Any]
        ) -> Iterator[Any]:
            patches = patch_source.read_patches(
                corners - self.halo, size + 2 * self.halo, lambda *patch: patch
            )
            for (row, col), (values, nodata_mask) in zip(corners.tolist(), patches, strict=True):
                block = Block(Window(col, row, size, size), Pixels(values, nodata_mask[None]))
                interior = slice(self.halo, -self.halo)
                yield function(self.extend_pixels(*block), nodata_mask[interior, interior])

        return patch_source._replace(read_patches=read_patches)

    def read_samples(
        self, source: BlockSource, coordinates: np.ndarray, thread_count: int, feedback: Feedback
    ) -> np.ndarray:
        """Return the float32 (samples, features) at (samples, 2) row and column `coordinates`."""
        rows, cols = coordinates.T
        cells = rows // _CELL_SIZE * source.grid.width + cols // _CELL_SIZE
        order, window_samples = np.argsort(cells, kind="stable"), {}
        for indices in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
            extent = Window.from_pixels(cols[indices], rows[indices])
            sample_mask = np.zeros((extent.height, extent.width), bool)
            sample_mask[rows[indices] - extent.row, cols[indices] - extent.col] = True
            for window in self.list_tiles(sample_mask, extent):
                offsets = coordinates[indices] - [window.row, window.col]
                is_inside = ((offsets >= 0) & (offsets < [window.height, window.width])).all(axis=1)
                window_samples[window] = indices[is_inside]
        band_count = len(source.band_infos)
        features = np.empty((len(coordinates), self._count_columns() - band_count), np.float32)

        def fill_samples(block: Block) -> None:
            window, indices = block.window, window_samples[block.window]
            values = self.extend_pixels(*block)[band_count:]
            features[indices] = values[:, rows[indices] - window.row, cols[indices] - window.col].T

        loop = BlockLoop(source, thread_count, halo=self.halo)
        list(loop.map_blocks(fill_samples, feedback, list(window_samples)))
        return features

    def to_json(self) -> dict[str, object]:
        """Return the document that `from_archive` takes."""
        return {"pretrained": self.pretrained.to_json() if self.pretrained else None}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `from_archive` reads."""
        arrays = {f"spatial/{key}": array for key, array in self.spatial.to_arrays().items()}
        return arrays | (self.pretrained.to_arrays() if self.pretrained else {})

    @classmethod
    def from_archive(
        cls, document: dict[str, object], archive: ArchiveReader, band_count: int
    ) -> DerivedFeatures:
        """Read the features of a model file, without the encoder. Raises ValueError if invalid."""
        spatial = SpatialFeatures.from_archive(archive.open_scope("spatial/"), band_count)
        if document["pretrained"] is None:
            return cls(spatial)
        from .pretrained.features import EncoderFeatures

        return cls(
            spatial, EncoderFeatures.from_archive(document["pretrained"], archive, band_count)
        )

    def _count_columns(self) -> int:
        embedding_count = self.pretrained.feature_count if self.pretrained else 0
        return self.spatial.band_count + len(self.spatial.descriptions) + embedding_count
