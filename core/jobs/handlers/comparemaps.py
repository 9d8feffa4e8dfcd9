"""The `comparemaps` job: compare two thematic maps."""

from __future__ import annotations

from ...accuracy.matrix import convert_nan_to_none
from ...feedback import Feedback
from ...operations.compare_maps import compare_maps
from ...options.accuracy import MapPairOptions
from ...parameters import parse_parameters
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    first_source, first_legend = job.get_map_source("INPUT")
    second_source, second_legend = job.get_map_source("SECOND")
    result = compare_maps(
        first_source,
        second_source,
        first_legend=first_legend,
        second_legend=second_legend,
        reference=job.get_geometries("REFERENCE"),
        output_path=job.outputs.get("OUTPUT"),
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=parse_parameters(MapPairOptions, job.settings),
        feedback=feedback,
    )
    change, test = result.change, result.paired_test
    values = {
        "CHANGED_SHARE": change.changed_fraction,
        "CHANGED_HA": convert_nan_to_none(change.changed_hectares),
        "FIRST_ACCURACY": convert_nan_to_none(test.accuracies[0]) if test else None,
        "SECOND_ACCURACY": convert_nan_to_none(test.accuracies[1]) if test else None,
        "DIFFERENCE": convert_nan_to_none(test.difference) if test else None,
        "DIFFERENCE_CI95": convert_nan_to_none(test.difference_ci95) if test else None,
        "MCNEMAR_CHI2": convert_nan_to_none(test.statistic) if test else None,
        "MCNEMAR_P": convert_nan_to_none(test.p_value) if test else None,
        "UNCLASSIFIED_SHARE": change.unclassified_fraction,
        "UNCLASSIFIED_HA": convert_nan_to_none(change.unclassified_hectares),
    }
    builders = {
        "OUTPUT_MATRIX": change.build_matrix_table,
        "OUTPUT_CHANGES": change.build_transition_table,
    }
    return Result(
        values, {name: build() for name, build in builders.items() if name in job.outputs}
    )
