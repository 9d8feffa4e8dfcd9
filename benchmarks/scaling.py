"""Shows how time and memory grow with the job, and depend on the format, as a Markdown table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import report, storage, training
from .command import measure_idle, run_classifier, warm_cache
from .paths import MissingData, create_scratch_directory
from .scenes import MIN_SIDE, compute_side, get_cube_scene, get_landsat_scene, get_sparse_scene

COLUMNS = ("Series", "Case", "Seconds", "Above idle, to first", "MB above idle", "Same labels")
NOTES = """
"Above idle, to first" is a case's time, less an idle `qgis_process`, over the same for the first
case of its series. Memory is the peaks of QGIS and its worker, summed. The training series fit a
model and make no map."""

MEGAPIXELS = 40


@dataclass(frozen=True)
class Case:
    name: str
    rasters: Sequence[Path]
    training: Path
    maps: bool = True
    compared_side: int = 0
    """The side of the square in which the map should match the first of its series."""


def iter_scene_sizes(scale: float) -> Iterator[Case]:
    for factor in (1, 10):
        scene = get_landsat_scene(compute_side(MEGAPIXELS * scale * factor))
        yield Case(f"{scene.side**2 / 1e6:.1f} Mpx", [scene.path], training.get_polygons())


def iter_polygon_counts(scale: float) -> Iterator[Case]:
    scene = get_landsat_scene(compute_side(MEGAPIXELS * scale))
    for count in _list_feature_counts(scale):
        layer = training.get_squares(count, 3, scene.side)
        yield Case(f"{count:,} polygons of 9 pixels", [scene.path], layer, maps=False)


def iter_point_counts(scale: float) -> Iterator[Case]:
    scene = get_landsat_scene(compute_side(MEGAPIXELS * scale))
    for count in _list_feature_counts(scale):
        layer = training.get_lattice_points(count, scene.side)
        yield Case(f"{count:,} points", [scene.path], layer, maps=False)


def iter_training_sizes(scale: float) -> Iterator[Case]:
    scene = get_landsat_scene(compute_side(MEGAPIXELS * scale))
    for width in (scene.side // 89, scene.side // 28):
        layer = training.get_squares(100, width, scene.side)
        yield Case(f"{100 * width**2:,} pixels in 100 polygons", [scene.path], layer, maps=False)


def iter_sparse_extents(scale: float) -> Iterator[Case]:
    for side in (2 * MIN_SIDE, compute_side(40_000 * scale)):
        name = f"2 polygons, {side:,} pixels square"
        yield Case(
            name, [get_sparse_scene(side).path], training.get_corner_polygons(side), maps=False
        )


def iter_band_counts(scale: float) -> Iterator[Case]:
    for bands in (40, 400):
        scene = get_cube_scene(compute_side(4 * scale), bands)
        name = f"{bands} bands, {scene.side**2 / 1e6:.1f} Mpx"
        yield Case(name, [scene.path], training.get_cube_points())


def iter_formats(scale: float) -> Iterator[Case]:
    scene = get_landsat_scene(compute_side(MEGAPIXELS * scale))
    for name, rasters in storage.iter_storage_variants(scene):
        yield Case(name, rasters, training.get_polygons(), compared_side=scene.side)


def _list_feature_counts(scale: float) -> list[int]:
    min_count = max(100, round(10_000 * scale))
    return [min_count, 10 * min_count]


SERIES: dict[str, Callable[[float], Iterator[Case]]] = {
    "size": iter_scene_sizes,
    "polygons": iter_polygon_counts,
    "points": iter_point_counts,
    "pixels": iter_training_sizes,
    "corners": iter_sparse_extents,
    "bands": iter_band_counts,
    "formats": iter_formats,
}


def run_series(name: str, algorithm: str, scale: float, directory: Path) -> None:
    busy_seconds = []
    for index, case in enumerate(SERIES[name](scale)):
        for raster in case.rasters:
            warm_cache(raster)
        output = directory / f"{index}.tif"
        outputs = {"OUTPUT": output} if case.maps else {"OUTPUT_MODEL": output.with_suffix(".thm")}
        usage = run_classifier(algorithm, case.rasters, case.training, outputs)
        busy_seconds.append(usage.seconds - measure_idle().seconds)
        side = case.compared_side
        report.print_row(
            name,
            case.name,
            f"{usage.seconds:.2f}",
            f"{busy_seconds[-1] / busy_seconds[0]:.1f}×",
            f"{usage.megabytes - measure_idle().megabytes:.0f}",
            report.format_agreement(directory / "0.tif", output, side) if side and index else "",
        )


def main() -> None:
    parser = report.create_parser(__doc__, SERIES)
    parser.add_argument("--algorithm", default="minimumdistance", help="default: %(default)s")
    options = parser.parse_args()
    print(report.describe_machine(), f"Algorithm: `{options.algorithm}`. Scale: {options.scale:g}.")
    report.print_heading(*COLUMNS)
    for name in options.names:
        try:
            with create_scratch_directory() as directory:
                run_series(name, options.algorithm, options.scale, Path(directory))
        except MissingData as reason:
            report.print_row(name, f"skipped: {reason}", *[""] * (len(COLUMNS) - 2))
    print(NOTES)


if __name__ == "__main__":
    main()
