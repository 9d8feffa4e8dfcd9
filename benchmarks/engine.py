"""``python engine.py JOB`` runs a job, given as JSON, eight times, and prints what it took as JSON.

It needs Linux, and a process of its own that starts with the worker's environment.
"""

import json
import os
import random
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from thematica.core.jobs.run import run_job

CLOCKS = time.perf_counter, time.process_time, time.thread_time
CORES = sorted(os.sched_getaffinity(0))


def time_job(job: dict[str, Any], threads: int) -> list[float]:
    """Seconds by the clock, of processor time, and of processor time in this thread."""
    for output in job["outputs"].values():
        Path(output).unlink(missing_ok=True)
    for task in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):  # It has just ended.
            os.sched_setaffinity(int(task.name), CORES[:threads])
    starts = [clock() for clock in CLOCKS]
    run_job(job | {"settings": job["settings"] | {"THREADS": threads}})
    return [clock() - start for clock, start in zip(CLOCKS, starts, strict=True)]


def measure_gil_fraction(work: Callable[[], object]) -> float:
    """Return the fraction of the work's processor time, on one core, in which it holds the GIL.

    This thread sleeps, and interrupts the work whenever it wakes. A sleep causes one voluntary
    context switch, and a second one if it ends with the GIL taken.
    """

    def run_at_idle_priority() -> None:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        work()

    def read_counters() -> tuple[int, float]:
        switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        return switches, time.process_time() - time.thread_time()

    os.sched_setaffinity(0, CORES[:1])
    free = locked = 0.0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_at_idle_priority)
        while not running.done():
            switches, start = read_counters()
            # A fixed sleep would fall in step with the blocks.
            time.sleep(random.uniform(0.0005, 0.002))
            later, end = read_counters()
            if later > switches + 1:
                locked += end - start
            else:
                free += end - start
        running.result()
    return locked / (locked + free)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    time_job(job, 2)  # This loads the code.
    single, dual = map(
        min, zip(*((time_job(job, 1), time_job(job, 2)) for _ in range(3)), strict=True)
    )
    print(json.dumps([single[0], *dual, measure_gil_fraction(lambda: time_job(job, 1))]))
