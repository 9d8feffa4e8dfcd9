"""Times the algorithms on inputs that differ from a base case in one thing at a time."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from numba.core.event import install_recorder

from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.estimators.clusterers import CLUSTERERS
from thematica.core.jobs.run import run_job
from thematica.core.runtime.environment import build_engine_environment

from . import report, scenes, training
from .accuracy import read_geometries
from .command import get_peak_megabytes, warm_cache
from .paths import create_scratch_directory, get_cached_file
from .scenes import Scene, compute_side, get_landsat_scene

NOTES = """
Single runs of the engine, without QGIS; one that imports or compiles anything is repeated. The base
case has six UInt16 bands and 1,828 training pixels in six classes. "200 bands" has a sixteenth of
the row's pixels and "Probabilities" a quarter, but at least 0.26 Mpx. A method maps as `applymodel`
does. "MB" is the peak of a process that runs the whole row. `cnn` trains for one epoch."""

SMALL_MEGAPIXELS, MEDIUM_MEGAPIXELS, LARGE_MEGAPIXELS = 768**2 / 1e6, 2048**2 / 1e6, 4096**2 / 1e6
Figures = dict[str, float]
"""A case's "seconds" to sample and train, its "rate" in million pixels a second, or both."""


@dataclass(frozen=True)
class Case:
    scene: Callable[[int], Scene] = get_landsat_scene
    classes: int = 0
    """0 for those of the training polygons, or an algorithm's default."""
    folds: int = 0
    outputs: Mapping[str, str] = field(default_factory=dict)
    pixel_fraction: float = 1
    """Of the row's pixels."""


BANDS = {
    "3 bands": Case(partial(scenes.get_resampled_scene, bands=3)),
    "12 bands": Case(partial(scenes.get_resampled_scene, bands=12)),
    "200 bands": Case(partial(scenes.get_resampled_scene, bands=200), pixel_fraction=1 / 16),
}
TYPES = {"Byte": Case(scenes.get_byte_scene), "Float32": Case(scenes.get_reflectance_scene)}
NODATA = {"Half nodata": Case(scenes.get_cloudy_scene)}
CLASSES = {"2 classes": Case(classes=2), "50 classes": Case(classes=50)}
PROBABILITIES = {
    "Probabilities": Case(outputs={"OUTPUT_PROBABILITIES": "soft.tif"}, pixel_fraction=1 / 4)
}
FOLDS = {"5 folds": Case(folds=5)}
REPORT = {"Report": Case(outputs={"OUTPUT_REPORT": "report.html"})}
BASE = {"Base": Case()}
IMAGERY = BASE | BANDS | TYPES | NODATA
MAPS = BASE | NODATA | CLASSES
CASES = IMAGERY | CLASSES | PROBABILITIES | FOLDS | REPORT


@dataclass(frozen=True)
class Trial:
    """A case at one size, with the inputs that it gives a job."""

    case: Case
    side: int
    directory: Path

    @property
    def imagery(self) -> list[dict[str, str]]:
        return _encode_raster(self.case.scene(self.side).path)

    @property
    def areas(self) -> dict[str, Any]:
        count = self.case.classes
        return read_geometries(
            training.get_reclassified_points(count) if count else training.get_polygons(), "id"
        )

    @property
    def training_inputs(self) -> dict[str, Any]:
        return {"INPUT": self.imagery, "TRAINING": self.areas}

    @property
    def map(self) -> dict[str, Any]:
        return {"raster": self.get_classifier_output("OUTPUT")[0]}

    def get_classifier_output(self, output: str) -> list[dict[str, str]]:
        def write_file(path: Path) -> None:
            settings = {"METHOD": "maximumlikelihood", "FOLDS": 0}
            self.time_job("train", self.training_inputs, settings, {output: str(path)})

        scene = self.case.scene(self.side).path.stem
        return _encode_raster(
            get_cached_file(f"{scene}-{self.case.classes}-{output.lower()}.tif", write_file)
        )

    def time_job(
        self,
        kind: str,
        inputs: Mapping[str, Any],
        settings: Mapping[str, Any],
        outputs: Mapping[str, str],
    ) -> float:
        paths = {name: file and str(self.directory / file) for name, file in outputs.items()}
        job = {"kind": kind, "inputs": inputs, "settings": settings, "outputs": paths}
        for _ in range(2):
            modules, start = len(sys.modules), time.perf_counter()
            with install_recorder("numba:compiler_lock") as compiling:
                for table in run_job(job).tables.values():
                    list(table.rows)  # They may be made only as they are read.
            seconds = time.perf_counter() - start
            if len(sys.modules) == modules and not compiling.buffer:
                break
        return seconds

    def measure_seconds(
        self, kind: str, inputs: Mapping[str, Any], outputs: Mapping[str, str], **settings: Any
    ) -> Figures:
        settings = {"FOLDS": self.case.folds} | settings
        return {"seconds": self.time_job(kind, inputs, settings, outputs)}

    def measure_throughput(
        self, kind: str, inputs: Mapping[str, Any], output: str = "map.tif", **settings: Any
    ) -> Figures:
        seconds = self.measure_seconds(
            kind, inputs, {"OUTPUT": output, **self.case.outputs}, **settings
        )
        return {"rate": self.side**2 / 1e6 / seconds["seconds"]}


