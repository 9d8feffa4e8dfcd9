"""Times the whole qgis_process command beside its peers, and prints a Markdown table."""

from pathlib import Path

from . import assessment, clustering, decoding, features, majority, objects, report, rules
from .command import Usage, compute_median, measure_idle, run_classifier, warm_cache
from .paths import SAMPLE, MissingData, create_scratch_directory
from .peers import MissingPeer, Peer, Trial
from .scenes import compute_side
from .tasks import MEMORY_TARGET_MEGABYTES, SMALL_JOB_TARGET_SECONDS, TASKS, Task

COLUMNS = (
    *("Task", "Mpx", "Seconds", "Mpx/s", "MB above idle"),
    *("Peer", "Peer's seconds", "Peer's Mpx/s", "Ratio", "Target", "Met", "Same labels"),
)
NOTES = """
Ratio is the peer's time over the plugin's. The plugin's time is the whole command's; a peer's is
its training and mapping, without starting Python or GRASS's import and export. GRASS uses one
thread. A peer on a crop has its mapping time, but not its training time, scaled to the whole
scene. Memory is the peaks of QGIS and its worker, summed."""


def run_task(name: str, task: Task, scale: float, threads: int) -> None:
    scene, training = task.scene(compute_side(task.megapixels * scale)), task.training()
    with create_scratch_directory() as directory:
        trial = Trial(scene, training, Path(directory), threads, scale)
        output = trial.directory / task.output
        warm_cache(scene.path)
        settings = {**task.settings, "THREADS": threads, "OUTPUT": output}
        settings |= task.files(scene, trial.directory) if task.files else {}
        if task.supervised:
            usage = run_classifier(task.algorithm, [scene.path], training, settings)
        else:
            usage = task.run(task.algorithm, [scene.path], settings)
        plugin_cells = _format_plugin_cells(name, scene.side**2, usage)
        for peer, target in task.targets:
            try:
                report.print_row(
                    *plugin_cells, *_format_peer_cells(peer, target, trial, usage, output)
                )
            except MissingPeer as reason:
                report.print_row(*plugin_cells, f"skipped: {reason}", *[""] * 6)
    if not task.targets:
        met = usage.megabytes - measure_idle().megabytes < MEMORY_TARGET_MEGABYTES
        report.print_row(
            *plugin_cells,
            "",
            "",
            "",
            "",
            f"under {MEMORY_TARGET_MEGABYTES} MB",
            _format_target_status(met),
            "",
        )


def run_small_job(threads: int) -> None:
    bands, training = sorted(SAMPLE.glob("band*.tif")), SAMPLE / "polygons.gpkg"
    runs = []
    for _ in range(5):
        with create_scratch_directory() as directory:
            settings = {"THREADS": threads, "OUTPUT": Path(directory, "map.tif")}
            runs.append(run_classifier("maximumlikelihood", bands, training, settings))
    usage = compute_median(runs)
    extra = usage.seconds - measure_idle().seconds
    report.print_row(
        *_format_plugin_cells("small (median of 5)", 489 * 443, usage),
        *("idle `qgis_process`", f"{measure_idle().seconds:.2f}", "", f"{extra:+.2f} s"),
        *(
            f"within {SMALL_JOB_TARGET_SECONDS} s",
            _format_target_status(extra <= SMALL_JOB_TARGET_SECONDS),
            "",
        ),
    )


def _format_plugin_cells(name: str, pixels: int, usage: Usage) -> list[str]:
    return [
        name,
        f"{pixels / 1e6:.1f}",
        f"{usage.seconds:.2f}",
        f"{pixels / 1e6 / usage.seconds:.3g}",
        f"{usage.megabytes - measure_idle().megabytes:.0f}",
    ]


def _format_peer_cells(
    peer: Peer, target: float, trial: Trial, usage: Usage, output: Path
) -> list[str]:
    timing = peer.run(trial)
    seconds = timing.scale_to_scene(trial.scene)
    crop = f", on a {timing.side**2 / 1e6:.3g} Mpx crop" if timing.side < trial.scene.side else ""
    return [
        peer.name + crop,
        f"{seconds:.2f}",
        f"{trial.scene.side**2 / 1e6 / seconds:.3g}",
        f"{seconds / usage.seconds:.2f}×",
        f"{target:.2g}×",
        _format_target_status(seconds / usage.seconds >= target),
        report.format_agreement(output, timing.labels, timing.side) if timing.labels else "",
    ]


def _format_target_status(met: bool) -> str:
    return "yes" if met else "**no**"


def main() -> None:
    groups = decoding, features, majority, assessment, clustering, rules, objects
    tasks = TASKS | {name: task for group in groups for name, task in group.TASKS.items()}
    parser = report.create_parser(__doc__, ["small", *tasks])
    parser.add_argument("--threads", type=int, default=report.CORES, help="default: every core")
    options = parser.parse_args()
    print(report.describe_machine(), f"Threads: {options.threads}. Scale: {options.scale:g}.")
    report.print_heading(*COLUMNS)
    for name in options.names:
        try:
            if name == "small":
                run_small_job(options.threads)
            else:
                run_task(name, tasks[name], options.scale, options.threads)
        except MissingData as reason:
            report.print_row(name, f"skipped: {reason}", *[""] * (len(COLUMNS) - 2))
    print(NOTES)


if __name__ == "__main__":
    main()
