"""The `audit` job."""

from __future__ import annotations

from ...feedback import Feedback
from ...operations.audit_training import audit_training
from ...options.audit import AuditOptions
from ...parameters import parse_parameters
from ..classification import decode_training_inputs
from ..job import Job, Result


def handle_job(job: Job, feedback: Feedback) -> Result:
    """Audit the training data."""
    result = audit_training(
        decode_training_inputs(job),
        novelty_path=job.outputs.get("OUTPUT_UNFAMILIARITY"),
        report_path=job.outputs.get("OUTPUT_REPORT"),
        options=parse_parameters(AuditOptions, job.settings),
        feedback=feedback,
    )
    values = {
        "FINDINGS": result.summary,
        "PROBLEM_COUNT": sum(finding.is_problem for finding in result.findings),
        "SUSPECT_COUNT": len(result.audit.suspects),
        "UNFAMILIAR_SHARE": result.novelty_map.novel_fraction if result.novelty_map else None,
    }
    tables = {
        "OUTPUT_FINDINGS": result.findings_table,
        "OUTPUT_SEPARABILITY": result.separability_table,
        "OUTPUT_SUSPECTS": result.suspects_table,
        "OUTPUT_PLACES": result.novelty_table,
    }
    return Result(values, {name: table for name, table in tables.items() if name in job.outputs})