def _encode_raster(path: Path) -> list[dict[str, str]]:
    warm_cache(path)
    return [{"uri": str(path)}]


def _train_and_map(method: str, trial: Trial) -> Figures:
    """Folds bear only on training, and further outputs only on mapping."""
    case = trial.case
    figures: Figures = {}
    model = trial.directory / ("base.thm" if case.outputs or case == Case() else "model.thm")
    if not case.outputs:
        settings: dict[str, Any] = {"METHOD": method} | ({"EPOCHS": 1} if method == "cnn" else {})
        if method in CLUSTERERS:
            kind, inputs = "cluster", {"INPUT": trial.imagery}
            settings["CLUSTERS"] = case.classes or None
        else:
            kind, inputs = "train", trial.training_inputs
        figures |= trial.measure_seconds(kind, inputs, {"OUTPUT_MODEL": model.name}, **settings)
    if not case.folds:
        figures |= trial.measure_throughput("apply", {"INPUT": trial.imagery, "MODEL": str(model)})
    return figures


@dataclass(frozen=True)
class Row:
    megapixels: float
    cases: Mapping[str, Case]
    cell: Callable[[Trial], Figures]


def _make_imagery_row(kind: str, megapixels: float, **settings: Any) -> Row:
    return Row(
        megapixels,
        IMAGERY,
        lambda trial: trial.measure_throughput(kind, {"INPUT": trial.imagery}, **settings),
    )


def _make_method_row(name: str) -> Row:
    slow = {"knn", "svm", "pnn", "artmap", "associativememory", "cnn", "rbfnetwork"}
    fast = {"minimumdistance", "maximumlikelihood", "perceptron", "decisiontree", "kmeans"}
    unused = [*FOLDS] * (name in CLUSTERERS) + [*CLASSES] * (name == "art")
    return Row(
        SMALL_MEGAPIXELS
        if name in slow
        else LARGE_MEGAPIXELS
        if name in fast
        else MEDIUM_MEGAPIXELS,
        {title: case for title, case in CASES.items() if title not in unused},
        partial(_train_and_map, name),
    )


