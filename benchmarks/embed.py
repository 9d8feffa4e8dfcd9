"""`embed` beside the same network run plainly in float32, in processor time on one thread."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from thematica.core.features.pretrained.files import locate_encoder
from thematica.core.features.pretrained.network import load_encoder
from thematica.core.operations.embed import embed_imagery
from thematica.core.options.pretrained import EmbedOptions
from thematica.core.raster.source import RasterSource, configure_gdal

from .blocks import read_raster
from .command import measure_idle, run_command
from .paths import create_scratch_directory
from .report import CORES, create_parser, describe_machine, print_heading, print_row
from .scenes import Scene, compute_side, get_landsat_scene

_WINDOW_SIZE = 448
# The image's scale factors, and the stride of the windows.
PLAIN_RUNS = {
    "1× and 2×, a quarter overlap": ((1, 2), 336),
    "`embed`'s 0.5× and 1.4×, a quarter overlap": ((0.5, 1.4), 336),
    "1× alone, no overlap": ((1,), 448),
}
EMBED_RUNS = {
    "`embed`": EmbedOptions(thread_count=1),
    "`embed PRECISION=float32`": EmbedOptions(thread_count=1, precision="float32"),
    "`embed TOKEN_SIZES=7,28`": EmbedOptions(thread_count=1, token_sizes="7,28"),
}


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def encode_plainly(
    model: torch.nn.Module, scene: Scene, scales: Sequence[float], stride: int
) -> None:
    """Compute the tokens of three bands in windows, and discard them."""
    image = torch.from_numpy(read_raster(scene.path, scene.side)[None, :3] / np.float32(4000))
    for scale in scales:
        scaled = torch.nn.functional.interpolate(image, scale_factor=scale, mode="bilinear")
        window_count = max(0, math.ceil((scaled.shape[-1] - _WINDOW_SIZE) / stride)) + 1
        for row, col in product(range(0, window_count * stride, stride), repeat=2):
            window = scaled[..., row : row + _WINDOW_SIZE, col : col + _WINDOW_SIZE]
            if min(window.shape[2:]) >= 14:
                with torch.inference_mode():
                    model(window)


def main() -> None:
    scale = create_parser(__doc__, ()).parse_args().scale
    configure_gdal()
    torch.set_num_threads(1)
    scene, files = get_landsat_scene(compute_side(1.5 * scale)), locate_encoder()
    megapixels, seconds = scene.side**2 / 1e6, {}
    print(f"{describe_machine()} The scene has {megapixels:.1f} Mpx.")
    with create_scratch_directory() as directory:
        output_path, sources = Path(directory, "features.tif"), [RasterSource(str(scene.path))]
        for name, options in EMBED_RUNS.items():
            load_encoder(files, "cpu", options.precision)
            seconds[name] = measure_seconds(
                partial(
                    embed_imagery, sources, output_path=output_path, options=options, device="cpu"
                )
            )
        model = AutoModel.from_pretrained(str(files.directory))
        for name, (scales, stride) in PLAIN_RUNS.items():
            seconds[f"Plain: {name}"] = measure_seconds(
                partial(encode_plainly, model, scene, scales, stride)
            )
        print_heading("Run", "Seconds for 1 Mpx", "Relative to `embed`")
        for name, duration in seconds.items():
            print_row(name, f"{duration / megapixels:.1f}", f"{duration / seconds['`embed`']:.2f}×")
        usage = run_command("embed", [scene.path], {"OUTPUT": output_path, "DEVICE": "cpu"})
    print(
        f"\nOn {CORES} threads, the whole `qgis_process` command takes "
        f"{usage.megabytes - measure_idle().megabytes:.0f} MB above idle."
    )


if __name__ == "__main__":
    main()
