"""Inputs that are satellite products, which neither GDAL nor QGIS opens as one raster."""

from __future__ import annotations

from typing import Any, NamedTuple

from osgeo import gdal

from ...errors import ThematicaError
from ...products.description import Product
from ...products.files import open_member
from ...vector.data_source import Source
from .reader import Input


class ProductEntry(NamedTuple):
    """One product of a parameter, and the `KEY=VALUE` options that follow its path."""

    product: Product
    open_options: list[str]

    def to_fields(self) -> dict[str, Any]:
        """Return the raster's entry in a job."""
        return {"uri": self.product.path, "options": self.open_options, "product": True}

    def to_input(self) -> Input:
        """Return the input, which protects every file of the product from the outputs."""
        return Input.from_value(self.to_fields(), list(map(Source, self.product.paths)))

    def open_band_file(self) -> gdal.Dataset:
        """Return a raster that has the product's CRS and extent."""
        for band in self.product.bands:
            for file in (band.file, *band.coarser_files.values()):
                if file.path:
                    return open_member(file.path)
        raise ThematicaError(
            f"The product '{self.product.name}' is incomplete: it has no band file, such as "
            f"'{self.product.bands[0].file.name}'."
        )
