"""Texture."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.features import TextureOptions
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter
from .outputs import (
    create_raster_output,
)


class Texture(AlgorithmDeclaration):
    algorithm_id = job_kind = "texture"
    title = "Texture"
    group_key = "Features"
    help_text = (
        "Measures grey-level co-occurrence (Haralick) texture and local statistics in a moving "
        "window. Given to a classifier beside the imagery, they separate classes that are alike "
        "in colour, such as orchards and woodland."
    )
    keywords = ("glcm", "haralick", "entropy", "contrast", "homogeneity", "focal", "window")
    option_classes = (TextureOptions,)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_imagery_parameter()
        yield Parameter(
            "LIKE",
            "raster",
            "Same grey levels as",
            "An earlier output of this algorithm. To apply a model to another scene, choose the "
            "texture that it was trained on.",
            is_optional=True,
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output(
            "OUTPUT", "Texture", "A named band for each measure of each band."
        )

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {name: reader.build_raster_input(name) for name in ("INPUT", "LIKE")}
