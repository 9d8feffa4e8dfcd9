"""The environment variables with which a process runs the engine at full speed."""

from __future__ import annotations

import os


def build_engine_environment() -> dict[str, str]:
    """Return this process's environment, with single-threaded BLAS and tuned allocation."""
    environment = dict(os.environ)
    # The engine's own threads are faster with one BLAS thread each.
    for library in ("OPENBLAS", "MKL", "OMP"):
        environment[f"{library}_NUM_THREADS"] = "1"
    environment["VECLIB_MAXIMUM_THREADS"] = "1"
    # glibc would return each block's arrays to the system, and then fault them in again.
    environment.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 << 20))
    environment.setdefault("MALLOC_TRIM_THRESHOLD_", str(128 << 20))
    return environment
