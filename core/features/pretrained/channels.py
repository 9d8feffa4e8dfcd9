"""The mapping from any imagery's bands to the three channels that an encoder takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...bands import BandInfo
from ...errors import ThematicaError
from ...feedback import Feedback
from ...kernels.decomposition import compute_principal_axes
from ...outliers import remove_outliers
from ...raster.block_source import BlockSource
from ...raster.blocks import Block, BlockLoop
from ...raster.grid import Window
from ...raster.source import Pixels
from ...raster.window_sampling import sample_windows
from ..band_roles import BandCandidate, find_band_by_role

_STRETCH_PERCENTILES = (1, 99)
_MAX_STRIP_VALUES = 4_000_000
_MIN_SAMPLE_PIXELS, _MAX_SAMPLE_VALUES = 1_000, 2_000_000
# The red, green and blue weights of imagery with this many bands, in their order.
_WEIGHTS_BY_BAND_COUNT = {1: np.ones((3, 1)), 2: np.array([[1, 0], [0, 1], [0.5, 0.5]])}
# The same for three principal components of unit variance. As in the photographs that encoders are
# trained on, the first is brightness and the others are weaker differences of color.
_COMPONENT_WEIGHTS = np.array([[1, 0.6, 0.4], [1, 0, -0.4], [1, -0.6, 0.4]])
# Three narrow bands are noisier than the components of all.
_MAX_TRUE_COLOR_BANDS = 20


@dataclass(frozen=True, eq=False)
class ChannelMapping:
    """channels = clip(`weights` @ (values - `center`) + `offset`, 0, 1).

    Attributes:
        center: (bands,) median, which also stands in for a band that a pixel lacks.
        weights: (3, bands) weights. A band with three zeros is ignored.
        offset: (3,) channel values at `center`.
    """

    center: np.ndarray
    weights: np.ndarray
    offset: np.ndarray

    @property
    def band_indices(self) -> list[int]:
        """The bands that have a weight, or all bands if the imagery was constant."""
        return np.flatnonzero(self.weights.any(axis=0)).tolist() or list(range(len(self.center)))

    @classmethod
    def fit(
        cls,
        source: BlockSource,
        band_indices: Sequence[int] | None,
        thread_count: int,
        feedback: Feedback,
    ) -> ChannelMapping:
        """Stretch three channels from their 1st to their 99th percentile.

        They come from `band_indices` if given, or else from the red, green and blue bands if known,
        or else from all bands. More than three bands are reduced to their principal components.
        """
        infos = source.band_infos
        indices = list(band_indices or _find_color_bands(infos) or range(len(infos)))
        values, nodata_mask = (array[indices] for array in _sample_pixels(source, thread_count))
        has_data = ~nodata_mask.all(axis=0)
        if not has_data.any():
            raise ThematicaError("The encoder's bands of INPUT are nodata everywhere.")
        values, nodata_mask = values[:, has_data].astype(np.float64), nodata_mask[:, has_data]

        center, spans = np.zeros(len(infos)), np.zeros(len(indices))
        for row, index in enumerate(indices):
            low, center[index], high = _compute_stretch(values[row, ~nodata_mask[row]])
            spans[row] = high - low
            values[row] = np.where(nodata_mask[row], 0, values[row].clip(low, high) - center[index])
        band_scales = np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)
        values *= band_scales[:, None]
        if len(indices) > 3:
            variances, axes = compute_principal_axes(np.cov(values, bias=True))
            # Whitening would turn the rounding errors of collinear bands into a component.
            stds = np.where(variances > 1e-9 * variances[0], np.sqrt(variances), np.inf)
            mixing = _COMPONENT_WEIGHTS @ (axes[:3] / stds[:3, None])
            description = f"made from three principal components of {len(indices)} bands"
        else:
            mixing = _WEIGHTS_BY_BAND_COUNT.get(len(indices), np.eye(3))
            description = ", ".join(f"'{infos[index].label}'" for index in indices)
        feedback.log_info(f"The encoder's channels are {description}.")

        lows, _, highs = np.array([_compute_stretch(channel) for channel in mixing @ values]).T
        channel_spans = np.where(highs > lows, highs - lows, 1)
        weights = np.zeros((3, len(infos)))
        weights[:, indices] = mixing * band_scales / channel_spans[:, None]
        if not weights.any():
            feedback.log_warning("The encoder's bands are constant, so its features hold nothing.")
        return cls(center, weights, -lows / channel_spans)

    def read_channels(self, source: BlockSource, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the (3, height, width) float32 channels of `window`, and its valid mask.

        A pixel without any of the weighted bands, or outside the grid, takes the channels of the
        nearest valid pixel, so that the encoder sees no edge there.
        """
        image = np.zeros((3, window.height, window.width), np.float32)
        valid_mask = np.zeros(image.shape[1:], bool)
        area = window.intersect(source.grid.window)
        # The working arrays of a strip count as 64 more bands.
        strip_height = max(1, _MAX_STRIP_VALUES // (area.width * (len(self.center) + 64)))
        for row in range(area.row, area.row + area.height, strip_height):
            strip = Window(area.col, row, area.width, strip_height).intersect(area)
            rows, cols = strip.to_slices(window)
            image[:, rows, cols], valid_mask[rows, cols] = self._map_pixels(
                source.read_window(strip)
            )
        if valid_mask.any() and not valid_mask.all():
            from scipy.ndimage import distance_transform_edt

            nearest_rows, nearest_cols = distance_transform_edt(
                ~valid_mask, return_distances=False, return_indices=True
            )
            image = np.ascontiguousarray(image[:, nearest_rows, nearest_cols])
        return image, valid_mask

    def _map_pixels(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        values, nodata_mask = pixels
        channels, valid_mask = np.zeros((3, *values.shape[1:])), np.zeros(values.shape[1:], bool)
        for index in self.band_indices:
            has_value = np.isfinite(values[index])
            if nodata_mask is not None:
                has_value &= ~nodata_mask[index]
            centered = np.where(has_value, values[index].astype(float) - self.center[index], 0)
            # The limit keeps an undeclared fill value from overflowing.
            channels += self.weights[:, index, None, None] * centered.clip(-1e100, 1e100)
            valid_mask |= has_value
        return (channels + self.offset[:, None, None]).clip(0, 1), valid_mask


def _find_color_bands(infos: Sequence[BandInfo]) -> list[int]:
    """Return the indices of the red, green and blue bands, if there is exactly one of each."""
    if len(infos) > _MAX_TRUE_COLOR_BANDS:
        return []
    candidates = [BandCandidate(info, 0) for info in infos]
    try:
        return [find_band_by_role(role, candidates, "auto") for role in ("red", "green", "blue")]
    except ThematicaError:
        return []


def _compute_stretch(values: np.ndarray) -> tuple[float, float, float]:
    """Return the low, median and high value. A nearly constant band gets its whole range."""
    if not len(values):
        return 0, 0, 0
    values = remove_outliers(values)
    low, high = np.percentile(values, _STRETCH_PERCENTILES)
    if low == high:
        low, high = values.min(), values.max()
    return low, float(np.median(values)), high


def _sample_pixels(source: BlockSource, thread_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (bands, n) values and their nodata mask, scanning an image that is mostly nodata."""
    values, nodata_mask = _flatten_pixels(sample_windows(source, thread_count))
    if (~nodata_mask.all(axis=0)).sum() >= min(_MIN_SAMPLE_PIXELS, source.grid.window.size):
        return values, nodata_mask
    loop = BlockLoop(source, thread_count)
    block_pixel_count = max(1, _MAX_SAMPLE_VALUES // (len(values) * len(loop.list_windows())))

    def sample_block(block: Block) -> list[np.ndarray]:
        arrays = _flatten_pixels(block.pixels)
        indices = np.flatnonzero(~arrays[1].all(axis=0))
        return [array[:, indices[:: 1 + len(indices) // block_pixel_count]] for array in arrays]

    chunks = zip(*loop.map_blocks(sample_block, Feedback()), strict=True)
    values, nodata_mask = map(np.hstack, chunks)
    return values, nodata_mask


def _flatten_pixels(pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
    values = pixels.values.reshape(len(pixels.values), -1)
    nodata_mask = ~np.isfinite(values)
    if pixels.nodata_mask is not None:
        nodata_mask |= pixels.nodata_mask.reshape(values.shape)
    return values, nodata_mask
