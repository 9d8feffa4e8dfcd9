"""The band stack: several rasters read as one image."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from .. import limits
from ..bands import BandInfo
from ..errors import ThematicaError, format_list
from ..feedback import Feedback
from .align import AlignedRaster, compute_common_grid
from .block_source import StorageLayout
from .fill import FillRule
from .grid import Grid, Window
from .masking import (
    NodataMasker,
    QualityMask,
    StackBand,
    convert_fill_to_nodata,
    find_band_indices,
    log_masks,
)
from .source import Band, Pixels, Raster, RasterSource, configure_gdal


def open_source(source: RasterSource) -> Raster:
    """Return the raster or the satellite product that `source` names."""
    if not source.is_product:
        return Raster(source)
    from .product import ProductRaster

    return ProductRaster(source)


class BandStack:
    """A `BlockSource` of the bands of several rasters, in order, over their common area.

    Args:
        sources: The rasters.
        grid: The grid to read on. By default, the first source's, cropped to the common area.
        resampling: The GDAL resampling method for rasters that are not aligned with the grid.
        opener: Opens a source. It must be picklable if the stack is sent to another process.

    Attributes:
        bands: The (raster index, band) of each band of the stack.
        fill_rules: Untagged fill that is read as nodata.
        quality_masks: Quality bands whose flagged pixels are read as nodata.
    """

    def __init__(
        self,
        sources: Sequence[RasterSource],
        grid: Grid | None = None,
        resampling: str = "nearest",
        opener: Callable[[RasterSource], Raster] = open_source,
    ) -> None:
        if not sources:
            raise ThematicaError("INPUT is empty; choose at least one raster.")
        self.rasters = [opener(source) for source in sources]
        self.bands = [
            (index, band) for index, raster in enumerate(self.rasters) for band in raster.bands
        ]
        if len(self.bands) > limits.MAX_BANDS:
            raise ThematicaError(
                f"INPUT has {len(self.bands):,} bands; the limit is {limits.MAX_BANDS:,}."
            )
        self.grid = grid or compute_common_grid(self.rasters)
        self.fill_rules: Sequence[FillRule] = ()
        self.quality_masks: Sequence[QualityMask] = ()
        self.pixel_sample: Pixels | None = None
        self._resampling, self._opener = resampling, opener
        self._local = threading.local()
        self._local.readers = {
            index: AlignedRaster(raster, self.grid, resampling)
            for index, raster in enumerate(self.rasters)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the sources and not the open files, which the receiving process opens again."""
        sources = [raster.source.to_absolute() for raster in self.rasters]
        state = {name: vars(self)[name] for name in ("bands", "fill_rules", "quality_masks")}
        return _restore_stack, (sources, self.grid, self._resampling, self._opener), state

    @property
    def band_infos(self) -> list[BandInfo]:
        return [band.info for _, band in self.bands]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The smallest type that holds every band's values."""
        return self._get_common_dtype(self.bands)

    @property
    def storage_layout(self) -> StorageLayout:
        """The layout of the first band's raster."""
        decoder = self.rasters[self.bands[0][0]].decoder
        decodes_full_tiles = decoder.is_compressed and not decoder.uses_tile_cache
        return StorageLayout(decoder.tile_shape, decoder.is_striped, decodes_full_tiles)

    @property
    def is_window_invariant(self) -> bool:
        """Whether a pixel has exactly the same values in whichever window it is read."""
        return not self._is_interpolated(self.bands)

    def _is_interpolated(self, bands: Sequence[StackBand]) -> bool:
        return self._resampling != "nearest" and not all(
            self._get_reader(index).is_pixel_aligned for index, _ in bands
        )

    def _get_common_dtype(self, bands: Sequence[StackBand]) -> np.dtype[Any]:
        dtypes = {band.dtype for _, band in bands}
        if self._is_interpolated(bands):
            dtypes.add(np.dtype(np.float32))
        return np.result_type(*dtypes)

    def list_resampled_rasters(self) -> list[str]:
        """Return the names of the rasters whose pixels are not aligned with the grid."""
        return [
            self.rasters[index].name
            for index in sorted({index for index, _ in self.bands})
            if not self._get_reader(index).is_pixel_aligned
        ]

    def group_bands_by_raster(self) -> dict[int, slice | list[int]]:
        """Return the indices of each raster's bands in the stack, as a slice if contiguous."""
        groups: dict[int, list[int]] = {}
        for band_index, (raster_index, _) in enumerate(self.bands):
            groups.setdefault(raster_index, []).append(band_index)
        return {
            index: slice(group[0], group[-1] + 1) if group[-1] - group[0] < len(group) else group
            for index, group in groups.items()
        }

    def select_bands(self, indices: Sequence[int]) -> BandStack:
        """Return a stack of the bands at `indices`, in that order, on the same grid."""
        bands = [self.bands[index] for index in indices]
        return (
            self if list(indices) == list(range(len(self.bands))) else self._copy_with(bands=bands)
        )

    def find_bands(self, bands: Sequence[StackBand]) -> list[int]:
        """Return the indices of those of the (raster index, band) pairs that the stack has."""
        return find_band_indices(self.bands, bands)

    def replace_infos(self, infos: Sequence[BandInfo]) -> BandStack:
        """Return the same pixels with these descriptions."""
        pairs = zip(self.bands, infos, strict=True)
        bands = [(index, replace(band, info=info)) for (index, band), info in pairs]
        return self._copy_with(bands=bands, pixel_sample=self.pixel_sample)

    def replace_masks(
        self,
        *,
        fill_rules: Sequence[FillRule] | None = None,
        quality_masks: Sequence[QualityMask] | None = None,
    ) -> BandStack:
        """Return the same bands with these sources of nodata."""
        return self._copy_with(
            fill_rules=self.fill_rules if fill_rules is None else fill_rules,
            quality_masks=self.quality_masks if quality_masks is None else quality_masks,
        )

    def rescale_bands(self, conversions: Sequence[tuple[float, float] | None]) -> BandStack:
        """Return the stack with each band's values × scale + offset; None changes nothing."""
        if not any(conversions):
            return self
        return self._copy_with(
            bands=[
                (index, _rescale_band(band, *conversion) if conversion else band)
                for (index, band), conversion in zip(self.bands, conversions, strict=True)
            ]
        )

    def resample_to_grid(self, grid: Grid, resampling: str = "nearest") -> BandStack:
        """Return the same bands on another grid."""
        stack = self._copy_with(grid=grid, _resampling=resampling, _local=threading.local())
        if stack.is_window_invariant:
            return stack
        # Interpolation would blend fill into its neighbors, unless each band has it as nodata.
        bands = convert_fill_to_nodata(self.bands, self.fill_rules)
        return stack._copy_with(bands=bands, fill_rules=())

    def _copy_with(self, **changes: Any) -> BandStack:
        stack = object.__new__(BandStack)
        vars(stack).update(vars(self) | {"pixel_sample": None} | changes)
        vars(stack).pop("dtype", None)
        vars(stack).pop("_masker", None)
        return stack

    def read_window(self, window: Window, halo: int = 0) -> Pixels:
        """Return the scaled (bands, height + 2 × halo, width + 2 × halo) pixels around `window`.

        Pixels outside the grid are nodata. The values of nodata pixels are undefined.
        """
        padded_window = window.pad(halo)
        clipped_window = padded_window.intersect(self.grid.window)
        if halo:
            for raster in self.rasters:
                raster.enable_halo_caching()
        pixels = self._read_unmasked(clipped_window, self.bands, self.dtype)
        if self.fill_rules or self.quality_masks:
            pixels = self._masker.mask_pixels(clipped_window, pixels, self._read_unmasked)
        if clipped_window == padded_window:
            return pixels
        values = np.zeros((len(self.bands), padded_window.height, padded_window.width), self.dtype)
        nodata_mask = np.ones(values.shape, bool)
        slices = (slice(None), *clipped_window.to_slices(padded_window))
        values[slices] = pixels.values
        nodata_mask[slices] = False if pixels.nodata_mask is None else pixels.nodata_mask
        return Pixels(values, nodata_mask)

    def _read_unmasked(
        self, window: Window, bands: Sequence[StackBand], dtype: np.dtype[Any] | None
    ) -> Pixels:
        dtype = self._get_common_dtype(bands) if dtype is None else dtype
        values = np.empty((len(bands), window.height, window.width), dtype)
        nodata_mask, start = None, 0
        for raster_index, entries in groupby(bands, key=lambda entry: entry[0]):
            raster_bands = [band for _, band in entries]
            band_slice = slice(start, start + len(raster_bands))
            reader = self._get_reader(raster_index)
            raster_mask = reader.read_window(window, raster_bands, values[band_slice])
            if len(raster_bands) == len(values):
                nodata_mask = raster_mask
            elif raster_mask is not None:
                if nodata_mask is None:
                    nodata_mask = np.zeros(values.shape, bool)
                nodata_mask[band_slice] = raster_mask
            start = band_slice.stop
        return Pixels(values, nodata_mask)

    @cached_property
    def _masker(self) -> NodataMasker:
        return NodataMasker(self.bands, self.fill_rules, self.quality_masks)

    def log_summary(self, feedback: Feedback) -> None:
        """Log the bands, the grid, and how the rasters are resampled and masked."""
        labels = (f"{number} {info.label}" for number, info in enumerate(self.band_infos, start=1))
        feedback.log_info(f"Bands: {format_list(labels, 24)}.")
        feedback.log_info(f"Grid: {self.grid.format_summary()}.")
        if resampled := self.list_resampled_rasters():
            feedback.log_info(
                f"Resampled to this grid ({self._resampling}): {format_list(resampled)}."
            )
        for raster in self.rasters:
            raster.log_summary(feedback)
        if quality_labels := [f"'{info.label}'" for info in self.band_infos if info.quality]:
            feedback.log_info(
                f"Quality bands, which are not features: {format_list(quality_labels, 24)}."
            )
        log_masks(self.fill_rules, self.quality_masks, feedback)

    def _get_reader(self, index: int) -> AlignedRaster:
        readers: dict[int, AlignedRaster] = vars(self._local).setdefault("readers", {})
        if index not in readers:
            readers[index] = AlignedRaster(self.rasters[index], self.grid, self._resampling)
        return readers[index]


def _restore_stack(*arguments: Any) -> BandStack:
    configure_gdal()
    return BandStack(*arguments)


def _rescale_band(band: Band, scale: float, offset: float) -> Band:
    return replace(
        band,
        info=band.info.rescale_values(scale, offset),
        scale=band.scale * scale,
        offset=band.offset * scale + offset,
        nodata_ranges=[
            [number, *(bound * scale + offset for bound in bounds)]
            for number, *bounds in band.nodata_ranges
        ],
    )
