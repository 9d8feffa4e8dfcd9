"""The `openproduct` job: write a satellite product as one raster."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.convert_product import convert_product
from ...options.products import OpenProductOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    extent_crs, bounds = job.inputs.get("EXTENT", ("", None))
    result = convert_product(
        job.get_raster_sources("PRODUCT")[0].uri,
        output_path=job.outputs["OUTPUT"],
        bounds=bounds,
        bounds_crs=extent_crs,
        options=parse_parameters(OpenProductOptions, job.settings),
        feedback=feedback,
    )
    return Result({"DATE": result.bands[0].date, "NODATA_SHARE": result.nodata_fraction})
