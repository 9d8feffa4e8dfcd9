"""Wall time and peak memory of whole `qgis_process` commands. Needs Linux's /proc."""

import contextlib
import functools
import os
import re
import shlex
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .paths import ROOT


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    """The peak resident sizes of the command and its descendants, summed."""
    processor_seconds: float = 0.0


def run_classifier(
    algorithm: str, rasters: Sequence[Path], training: Path, settings: Mapping[str, object]
) -> Usage:
    """Run one of the plugin's supervised algorithms, without cross-validation."""
    parameters = {"TRAINING": training, "CLASS_FIELD": "id", "FOLDS": 0, **settings}
    return run_command(algorithm, rasters, parameters)


def run_command(algorithm: str, rasters: Sequence[Path], parameters: Mapping[str, object]) -> Usage:
    """Run any of the plugin's algorithms."""
    inputs = [f"INPUT={raster}" for raster in rasters]
    others = [f"{name}={value}" for name, value in parameters.items()]
    return measure_command(
        ["qgis_process", "run", f"thematica:{algorithm}", "--", *inputs, *others]
    )


@functools.cache
def measure_idle() -> Usage:
    """What `qgis_process` takes to start, load its plugins and run a trivial algorithm."""
    command = ["qgis_process", "run", "native:calculateexpression", "--", "INPUT=1"]
    return compute_median([measure_command(command) for _ in range(5)])


def compute_median(runs: Sequence[Usage]) -> Usage:
    return Usage(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.megabytes for run in runs),
    )


def warm_cache(path: Path) -> None:
    """Read a file into the system's cache, so that whoever runs first does not pay for the disk.

    It is read three times, since the system soon drops pages that were used only once.
    """
    buffer = bytearray(2**24)
    for _ in range(3):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def measure_command(command: Sequence[str]) -> Usage:
    """A run that compiles a kernel is repeated, since that happens once after installing."""
    compiled, usage = _list_kernel_timestamps(), _measure_once(command)
    return usage if _list_kernel_timestamps() == compiled else _measure_once(command)


def _list_kernel_timestamps() -> set[float]:
    """When numba last saved each of its kernels."""
    return {index.stat().st_mtime for index in (ROOT / "core").rglob("*.nbi")}


def _measure_once(command: Sequence[str]) -> Usage:
    peaks = [0.0]
    finished = threading.Event()
    start, processor_start = time.perf_counter(), sum(os.times()[2:4])
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def poll_memory() -> None:
        while not finished.wait(0.02):
            peaks.append(get_peak_megabytes(process.pid))

    watcher = threading.Thread(target=poll_memory, daemon=True)
    watcher.start()
    output, _ = process.communicate()
    seconds = time.perf_counter() - start
    finished.set()
    watcher.join()
    if process.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{output}")
    return Usage(seconds, max(peaks), sum(os.times()[2:4]) - processor_start)


def get_peak_megabytes(pid: int) -> float:
    """Of a process and its descendants. High-water marks let no peak slip between two looks."""
    total = 0.0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
        if peak := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            total += int(peak[1]) * 1024 / 1e6
        command_line = _read_command_line(pid)
        for thread in Path(f"/proc/{pid}/task").iterdir():
            # Until a child has started its own program, it shows its parent's memory.
            started = (
                child_pid
                for child_pid in map(int, _list_children(thread))
                if _read_command_line(child_pid) != command_line
            )
            total += sum(map(get_peak_megabytes, started))
    return total


def _read_command_line(pid: int) -> bytes:
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def _list_children(thread: Path) -> list[str]:
    try:
        return (thread / "children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):  # The thread has just ended.
        return []
