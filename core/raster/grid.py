"""Raster grids, windows of their pixels, and transformations between grids."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from osgeo import gdal, osr

from ..errors import ThematicaError


class Window(NamedTuple):
    """A rectangle of pixels, in the order that GDAL takes it."""

    col: int
    row: int
    width: int
    height: int

    @property
    def size(self) -> int:
        return self.width * self.height

    def pad(self, margin: int) -> Window:
        """Return the window with `margin` more pixels on each side."""
        col, row, width, height = self
        return Window(col - margin, row - margin, width + 2 * margin, height + 2 * margin)

    def intersect(self, other: Window) -> Window:
        """Return the part that `other` also covers. Its width or height is not positive if none."""
        col, row = max(self.col, other.col), max(self.row, other.row)
        right = min(self.col + self.width, other.col + other.width)
        bottom = min(self.row + self.height, other.row + other.height)
        return Window(col, row, right - col, bottom - row)

    def to_slices(self, outer: Window) -> tuple[slice, slice]:
        """Return this window's row and column slices in an array that holds `outer`."""
        top, left = self.row - outer.row, self.col - outer.col
        return slice(top, top + self.height), slice(left, left + self.width)

    def split_in_half(self) -> tuple[Window, Window]:
        """Split the longer axis."""
        col, row, width, height = self
        if width > height:
            half = width // 2
            return Window(col, row, half, height), Window(col + half, row, width - half, height)
        half = height // 2
        return Window(col, row, width, half), Window(col, row + half, width, height - half)

    def get_covering_tiles(self, width: int, height: int) -> Iterator[Window]:
        """Yield the tiles of this size, counted from pixel (0, 0), that the window touches."""
        for row in range(self.row // height * height, self.row + self.height, height):
            for col in range(self.col // width * width, self.col + self.width, width):
                yield Window(col, row, width, height)

    @classmethod
    def from_pixels(cls, cols: np.ndarray, rows: np.ndarray) -> Window:
        """Return the smallest window that contains these pixels."""
        left, top = int(cols.min()), int(rows.min())
        return cls(left, top, int(cols.max()) - left + 1, int(rows.max()) - top + 1)


@dataclass(frozen=True)
class Grid:
    """The size and georeferencing of a raster.

    `transform` is GDAL's geotransform. `crs` is WKT, or empty if there is none. Pixel coordinates
    are (column, row), with the first pixel's center at (0.5, 0.5).
    """

    width: int
    height: int
    transform: tuple[float, ...]
    crs: str

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def to_map(self, cols: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert pixel coordinates to (x, y) in the grid's CRS."""
        return _apply_affine(self.transform, cols, rows)

    def to_pixels(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert (x, y) in the grid's CRS to (column, row) pixel coordinates."""
        # Rounding keeps a point on a pixel's edge there, whatever noise a reprojection added.
        cols, rows = _apply_affine(gdal.InvGeoTransform(self.transform), x, y)
        return cols.round(5), rows.round(5)

    def get_pixel_centers(self, pixel_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (x, y) map coordinates of the pixels with these row-major indices."""
        rows, cols = np.divmod(pixel_indices, self.width)
        return self.to_map(cols + 0.5, rows + 0.5)

    def crop_to_window(self, window: Window) -> Grid:
        """Return the grid of the pixels in `window`."""
        x, y = self.to_map(np.array(window.col), np.array(window.row))
        transform = (float(x), *self.transform[1:3], float(y), *self.transform[4:])
        return replace(self, width=window.width, height=window.height, transform=transform)

    def crop_to_bounds(self, bounds: Sequence[float], crs: str = "") -> Grid:
        """Return the pixels that touch `bounds`: (min x, max x, min y, max y) in `crs`."""
        min_x, max_x, min_y, max_y = bounds
        if not (min_x < max_x and min_y < max_y):
            raise ThematicaError(f"EXTENT must be xmin,xmax,ymin,ymax; it is {list(bounds)}.")
        reference = osr.SpatialReference()
        try:
            # GDAL would fetch a URL or read a file that is given as a CRS.
            if not re.fullmatch(r"|\w+:\w+|\w+\[.*", crs, re.DOTALL):
                raise RuntimeError(crs)
            reference.SetFromUserInput(crs or self.crs)
        except RuntimeError:
            raise ThematicaError(f"EXTENT has the unknown CRS '{crs}'.") from None
        transform = (min_x, max_x - min_x, 0, min_y, 0, max_y - min_y)
        steps = np.linspace(0, 1, 21)
        cols, rows = PixelTransformer(Grid(1, 1, transform, reference.ExportToWkt()), self)(
            *np.meshgrid(steps, steps)
        )
        points = np.array([cols.ravel(), rows.ravel()])[:, np.isfinite(cols + rows).ravel()]
        size = (self.width, self.height)
        low = np.floor(points.min(axis=1, initial=np.inf)).clip(0, size)
        high = np.ceil(points.max(axis=1, initial=-np.inf)).clip(0, size)
        if not (high > low).all():
            x, y = self.to_map(np.array([0, self.width]), np.array([self.height, 0]))
            raise ThematicaError(
                f"EXTENT is off the imagery, which covers {x[0]:.10g},{x[1]:.10g},{y[0]:.10g},"
                f"{y[1]:.10g} in {_create_spatial_reference(self.crs).GetName()}."
            )
        return self.crop_to_window(Window(*map(int, low), *map(int, high - low)))

    def list_tiles(self, width: int, height: int) -> list[Window]:
        """Return windows of at most this size that cover each pixel once, in row-major order."""
        return [
            Window(col, row, min(width, self.width - col), min(height, self.height - row))
            for row in range(0, self.height, height)
            for col in range(0, self.width, width)
        ]

    def format_summary(self) -> str:
        """Return the size, resolution and CRS, as a phrase."""
        pixel_width, pixel_height = np.hypot(self.transform[1:3], self.transform[4:6])
        crs = _create_spatial_reference(self.crs).GetName() if self.crs else "no CRS"
        return (
            f"{self.width} × {self.height} pixels of {pixel_width:.6g} × {pixel_height:.6g}, {crs}"
        )


class PixelTransformer:
    """Converts pixel coordinates from one grid to another. It is not thread-safe."""

    def __init__(self, source_grid: Grid, target_grid: Grid) -> None:
        self.source_grid, self.target_grid = source_grid, target_grid
        self.reprojection = None
        # QGIS draws a layer without a CRS at its own coordinates, so those are left alone.
        if source_grid.crs and target_grid.crs and source_grid.crs != target_grid.crs:
            source, target = (
                _create_spatial_reference(source_grid.crs),
                _create_spatial_reference(target_grid.crs),
            )
            if not source.IsSame(target):
                try:
                    self.reprojection = osr.CoordinateTransformation(source, target)
                except RuntimeError:
                    raise ThematicaError(
                        f"There is no transformation from {source.GetName()} to "
                        f"{target.GetName()}; check the rasters' coordinate systems."
                    ) from None

    def __call__(self, cols: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the target (cols, rows). Points that the target CRS cannot represent are NaN."""
        x, y = self.source_grid.to_map(cols, rows)
        if self.reprojection is not None:
            points = np.stack([x.ravel(), y.ravel()], axis=1).tolist()
            projected = np.array(_reproject_points(self.reprojection, points))
            projected[~np.isfinite(projected)] = np.nan
            x, y = projected[:, 0].reshape(x.shape), projected[:, 1].reshape(y.shape)
        return self.target_grid.to_pixels(x, y)


def _reproject_points(
    reprojection: osr.CoordinateTransformation, points: list[list[float]]
) -> list[tuple[float, ...]]:
    """Transform `points`. GDAL raises if any one fails, so failures are isolated by bisection."""
    try:
        return list(reprojection.TransformPoints(points))
    except RuntimeError:
        if len(points) == 1:
            return [(np.nan,) * 3]
    half = len(points) // 2
    return _reproject_points(reprojection, points[:half]) + _reproject_points(
        reprojection, points[half:]
    )


def _apply_affine(
    coefficients: Sequence[float], x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return (
        coefficients[0] + x * coefficients[1] + y * coefficients[2],
        coefficients[3] + x * coefficients[4] + y * coefficients[5],
    )


def _create_spatial_reference(wkt: str) -> osr.SpatialReference:
    reference = osr.SpatialReference(wkt)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference
