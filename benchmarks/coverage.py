"""How often the 95% interval of each class's area holds its true area, over many samples.

The truth is the North Carolina land-cover map. The map under test is the truth moved by two
pixels, so its errors lie along boundaries, and its classes are the strata.
"""

from pathlib import Path

import numpy as np
from osgeo import gdal

from thematica.core.accuracy.design import SamplingDesign
from thematica.core.accuracy.estimates import StratifiedEstimator
from thematica.core.accuracy.planning import draw_ranks

from .paths import find_public_file

POINT_COUNT, SAMPLE_COUNT = 500, 2000


def measure_coverage(path: Path, samples: int = SAMPLE_COUNT) -> dict[int, tuple[float, float]]:
    """For each class code, its true share of the map and the share of intervals that hold it."""
    dataset = gdal.Open(str(path))
    codes, nodata = dataset.ReadAsArray(), dataset.GetRasterBand(1).GetNoDataValue()
    truth, mapped = codes[2:, 2:].ravel(), codes[:-2, :-2].ravel()
    valid = (truth != nodata) & (mapped != nodata)
    truth, mapped = truth[valid], mapped[valid]
    classes = np.unique(truth)
    members = [truth[mapped == code] for code in classes]
    pixels = np.array([len(stratum_codes) for stratum_codes in members])
    points = np.minimum(POINT_COUNT, pixels)
    stratum, all_points = np.repeat(np.arange(len(classes)), points), np.ones(points.sum(), bool)
    design = SamplingDesign(
        "", list(map(str, classes)), pixels, pixels * 1.0, stratum, all_points * 1.0
    )
    estimator, rng = StratifiedEstimator(design, all_points, all_points), np.random.default_rng(0)
    true_fractions, covered_counts = (
        np.mean(truth == classes[:, None], axis=1),
        np.zeros(len(classes)),
    )
    for _ in range(samples):
        ranks = draw_ranks(pixels, points, rng)
        sampled_codes = np.concatenate(
            [stratum_codes[index] for stratum_codes, index in zip(members, ranks, strict=True)]
        )
        estimates, margins = np.transpose(
            [estimator.estimate_ratio(sampled_codes == code) for code in classes]
        )
        covered_counts += np.abs(estimates - true_fractions) <= margins
    return {
        int(code): (true_fractions[index], covered_counts[index] / samples)
        for index, code in enumerate(classes)
    }


if __name__ == "__main__":
    print("| Class | Share of the map | Coverage |\n|---|---|---|")
    for code, (fraction, coverage) in measure_coverage(
        find_public_file("nc_landsat7/strata.tif")
    ).items():
        print(f"| {code} | {fraction:.2%} | {coverage:.1%} |")
