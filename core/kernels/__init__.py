"""Inner loops on plain arrays, and the choice between their numpy and numba forms."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from functools import cache
from importlib import import_module
from typing import Any

# The amount of work above which a compiled kernel is faster than numpy, counting the time to load
# numba. A key is a module of `compiled`, or `module.function` for a function with its own limit.
WORK_THRESHOLDS: dict[str, float] = {
    "atrous": 200_000_000,  # values × levels so far
    "boundary_tracing": 1_000_000,  # pixels
    "connected_components": 2_000_000,  # pixels
    "connected_components.find_components": 1_000_000,  # pixels, where boundaries are traced too
    "conv_backward": 0,
    "conv_forward": 0,
    "deinterleave": 15_999_999,  # pixels
    "distances": 0,
    "distances.compute_max_choices": 1_000_000,  # weights × pixels
    "distances.compute_overlaps": 20_000,  # categories × inputs
    "distances.recall_patterns": 500_000,  # neurons × states
    "forest_bitslice": 0.4,  # estimated seconds in numpy so far
    "glcm": 3_000_000,  # pixels × bands × directions
    "linear": 360_000_000,  # pixels so far × (bands + classes)
    "mean_field": 1_999_999,  # pixels; the forms differ by rounding, so this affects results
    "region_merging": 400_000,  # pixels
    "shape_descriptors": 10_000,  # objects
    "temporal": 150_000_000,  # pixels × bands × dates
}
_total_work: defaultdict[str, float] = defaultdict(float)


def select_backend(kernel_name: str, work: float = math.inf) -> Any:
    """Return the compiled module of a kernel, or None if the caller should use the numpy form.

    Args:
        kernel_name: A key of `WORK_THRESHOLDS`.
        work: The size of the task, in the unit of that key. At or below the threshold, the result
            is None and numba is not imported. Omit it to use the compiled form at any size.
    """
    if work <= WORK_THRESHOLDS[kernel_name]:
        return None
    return _import_compiled_module(kernel_name.partition(".")[0])


def select_backend_by_total(kernel_name: str, work: float) -> Any:
    """Like `select_backend`, for the total `work` of every such call in this process.

    It suits a kernel that is called on many small pieces, and whose two forms give equal results.
    """
    # Importing numba is most of the cost that a threshold stands for.
    _total_work[kernel_name] += work * (4 if sys.modules.get("numba") else 1)
    return select_backend(kernel_name, _total_work[kernel_name])


# Cached, because callers select a backend for every chunk and a failed import is slow each time.
@cache
def _import_compiled_module(module_name: str) -> Any:
    """Return None if numba is missing, broken or incompatible. Any other failure propagates."""
    try:
        import_module("numba")
    except Exception:
        # A numba that was built for another numpy or llvmlite can raise an exception of any type.
        return None
    try:
        return import_module(f".compiled.{module_name}", __name__)
    except ImportError as error:
        # The kernels use internals of numba and llvmlite that some releases lack.
        if (error.name or "").partition(".")[0] in ("numba", "llvmlite"):
            return None
        raise
