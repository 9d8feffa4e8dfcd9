"""Reduce imagery to principal components or minimum noise fractions."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import ThematicaError
from ..features.base import write_transformed_raster
from ..features.decomposition import Decomposition
from ..feedback import Feedback
from ..options.features import ReduceOptions
from ..pipeline.decomposition_fit import check_component_count, fit_decomposition
from ..pipeline.inputs import open_matching_bands
from ..pipeline.transfer import TrainingBands
from ..raster.band_sampling import sample_bands_by_window
from ..raster.source import RasterSource
from ..runtime.parallel import resolve_thread_count
from ..tables import Table


@dataclass(frozen=True)
class ReduceResult:
    """The decomposition, and the fraction of the variance that its retained components hold."""

    decomposition: Decomposition
    variance_fraction: float

    def build_component_table(self) -> Table:
        """Return a row for every component, retained or not: its variance and band weights."""
        decomposition = self.decomposition
        columns = {"component": "str", "variance": "float", "share": "float", "cumulative": "float"}
        columns |= {f"band_{band + 1}": "float" for band in decomposition.band_indices}
        fractions = decomposition.variance_fractions
        values = np.column_stack(
            [decomposition.variances, fractions, fractions.cumsum(), decomposition.axes]
        )
        rows = zip(decomposition.component_infos, values.tolist(), strict=True)
        return Table(columns, [[info.label, *row] for info, row in rows])


def reduce_bands(
    sources: Sequence[RasterSource],
    *,
    transform_path: str | os.PathLike[str] | None = None,
    output_path: str | os.PathLike[str] | None = None,
    output_transform_path: str | os.PathLike[str] | None = None,
    options: ReduceOptions | None = None,
    feedback: Feedback | None = None,
) -> ReduceResult:
    """Fit a decomposition to `sources`, or apply the one that is saved at `transform_path`.

    `output_path` receives the components as float32 bands, which are nodata where any input band
    is. `output_transform_path` receives the decomposition.
    """
    options, feedback = options or ReduceOptions(), feedback or Feedback()
    thread_count = resolve_thread_count(options.thread_count)
    if options.component_count and options.variance_fraction is not None:
        raise ThematicaError("COMPONENTS and VARIANCE both say how much to keep; leave one blank.")
    if transform_path is not None:
        decomposition = Decomposition.load(os.fspath(transform_path))
        training_bands = TrainingBands(
            decomposition.bands,
            decomposition.band_indices,
            decomposition.ranges,
            np.arange(len(decomposition.band_indices)),
        )
        stack = open_matching_bands(sources, training_bands, options, thread_count, feedback)
        if not all(map(len, sample_bands_by_window(stack, thread_count))):
            raise ThematicaError("INPUT is nodata everywhere.")
    else:
        stack, decomposition = fit_decomposition(
            sources, options, thread_count, feedback.slice_progress(0, 0.5)
        )
        feedback = feedback.slice_progress(0.5, 1)
    component_count = _select_component_count(decomposition, options)
    decomposition = replace(decomposition, component_count=component_count)
    variance_fraction = float(decomposition.variance_fractions[:component_count].sum().clip(max=1))
    feedback.log_info(
        f"{component_count} of {len(decomposition.axes)} components hold "
        f"{variance_fraction:.2%} of the variance."
    )

    if output_path is not None:
        write_transformed_raster(
            os.fspath(output_path),
            stack,
            decomposition,
            thread_count=thread_count,
            feedback=feedback,
        )
    if output_transform_path is not None:
        decomposition.save(os.fspath(output_transform_path))
    return ReduceResult(decomposition, variance_fraction)


def _select_component_count(decomposition: Decomposition, options: ReduceOptions) -> int:
    check_component_count(options, len(decomposition.axes))
    if options.variance_fraction is not None:
        cumulative_fractions = decomposition.variance_fractions.cumsum()[:-1]
        return int(np.searchsorted(cumulative_fractions, options.variance_fraction)) + 1
    return options.component_count or decomposition.component_count
