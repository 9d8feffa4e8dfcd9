"""Pretrained features."""

from __future__ import annotations

from collections.abc import Iterator

from ...options.pretrained import EmbedOptions
from ...runtime.devices import DeviceOptions
from ..inputs.files import build_file_input
from ..inputs.reader import Input, InputReader
from . import parameters
from .base import AlgorithmDeclaration, Parameter
from .outputs import create_file_output, create_raster_output

_EMBEDDING_FILE_FILTER = "Thematica embeddings (*.the)"


class Embed(AlgorithmDeclaration):
    algorithm_id = job_kind = "embed"
    title = "Pretrained features (embeddings)"
    group_key = "Features"
    help_text = (
        "Describes each pixel's surroundings with a pretrained vision transformer, and writes the "
        "principal components of the result as bands, for clustering or a classifier. It takes "
        "any number of bands of any type. First run 'Install optional packages' with PRETRAINED on."
    )
    keywords = ("embedding", "dinov2", "foundation", "encoder", "transformer", "deep learning")
    option_classes = (EmbedOptions, DeviceOptions)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield parameters.create_imagery_parameter()
        yield Parameter(
            "TRANSFORM",
            "file",
            "Saved transform",
            "Applied instead of fitting a new one, with its own bands, components, token sizes "
            "and precision. Bands are matched and checked as for a model.",
            is_optional=True,
            file_filter=_EMBEDDING_FILE_FILTER,
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield create_raster_output("OUTPUT", "Features", "A named band for each component.")
        yield create_file_output(
            "OUTPUT_TRANSFORM",
            "Transform",
            "The fitted stretch and components, to give other imagery the same features.",
            _EMBEDDING_FILE_FILTER,
        )

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        has_transform = reader.get_value("TRANSFORM")
        return {
            "INPUT": reader.build_raster_input("INPUT"),
            "TRANSFORM": build_file_input(reader, "TRANSFORM") if has_transform else None,
        }
