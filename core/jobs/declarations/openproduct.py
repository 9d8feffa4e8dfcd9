"""Open a satellite product."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.products import OpenProductOptions
from ..inputs.reader import Input, InputReader, get_text
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import create_raster_output


class OpenProduct(AlgorithmDeclaration):
    algorithm_id = "openproduct"
    title = "Open a satellite product"
    group_key = "Prepare"
    help_text = (
        "Turns a Sentinel-2, Landsat, HLS, PlanetScope, EnMAP or AlphaEarth download into one "
        "raster of named, scaled and cloud-masked bands, with their wavelengths and date. Other "
        "algorithms also take the product's path directly as their imagery."
    )
    keywords = (
        "sentinel", "landsat", "hls", "planetscope", "enmap", "alphaearth", "safe", "mtl", "import",
        "reflectance", "cloud",
    )  # fmt: skip
    job_kind = "openproduct"
    option_classes = (OpenProductOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield Parameter(
            "PRODUCT",
            "file",
            "Product",
            "Its directory, its .zip, .tar or .tar.gz, or its metadata file. For HLS, PlanetScope, "
            "EnMAP and AlphaEarth, an image file also serves.",
            # QGIS's default, *.*, refuses a directory whose name has no dot.
            file_filter="All files (*)",
        )
        yield Parameter(
            "EXTENT",
            "extent",
            "Extent",
            "A layer, or xmin,xmax,ymin,ymax in the product's CRS or followed by another, such as "
            "[EPSG:4326]. Left blank, the whole product is read.",
            is_optional=True,
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output(
            "OUTPUT", "Reflectance", "Float32 bands, in which fill and cloud are nodata."
        )

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("DATE", "Date of acquisition", str)
        yield ValueOutput("NODATA_SHARE", "Share of pixels that are fill, cloud or shadow")

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        from ...products.catalog import open_product
        from ..inputs.products import ProductEntry

        product = open_product(reader.get_file_path("PRODUCT"), get_text(reader, "SCENE").strip())
        return {
            "PRODUCT": Input.from_inputs([ProductEntry(product, []).to_input()]),
            "EXTENT": reader.build_extent_input("EXTENT"),
        }
