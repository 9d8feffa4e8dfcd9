"""Reading a raster on another raster's grid."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from osgeo import gdal, gdal_array

from ..errors import ThematicaError, format_list
from .grid import Grid, PixelTransformer, Window
from .source import Band, Raster

# Between CRSs, positions are exact on a lattice this many pixels apart, and interpolated within.
# The lattice is fixed to the grid, so a pixel's value does not depend on the window read.
_LATTICE_SPACING = 16
# A much finer source is read in chunks of at most this many values.
_MAX_READ_VALUES = 8_000_000
_KERNEL_RADIUS = 3


class AlignedRaster:
    """A raster resampled to `grid`. Pixels outside its extent are nodata."""

    def __init__(self, raster: Raster, grid: Grid, resampling: str = "nearest") -> None:
        self.raster, self.grid, self.resampling = raster, grid, resampling
        self._transformer = PixelTransformer(grid, raster.grid)
        self._pixel_offset = self._find_integer_offset()

    @property
    def is_pixel_aligned(self) -> bool:
        """Whether the grid's pixels coincide with the raster's, so that nothing is resampled."""
        return self._pixel_offset is not None

    def read_window(
        self, window: Window, bands: Sequence[Band], out: np.ndarray
    ) -> np.ndarray | None:
        """Read a window of the grid, as `Raster.read_window` does."""
        if self._pixel_offset is not None:
            source_window = window._replace(
                col=window.col + self._pixel_offset[0], row=window.row + self._pixel_offset[1]
            )
            return self.raster.read_window(source_window, bands, out)
        nodata_mask = np.ones(out.shape, bool)
        out[:] = 0
        self._resample_window(window, bands, out, nodata_mask)
        return nodata_mask if nodata_mask.any() else None

    def _find_integer_offset(self) -> tuple[int, int] | None:
        cols = np.array([0, self.grid.width, 0, self.grid.width])
        rows = np.array([0, 0, self.grid.height, self.grid.height])
        source_corners = np.array(self._transformer(cols, rows))
        shift = source_corners[:, :1].round()
        size = [[self.raster.grid.width], [self.raster.grid.height]]
        is_translation = np.allclose(
            source_corners, np.array([cols, rows]) + shift, rtol=0, atol=1e-3
        )
        if is_translation and (shift >= 0).all() and (source_corners.round() <= size).all():
            return int(shift[0, 0]), int(shift[1, 0])
        return None

    def _resample_window(
        self, window: Window, bands: Sequence[Band], out: np.ndarray, nodata_mask: np.ndarray
    ) -> None:
        source_grid = self.raster.grid
        cols, rows = self._compute_source_coordinates(window)
        col_mask, row_mask = (
            (cols >= 0) & (cols < source_grid.width),
            (rows >= 0) & (rows < source_grid.height),
        )
        if not (col_mask.any() and row_mask.any()):
            return
        cols = np.where(col_mask, cols, cols[col_mask].min()).astype(np.intp)
        rows = np.where(row_mask, rows, rows[row_mask].min()).astype(np.intp)
        source_window = Window.from_pixels(cols, rows)
        if source_window.size * len(bands) > _MAX_READ_VALUES and window.size > 1:
            for half in window.split_in_half():
                slices = (slice(None), *half.to_slices(window))
                self._resample_window(half, bands, out[slices], nodata_mask[slices])
            return
        nodata_mask[:] = ~(col_mask & row_mask)
        if self.resampling == "nearest":
            values = np.empty((len(bands), source_window.height, source_window.width), out.dtype)
            source_mask = self.raster.read_window(source_window, bands, values)
            out[:] = _gather_values(values, cols - source_window.col, rows - source_window.row)
        else:
            source_window = source_window.pad(self._kernel_radius).intersect(source_grid.window)
            values = np.empty((len(bands), source_window.height, source_window.width))
            source_mask = self.raster.read_window(source_window, bands, values)
            if source_mask is not None:
                values[source_mask] = np.nan
            out[:] = self._warp_values(values, source_window, window)
            nodata_mask |= np.isnan(out)
        # An aggregate uses the valid pixels, but interpolation must not extend into nodata.
        if source_mask is not None and self.resampling in ("nearest", "bilinear", "cubic"):
            nodata_mask |= _gather_values(
                source_mask, cols - source_window.col, rows - source_window.row
            )

    def _compute_source_coordinates(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixel centers' source coordinates, as arrays that broadcast to `window`."""
        cols = np.arange(window.col, window.col + window.width)
        rows = np.arange(window.row, window.row + window.height)
        if self._transformer.reprojection is None:
            if any(
                grid.transform[2] or grid.transform[4] for grid in (self.grid, self.raster.grid)
            ):
                return self._transformer(cols[None] + 0.5, rows[:, None] + 0.5)
            return (
                self._transformer(cols[None] + 0.5, np.zeros(1))[0],
                self._transformer(np.zeros(1), rows[:, None] + 0.5)[1],
            )
        (i, u), (j, v) = np.divmod(cols, _LATTICE_SPACING), np.divmod(rows, _LATTICE_SPACING)
        nodes = [np.arange(index[0], index[-1] + 2) * _LATTICE_SPACING + 0.5 for index in (i, j)]
        node_coordinates = np.array(self._transformer(nodes[0][None], nodes[1][:, None]))
        i, j = i - i[0], j - j[0]
        row_coordinates = node_coordinates[:, :, i] + np.diff(node_coordinates, axis=2)[:, :, i] * (
            u / _LATTICE_SPACING
        )
        coordinates = row_coordinates[:, j] + np.diff(row_coordinates, axis=1)[:, j] * (
            v[:, None] / _LATTICE_SPACING
        )
        return coordinates[0], coordinates[1]

    @cached_property
    def _scale_factors(self) -> np.ndarray:
        """How many source columns and rows one of the grid's pixels spans."""
        cols = np.array([0, 1, 0]) + self.grid.width / 2
        rows = np.array([0, 0, 1]) + self.grid.height / 2
        source_points = np.array(self._transformer(cols, rows))
        return np.nan_to_num(
            np.abs(source_points[:, 1:] - source_points[:, :1]).sum(axis=1), nan=1.0
        )

    @property
    def _kernel_radius(self) -> int:
        return int(_KERNEL_RADIUS * max(1, self._scale_factors.max())) + 1

    def _warp_values(self, values: np.ndarray, source_window: Window, window: Window) -> np.ndarray:
        """Interpolate with GDAL, from values whose nodata of every kind is already NaN."""
        source_grid, scales = self.raster.grid, self._scale_factors
        warped = np.full((len(values), window.height, window.width), np.nan)
        source_dataset, target_dataset = gdal_array.OpenArray(values), gdal_array.OpenArray(warped)
        for dataset, grid in (
            (source_dataset, source_grid.crop_to_window(source_window)),
            (target_dataset, self.grid.crop_to_window(window)),
        ):
            dataset.SetGeoTransform(grid.transform)
            if self._transformer.reprojection is not None:
                dataset.SetProjection(grid.crs)
        # GDAL would otherwise size its kernel again for each window, which leaves seams.
        options = [f"XSCALE={1 / scales[0]}", f"YSCALE={1 / scales[1]}", "UNIFIED_SRC_NODATA=NO"]
        gdal.Warp(
            target_dataset, source_dataset, resampleAlg=self.resampling, srcNodata=np.nan,
            dstNodata=np.nan, errorThreshold=1e-5, warpOptions=options,
        )  # fmt: skip
        target_dataset.FlushCache()
        return warped


