"""Measures what bounds the gain from more threads, and prints a Markdown table."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from thematica.core.runtime.environment import build_engine_environment

from . import features, majority, report, rules
from .command import run_classifier, warm_cache
from .paths import MissingData, create_scratch_directory
from .scenes import MIN_SIDE, compute_side
from .tasks import SENTINEL_TILE, TASKS, Task

BOUND_CORES = 8, 16
NOTES = """
Times are the best of three, of the engine's whole job without start-up, on as many cores as
threads. A classifier applies a saved model.

The serial share of the job's processor time is the sum of two parts, which
overlap a little: the thread that opens the job and then collects and writes its blocks, and the
time for which any thread holds Python's global lock, which is sampled. A bound is Amdahl's law for
that share, and **not a measurement**. It leaves out memory bandwidth, the disk and GDAL's own
locks. It also supposes that the other threads wait during the serial parts, though they mostly
work on."""

_ALL = TASKS | features.TASKS | majority.TASKS | rules.TASKS


@dataclass(frozen=True)
class Case:
    """A speed task, on a scene that keeps two cores busy for about a second."""

    task: Task
    megapixels: float
    outputs: Sequence[str] = ("OUTPUT",)


CASES = {
    "minimumdistance": Case(_ALL["minimumdistance"], SENTINEL_TILE),
    "maximumlikelihood": Case(_ALL["maximumlikelihood"], 40),
    "maximumlikelihood-probabilities": Case(
        _ALL["maximumlikelihood"], 20, ("OUTPUT", "OUTPUT_CONFIDENCE", "OUTPUT_PROBABILITIES")
    ),
    "maximumlikelihood-mrf": Case(_ALL["maximumlikelihood-mrf"], 20),
    "randomforest": Case(_ALL["randomforest"], 20),
    "svm": Case(_ALL["svm"], 4),
    "mlp": Case(_ALL["mlp"], 20),
    "knn": Case(_ALL["knn"], 1),
    # A network maps as fast however briefly it was trained.
    "cnn": Case(replace(_ALL["cnn"], settings={"EPOCHS": 10}), 4),
    "texture": Case(_ALL["texture"], 20),
    "majority": Case(_ALL["majority"], SENTINEL_TILE),
    "rules": Case(_ALL["rules"], SENTINEL_TILE),
    "indices": Case(_ALL["indices"], SENTINEL_TILE),
}


def build_job(case: Case, scene: Path, directory: Path) -> dict[str, Any]:
    """The engine's job, after training its model if it needs one."""
    task, source = case.task, {"uri": str(scene)}
    kind, settings = task.algorithm, dict(task.settings)
    inputs: dict[str, object] = {"INPUT": [source]}
    if task.supervised:
        small, model = task.scene(MIN_SIDE).path, directory / "model.thm"
        run_classifier(kind, [small], task.training(), settings | {"OUTPUT_MODEL": model})
        kind, settings, inputs["MODEL"] = "apply", {"DEVICE": "cpu"}, str(model)
    elif kind == "rules":
        inputs["RULES"] = settings.pop("RULES")
    elif kind == "majority":
        inputs["INPUT"] = {"raster": source}
    outputs = {name: str(directory / f"{name}.tif") for name in case.outputs}
    return {"kind": kind, "inputs": inputs, "settings": settings, "outputs": outputs}


def measure_case(case: Case, scale: float) -> list[str]:
    scene = case.task.scene(compute_side(case.megapixels * scale))
    with create_scratch_directory() as directory:
        job = json.dumps(build_job(case, scene.path, Path(directory)))
        warm_cache(scene.path)
        command = [sys.executable, str(Path(__file__).with_name("engine.py")), job]
        printed = subprocess.check_output(command, env=build_engine_environment())
    single_seconds, dual_seconds, total, collecting, locked = json.loads(printed)
    serial = min(1, collecting / total + locked)
    return [
        f"{scene.side**2 / 1e6:.3g}",
        f"{single_seconds:.2f}",
        f"{dual_seconds:.2f}",
        f"{single_seconds / dual_seconds:.2f}×",
        *(f"{fraction:.1%}" for fraction in (collecting / total, locked, serial)),
        *(f"{1 / (serial + (1 - serial) / cores):.1f}×" for cores in BOUND_CORES),
    ]


def main() -> None:
    options = report.create_parser(__doc__, CASES).parse_args()
    columns = ["Task", "Mpx", "One thread, s", "Two threads, s", "Speed-up", "Collecting thread"]
    columns += [
        "Global lock",
        "Serial share",
        *(f"Bound on {core_count} cores" for core_count in BOUND_CORES),
    ]
    print(report.describe_machine(), f"Scale: {options.scale:g}.")
    report.print_heading(*columns)
    for name in options.names:
        try:
            report.print_row(name, *measure_case(CASES[name], options.scale))
        except MissingData as reason:
            report.print_row(name, f"skipped: {reason}", *[""] * (len(columns) - 2))
    print(NOTES)


if __name__ == "__main__":
    main()
