"""The algorithm of a clustering method, made from the method's declaration."""

from __future__ import annotations

from collections.abc import Iterator

from ...estimators.clusterers.base import Clusterer
from ...options.clustering import ClusterOptions
from ...options.mrf import ContextOptions
from ...options.series import GapOptions
from ..inputs.rasters import build_series_inputs
from ..inputs.reader import Input, InputReader
from ..inputs.vectors import (
    build_mask_input,
)
from . import parameters
from .base import AlgorithmDeclaration, Parameter, ValueOutput
from .outputs import (
    create_layer_output,
    create_model_output,
    create_prediction_outputs,
    create_report_output,
)


class Unsupervised(AlgorithmDeclaration):
    job_kind = "cluster"

    def __init__(self, method: type[Clusterer]) -> None:
        self._method = method
        self.algorithm_id, self.title = method.info.id, method.info.title
        self.group_key, self.help_text = method.info.group, method.info.help
        self.option_classes = (method, ClusterOptions, ContextOptions, GapOptions)
        self.keywords = ("unsupervised", "classification", "clustering", *method.info.tags)

    def create_input_parameters(self) -> Iterator[Parameter]:
        yield from parameters.create_series_parameters()
        yield parameters.create_mask_parameter(
            "Polygons outside which pixels are neither clustered nor mapped."
        )

    def create_output_parameters(self) -> Iterator[Parameter]:
        yield from create_prediction_outputs(include_reliability=False)
        yield create_model_output("The clusters, for Apply model.")
        yield create_layer_output(
            "OUTPUT_SIGNATURES",
            "Cluster signatures",
            "Each cluster's share of the sample, and its mean and standard deviation in each band.",
        )
        yield create_report_output("One page with the map and the clusters' signatures.")

    def create_value_outputs(self) -> Iterator[ValueOutput]:
        yield ValueOutput("CLUSTER_COUNT", "Number of clusters found")
        yield ValueOutput(
            "EXPLAINED_VARIANCE", "Share of the sample's variance that lies between clusters"
        )

    def collect_inputs(self, reader: InputReader) -> dict[str, Input | None]:
        return {
            **build_series_inputs(reader),
            "MASK": build_mask_input(reader),
        }
