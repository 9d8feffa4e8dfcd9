import numpy as np
import pytest

from thematica.benchmarks.coverage import measure_coverage
from thematica.core.accuracy.design import SamplingDesign
from thematica.core.accuracy.estimates import StratifiedEstimator
from thematica.core.accuracy.misclassified import ErrorReservoir
from thematica.core.accuracy.planning import allocate_points
from thematica.core.feedback import Feedback
from thematica.core.legend import MapClass
from thematica.core.raster.grid import Grid

from ...support import public


def test_intervals_cover_the_true_area_of_common_classes():
    results = measure_coverage(public.get_scene_directory("nc_landsat7") / "strata.tif").values()
    coverages = [coverage_rate for fraction, coverage_rate in results if fraction > 0.05]
    assert len(coverages) == 4 and all(0.93 <= coverage_rate <= 0.97 for coverage_rate in coverages)


def test_a_stratum_with_one_point_gives_an_estimate_but_no_interval():
    sizes, all_points = np.array([300.0, 100.0]), np.ones(3, bool)
    design = SamplingDesign("", ["a", "b"], sizes, sizes, np.array([0, 0, 1]), np.ones(3))
    fraction, margin = StratifiedEstimator(design, all_points, all_points).estimate_ratio(
        np.array([1, 0, 1])
    )
    assert fraction == pytest.approx(0.625) and np.isnan(margin)


@pytest.mark.parametrize("seed", range(20))
def test_allocation_keeps_its_total_and_bounds_and_is_otherwise_proportional(seed):
    rng = np.random.default_rng(seed)
    pixels = np.append(10 ** rng.uniform(0, 6, 7), 1e5).astype(int)
    points = allocate_points(900, pixels / pixels.sum(), 30, pixels)
    assert points.sum() == 900 and (points <= pixels).all()
    assert (points >= np.minimum(30, pixels)).all()
    unbounded_mask = points > 30
    assert points[unbounded_mask] == pytest.approx(
        pixels[unbounded_mask] * points[unbounded_mask].sum() / pixels[unbounded_mask].sum(),
        abs=1.5,
    )


def test_error_reservoir_is_independent_of_block_order():
    tables, classes = [], [MapClass(1, "a"), MapClass(2, "b")]
    for blocks in (np.arange(900)[None], np.arange(900).reshape(30, 30)[::-1]):
        errors = ErrorReservoir(50)
        for pixels in blocks:
            errors.add_errors(pixels, pixels % 2, pixels * 0, pixels * 0)
        grid = Grid(30, 30, (0, 1, 0, 0, 0, -1), "")
        tables.append(list(errors.build_table(classes, [], grid, Feedback()).rows))
    assert tables[0] == tables[1] and len(tables[0]) == 50
