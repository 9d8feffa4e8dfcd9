"""Selection of the CPU or a CUDA GPU."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import TypeVar

from ..errors import ThematicaError
from ..parameters import define_parameter

Result = TypeVar("Result")

# Loading torch and starting CUDA take about half of this.
_MIN_CPU_SECONDS_FOR_GPU = 6
# The approximate throughput of one core, in the kernels that can run on a GPU.
_CORE_FLOPS_PER_SECOND = 1e11


@dataclass
class DeviceOptions:
    """The DEVICE parameter. Raises ThematicaError for cuda if no GPU is usable."""

    device: str = define_parameter(
        "DEVICE",
        str,
        "Device",
        "auto",
        "cuda uses an NVIDIA GPU, through torch, to train the MLP and CNN and to map with them, "
        "the SVM, PNN and RBF network, and to run a pretrained encoder. auto does so if there is "
        "one and the job is large enough to gain.",
        options=("auto", "cpu", "cuda"),
    )

    def __post_init__(self) -> None:
        if self.device == "cuda" and (reason := _get_cuda_unavailable_reason()):
            raise ThematicaError(f"DEVICE is cuda, but {reason}; set it to auto or cpu.")


def uses_cuda(requested_device: str, flop_count: float, thread_count: int) -> bool:
    """Return whether a task of `flop_count` floating-point operations runs on the GPU."""
    exceeds_threshold = (
        flop_count / _CORE_FLOPS_PER_SECOND / thread_count > _MIN_CPU_SECONDS_FOR_GPU
    )
    return flop_count > 0 and (
        requested_device == "cuda"
        or (requested_device == "auto" and exceeds_threshold and not _get_cuda_unavailable_reason())
    )


def retry_on_out_of_memory(
    function: Callable[[int], Result], batch_size: int, min_batch_size: int
) -> tuple[Result, int]:
    """Return `function(batch_size)` and the size, halving it after each GPU out-of-memory error."""
    while True:
        try:
            return function(batch_size), batch_size
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
        if batch_size <= min_batch_size:
            raise ThematicaError("The GPU has too little free memory; set DEVICE to cpu.")
        batch_size = max(batch_size // 2, min_batch_size)


@cache
def _get_cuda_unavailable_reason() -> str:
    # Check for the driver first, since importing torch takes a second.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "this computer has no NVIDIA driver"
    if find_spec("torch") is None:
        return "torch is not installed"
    import torch

    if not torch.cuda.is_available():
        return "torch finds no GPU (is it a build without CUDA?)"
    # By default, cuDNN uses a 10-bit mantissa (TF32) and nondeterministic algorithms.
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = False, True
    return ""