def compute_common_grid(rasters: Sequence[Raster]) -> Grid:
    """Return the part of the first raster's grid that every raster covers."""
    names = format_list(f"'{raster.name}'" for raster in rasters)
    hint = (
        "INPUT takes bands of one place, so mosaic neighbouring scenes first, "
        "or run extractsamples on each and train on those SAMPLES."
    )
    common_grid = crop_to_coverage(rasters[0].grid, rasters[1:])
    if common_grid is None:
        raise ThematicaError(f"The rasters {names} have no area in common; {hint}")
    if all(_compute_area_fraction(common_grid, raster.grid) < 0.5 for raster in rasters):
        raise ThematicaError(f"The rasters {names} share under half of their area; {hint}")
    return common_grid


def crop_to_coverage(grid: Grid, rasters: Sequence[Raster]) -> Grid | None:
    """Return the part of `grid` whose pixel centers are within every raster's extent, if any."""
    low, high = np.zeros(2), np.array([grid.width, grid.height], float)
    for raster in rasters:
        footprint = _project_footprint(raster.grid, grid)
        low = np.maximum(low, np.ceil(footprint.min(axis=1, initial=np.inf) - 0.5))
        high = np.minimum(high, np.ceil(footprint.max(axis=1, initial=-np.inf) - 0.5))
    if not (high > low).all():
        return None
    return grid.crop_to_window(Window(*map(int, low), *map(int, high - low)))


def _project_footprint(source_grid: Grid, target_grid: Grid) -> np.ndarray:
    """Return (2, points) that span `source_grid`, in the pixel coordinates of `target_grid`."""
    steps = np.linspace(0, 1, 21)
    projected = np.array(
        PixelTransformer(source_grid, target_grid)(
            steps[None] * source_grid.width, steps[:, None] * source_grid.height
        )
    )
    projected = projected.reshape(2, -1)
    points = projected[:, np.isfinite(projected).all(axis=0)]
    # A continental raster projects badly into a local CRS, so the inverse is also applied.
    cols, rows = np.meshgrid(steps * target_grid.width, steps * target_grid.height)
    inverse_points = PixelTransformer(target_grid, source_grid)(cols, rows)
    inside_mask = (
        (inverse_points[0] >= 0)
        & (inverse_points[0] <= source_grid.width)
        & (inverse_points[1] >= 0)
        & (inverse_points[1] <= source_grid.height)
    )
    return np.hstack([points, [cols[inside_mask], rows[inside_mask]]])


def _compute_area_fraction(subgrid: Grid, full_grid: Grid) -> float:
    extent = np.ptp(_project_footprint(subgrid, full_grid), axis=1)
    return float(extent.prod()) / full_grid.window.size


def _gather_values(values: np.ndarray, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `values[:, rows, cols]`, computed with `take`, which is faster."""
    if cols.shape[0] == 1 and rows.shape[1] == 1:
        return values.take(cols[0], axis=2).take(rows[:, 0], axis=1)
    return values.reshape(len(values), -1).take(rows * values.shape[2] + cols, axis=1)
