"""Reference texture measures, computed with scikit-image."""

import numpy as np
from scipy.special import entr
from skimage.feature import graycomatrix, graycoprops

# scikit-image's angles turn clockwise, since its rows count downwards.
ANGLES = {"horizontal": 0, "falling": np.pi / 4, "vertical": np.pi / 2, "rising": 3 * np.pi / 4}


def compute_reference_texture(
    gray_image, level_count, window_size, measure_names, direction="all", distance=1
):
    """Return (measures, height, width); nodata (-1) gets an extra level that is then dropped."""
    angles = list(ANGLES.values()) if direction == "all" else [ANGLES[direction]]
    padded = np.pad(
        np.where(gray_image < 0, level_count, gray_image),
        window_size // 2,
        constant_values=level_count,
    )
    sums = np.add.outer(np.arange(level_count), np.arange(level_count))[..., None, None]
    texture = np.full((len(measure_names), *gray_image.shape), np.nan)
    for row, col in np.ndindex(gray_image.shape):
        window = padded[row : row + window_size, col : col + window_size]
        counts = graycomatrix(window, [distance], angles, level_count + 1, symmetric=True)[:-1, :-1]
        counts = counts[..., counts.any(axis=(0, 1, 2))]
        if counts.size:
            probabilities = counts / counts.sum(axis=(0, 1))
            centered_sums = sums - (probabilities * sums).sum(axis=(0, 1))
            rows = np.arange(level_count)[:, None, None, None]
            mean = (probabilities * rows).sum(axis=(0, 1))
            variance = (probabilities * (rows - mean) ** 2).sum(axis=(0, 1))
            # Per-angle measures that scikit-image lacks, or has only since 0.25.
            extra_measures = {
                "mean": mean,
                "variance": variance,
                "std": np.sqrt(variance),
                "entropy": entr(probabilities).sum(axis=(0, 1)),
                "shade": (probabilities * centered_sums**3).sum(axis=(0, 1)),
                "prominence": (probabilities * centered_sums**4).sum(axis=(0, 1)),
            }
            for measure_array, name in zip(texture, measure_names, strict=True):
                values_by_angle = (
                    extra_measures[name]
                    if name in extra_measures
                    else graycoprops(counts, name.replace("asm", "ASM"))
                )
                measure_array[row, col] = values_by_angle.mean()
    return texture
