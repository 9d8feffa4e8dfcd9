"""Audit training data."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..audit.checks import TrainingAudit, audit_training_set
from ..audit.findings import Finding, collect_findings
from ..audit.novelty_map import NoveltyMap
from ..audit.separability import classify_separability
from ..bands import parse_band_indices
from ..errors import ThematicaError
from ..features.band_ranges import BandRanges
from ..feedback import Feedback
from ..options.audit import AuditOptions
from ..pipeline.arguments import TrainingInputs
from ..pipeline.inputs import open_matching_bands
from ..pipeline.novelty_scan import scan_novelty, write_novelty_raster
from ..pipeline.source_features import SourceFeatures
from ..pipeline.training_data import TrainingData, load_training_data, validate_training_inputs
from ..pipeline.transfer import TrainingBands
from ..raster.grid import Grid
from ..report.audit import NO_FINDINGS_MESSAGE, render_audit_report
from ..runtime.parallel import resolve_thread_count
from ..tables import Table


@dataclass(frozen=True)
class AuditResult:
    """The findings, the most important first. `novelty_map` is None without imagery."""

    audit: TrainingAudit
    findings: list[Finding]
    novelty_map: NoveltyMap | None
    findings_table: Table
    separability_table: Table
    suspects_table: Table
    novelty_table: Table

    @property
    def summary(self) -> str:
        return "\n".join(finding.text for finding in self.findings) or NO_FINDINGS_MESSAGE


def audit_training(
    inputs: TrainingInputs,
    *,
    novelty_path: str | None = None,
    report_path: str | None = None,
    options: AuditOptions | None = None,
    feedback: Feedback | None = None,
) -> AuditResult:
    """Check the training classes, and search the imagery for pixels unlike all of them."""
    options, feedback = options or AuditOptions(), feedback or Feedback()
    thread_count, seed = resolve_thread_count(options.thread_count), options.seed
    validate_training_inputs(inputs)
    if novelty_path is not None and not inputs.sources:
        raise ThematicaError("OUTPUT_UNFAMILIARITY needs imagery; choose it as INPUT.")
    data = load_training_data(
        inputs,
        options,
        seed=seed,
        thread_count=thread_count,
        feedback=feedback.slice_progress(0, 0.1),
    )
    source_features = data.get_source_features()
    band_pair = _parse_scatter_bands(options.scatter_bands, data) if options.scatter_bands else None

    audit = audit_training_set(data.samples, data.pixel_sample, seed)
    if audit.projection.is_reduced:
        feedback.log_info(
            f"The audit measures in the {len(audit.projection.axes)} leading components "
            f"of the {len(audit.projection.used_bands)} bands."
        )
    stack, novelty_map = data.stack, None
    if stack is None and inputs.sources:
        ranges = BandRanges.from_training_data(data.pixel_sample, data.samples.values.T)
        training_bands = TrainingBands(
            data.bands, data.band_indices, ranges, audit.projection.used_bands
        )
        stack = open_matching_bands(inputs.sources, training_bands, options, thread_count, feedback)
    if stack is None:
        feedback.log_info("Without INPUT, no imagery was searched for missed classes.")
    else:
        scan_feedback = feedback.slice_progress(0.2, 0.45 if novelty_path else 1)
        novelty_map = scan_novelty(stack, audit, seed, thread_count, scan_feedback)
        if novelty_path:
            write_novelty_raster(
                novelty_path, stack, audit, thread_count, feedback.slice_progress(0.45, 1)
            )

    grid = stack.grid if stack else None
    findings = collect_findings(audit, novelty_map, source_features.feature_ids)
    if report_path is not None:
        band_labels = {index + 1: data.bands[index].label for index in data.band_indices.tolist()}
        is_south_up = grid is not None and grid.transform[5] > 0
        page = render_audit_report(
            audit,
            findings,
            novelty_map,
            is_south_up,
            source_features.feature_ids,
            band_labels,
            band_pair,
            feedback.messages,
        )
        Path(report_path).write_text(page, encoding="utf-8")
    for finding in findings:
        (feedback.log_warning if finding.is_problem else feedback.log_info)(finding.text)
    if not findings:
        feedback.log_info(NO_FINDINGS_MESSAGE)

    return AuditResult(
        audit=audit,
        findings=findings,
        novelty_map=novelty_map,
        findings_table=_build_findings_table(findings),
        separability_table=_build_separability_table(audit),
        suspects_table=_build_suspects_table(audit, source_features),
        novelty_table=_build_novelty_table(audit, novelty_map, grid, options.points_per_cluster),
    )


def _parse_scatter_bands(text: str, training_data: TrainingData) -> list[int]:
    """Return the sample columns of the two bands that `text` names."""
    band_indices = parse_band_indices(text, training_data.bands, "SCATTER_BANDS")
    sample_bands = training_data.band_indices.tolist()
    if len(band_indices) != 2 or len(set(band_indices) & set(sample_bands)) != 2:
        raise ThematicaError(f"SCATTER_BANDS must be two different bands with data, not '{text}'.")
    return [sample_bands.index(index) for index in band_indices]


def _build_findings_table(findings: list[Finding]) -> Table:
    columns = {"rank": "int"} | dict.fromkeys(["severity", "check", "class", "finding"], "str")
    rows = [
        [
            rank,
            "problem" if finding.is_problem else "advice",
            finding.check,
            finding.class_name or None,
            finding.text,
        ]
        for rank, finding in enumerate(findings, start=1)
    ]
    return Table(columns, rows)


def _build_separability_table(audit: TrainingAudit) -> Table:
    separability = audit.separability
    measures = {
        "jeffries_matusita": separability.jeffries_matusita,
        "transformed_divergence": separability.transformed_divergence,
        "bhattacharyya": separability.bhattacharyya,
        "divergence": separability.divergence,
    }
    columns = {"class_a": "str", "class_b": "str"} | dict.fromkeys(measures, "float")
    rows = (
        [
            *map(audit.get_subclass_name, pair),
            *(float(matrix[pair]) for matrix in measures.values()),
            classify_separability(separability.jeffries_matusita[pair]),
        ]
        for pair in audit.list_subclass_pairs()
    )
    return Table(columns | {"rating": "str"}, rows)


def _build_suspects_table(audit: TrainingAudit, source_features: SourceFeatures) -> Table:
    classes = audit.training_set.classes
    # A shapefile's field names have at most ten characters.
    columns = dict.fromkeys(["feature", "class", "likelier"], "str")
    columns |= {"share": "float", "chance": "float"}
    rows = (
        [
            source_features.feature_ids[suspect.feature_index],
            classes[suspect.label].name,
            classes[suspect.predicted_label].name,
            suspect.fraction,
            suspect.probability,
            source_features.get_geometry(suspect.feature_index),
        ]
        for suspect in audit.suspects
    )
    return Table(columns, rows, source_features.crs, source_features.geometry_type)


def _build_novelty_table(
    audit: TrainingAudit, novelty_map: NoveltyMap | None, grid: Grid | None, points_per_cluster: int
) -> Table:
    columns = {"kind": "int", "missed": "int", "nearest": "str"}
    columns |= dict.fromkeys(["share", "unfamiliar", "x", "y"], "float")
    if novelty_map is None or grid is None:
        return Table(columns, [], "")
    rows = []
    for number, cluster in enumerate(novelty_map.clusters, start=1):
        attributes = [
            number,
            int(cluster.is_missing_class),
            audit.get_subclass_name(cluster.nearest_subclass),
            cluster.fraction,
        ]
        for cell in novelty_map.select_sample_cells(cluster, points_per_cluster):
            x, y = grid.to_map(*np.array(cell[::-1] * novelty_map.step + 0.5))
            rows.append([*attributes, float(novelty_map.scores[tuple(cell)]), float(x), float(y)])
    return Table(columns, rows, grid.crs)