_RULES = {"RULES": "@3 < 0.8 * @2: 1; @3 > 1.2 * @1: 2; else 3", "LEGENDS": [[]]}
ROWS = {name: _make_method_row(name) for name in CLASSIFIERS | CLUSTERERS} | {
    "prepareimagery": _make_imagery_row("prepare", MEDIUM_MEGAPIXELS),
    "extractsamples": Row(
        LARGE_MEGAPIXELS,
        IMAGERY | CLASSES,
        lambda it: it.measure_seconds("extract", it.training_inputs, {"OUTPUT": ""}),
    ),
    "texture": _make_imagery_row("texture", MEDIUM_MEGAPIXELS, BANDS="3"),
    "indices": _make_imagery_row("indices", LARGE_MEGAPIXELS, RED="2", NIR="3"),
    "reduce": _make_imagery_row("reduce", MEDIUM_MEGAPIXELS, COMPONENTS=3),
    "rules": Row(
        LARGE_MEGAPIXELS,
        IMAGERY,
        lambda it: it.measure_throughput("rules", {"INPUT": it.imagery} | _RULES),
    ),
    "segment": _make_imagery_row("segment", MEDIUM_MEGAPIXELS),
    "audittraining": Row(
        SMALL_MEGAPIXELS,
        IMAGERY | CLASSES,
        lambda it: it.measure_seconds("audit", it.training_inputs, {"OUTPUT_FINDINGS": ""}),
    ),
    "mrf": Row(
        SMALL_MEGAPIXELS,
        MAPS | PROBABILITIES,
        lambda it: it.measure_throughput(
            "mrf", {"INPUT": it.get_classifier_output("OUTPUT_PROBABILITIES")}
        ),
    ),
    "majority": Row(
        LARGE_MEGAPIXELS, MAPS, lambda it: it.measure_throughput("majority", {"INPUT": it.map})
    ),
    "labelclusters": Row(
        LARGE_MEGAPIXELS,
        MAPS | PROBABILITIES | REPORT,
        lambda it: it.measure_throughput("labelclusters", {"INPUT": it.map, "TRAINING": it.areas}),
    ),
    "assessaccuracy": Row(
        LARGE_MEGAPIXELS,
        MAPS | REPORT,
        lambda it: it.measure_throughput(
            "assess", {"INPUT": it.map, "REFERENCE_RASTER": it.map}, ""
        ),
    ),
    "designsample": Row(
        LARGE_MEGAPIXELS,
        MAPS | REPORT,
        lambda it: it.measure_throughput("designsample", {"INPUT": it.map}, ""),
    ),
    "comparemaps": Row(
        LARGE_MEGAPIXELS,
        MAPS | REPORT,
        lambda it: it.measure_throughput("comparemaps", {"INPUT": it.map, "SECOND": it.map}),
    ),
}


def run_row(name: str, scale: float) -> tuple[dict[str, Figures], float]:
    """Each case's figures, and this process's peak megabytes."""
    row, cells = ROWS[name], {}
    with create_scratch_directory() as directory:
        for title, case in row.cases.items():
            side = compute_side(row.megapixels * scale * case.pixel_fraction)
            cells[title] = row.cell(Trial(case, side, Path(directory)))
    return cells, get_peak_megabytes(os.getpid())


def _format_figures(cells: Mapping[str, Figures], titles: list[str], kind: str) -> list[str]:
    figures = (cells.get(title, {}).get(kind) for title in titles)
    return [
        "" if figure is None else f"{figure:.0f}" if figure >= 9.95 else f"{figure:#.2g}"
        for figure in figures
    ]


def main() -> None:
    options = report.create_parser(__doc__, ROWS).parse_args()
    print(report.describe_machine(), f"Scale: {options.scale:g}.")
    # Rows are forked from a server that starts as a worker does, and imports only once.
    os.environ.update(build_engine_environment())
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"{__package__}.accuracy", "numba", "matplotlib.figure"])
    mapping = [title for title, case in CASES.items() if not case.folds]
    learning, training_rows = [title for title, case in CASES.items() if not case.outputs], {}

    print("\nMillion pixels a second, file to file:")
    report.print_heading("Algorithm", "Mpx", *mapping, "MB")
    for name in options.names:
        with ProcessPoolExecutor(1, context) as process:
            cells, peak = process.submit(run_row, name, options.scale).result()
        if any(rates := _format_figures(cells, mapping, "rate")):
            megapixels = compute_side(ROWS[name].megapixels * options.scale) ** 2 / 1e6
            report.print_row(f"`{name}`", f"{megapixels:.1f}", *rates, f"{peak:.0f}")
        if any(seconds := _format_figures(cells, learning, "seconds")):
            training_rows[name] = seconds

    print("\nSeconds to sample and train:")
    report.print_heading("Algorithm", *learning)
    for name, seconds in training_rows.items():
        report.print_row(f"`{name}`", *seconds)
    print(NOTES)


if __name__ == "__main__":
    main()
