from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

from thematica.core.model.block_predictor import ModelPredictor
from thematica.core.options.mrf import PottsOptions
from thematica.core.raster.blocks import Block
from thematica.core.raster.grid import Window
from thematica.core.smoothing.edge_weights import EdgeWeights
from thematica.core.smoothing.lattice import compute_neighbor_weights
from thematica.core.smoothing.mrf_predictor import MrfPredictor
from thematica.core.smoothing.potts import PottsSolver

from ...support.engine import open_band_stack, train_scene_model


def make_probabilities(shape, classes=3, seed=0, sharpness=1.5):
    rng = np.random.default_rng(seed)
    return softmax(rng.normal(0, sharpness, (classes, *shape)), axis=0).astype(np.float32)


def iter_neighbor_pairs(valid, neighbor_count):
    """Yield (pixel, neighbor, weight) for each pair, once from each side."""
    for pixel, (offset, weight) in product(
        np.argwhere(valid), compute_neighbor_weights(neighbor_count).items()
    ):
        neighbor = pixel + offset
        if (neighbor >= 0).all() and (neighbor < valid.shape).all() and valid[tuple(neighbor)]:
            yield tuple(pixel), tuple(neighbor), weight


def compute_energy(labels, probabilities, valid, beta, neighbor_count):
    """Return the Potts energy of (height, width, ...) labels."""
    total = sum(
        -np.log(probabilities[(labels[tuple(index)], *index)].clip(1e-3))
        for index in np.argwhere(valid)
    )
    return total + sum(
        beta * w * (labels[i] != labels[j]) / 2
        for i, j, w in iter_neighbor_pairs(valid, neighbor_count)
    )


COMPILED_PIXEL_COUNT = 10**9


def solve_labels(probabilities, valid=None, seed=0, pixel_count=0, **options):
    valid = np.ones(probabilities.shape[1:], bool) if valid is None else valid
    return PottsSolver(PottsOptions(**options), seed, pixel_count).solve_labels(
        probabilities, valid
    )


def test_window_weights_fall_with_distance_and_add_up_to_eight():
    assert sorted(compute_neighbor_weights(4)) == [(-1, 0), (0, -1), (0, 1), (1, 0)]
    for neighbor_count in (8, 24, 48, 80, 120):
        assert len(compute_neighbor_weights(neighbor_count)) == neighbor_count
        assert sum(compute_neighbor_weights(neighbor_count).values()) == pytest.approx(8)
    assert compute_neighbor_weights(48)[0, 3] == pytest.approx(
        compute_neighbor_weights(48)[1, 0] / 9
    )


@pytest.mark.parametrize(
    ("neighbor_count", "pixel_count"), [(4, 0), (8, 0), (8, COMPILED_PIXEL_COUNT), (24, 0)]
)
def test_mean_field_is_the_fixed_point_iteration(neighbor_count, pixel_count):
    probabilities, valid = (
        make_probabilities((7, 9)),
        np.random.default_rng(1).random((7, 9)) > 0.15,
    )
    prior = probabilities.clip(1e-3)
    expected = prior / prior.sum(axis=0)
    for _ in range(4):
        field = np.zeros(probabilities.shape)
        for i, j, weight in iter_neighbor_pairs(valid, neighbor_count):
            field[:, i[0], i[1]] += 0.7 * weight * expected[:, j[0], j[1]]
        damping = 0.3 * (neighbor_count == 4)
        expected = damping * expected + (1 - damping) * softmax(np.log(prior) + field, axis=0)
    labels, beliefs = solve_labels(
        probabilities, valid, 0, pixel_count, beta=0.7, sweep_count=4, neighbor_count=neighbor_count
    )
    np.testing.assert_allclose(beliefs[:, valid], expected[:, valid], atol=1e-5)
    assert np.array_equal(labels[valid], expected.argmax(axis=0)[valid])


@pytest.mark.parametrize("neighbor_count", [4, 8, 24])
@pytest.mark.parametrize("seed", range(3))
def test_icm_never_raises_the_energy_and_ends_in_a_local_minimum(neighbor_count, seed):
    probabilities, valid = (
        make_probabilities((9, 11), 4, seed),
        np.random.default_rng(9).random((9, 11)) > 0.1,
    )
    steps = [probabilities.argmax(axis=0)] + [
        solve_labels(
            probabilities,
            valid,
            solver="icm",
            sweep_count=sweep_count,
            neighbor_count=neighbor_count,
        )[0]
        for sweep_count in (1, 2, 3, 4, 20)
    ]
    energies = compute_energy(np.dstack(steps), probabilities, valid, 1, neighbor_count)
    assert (np.diff(energies) <= 1e-4).all() and energies[-1] < energies[0] - 10
    alternatives = np.repeat(steps[-1][:, :, None], 4 * valid.sum(), axis=2)
    for index, (pixel, label) in enumerate(product(np.argwhere(valid), range(4))):
        alternatives[(*pixel, index)] = label
    assert (
        compute_energy(alternatives, probabilities, valid, 1, neighbor_count).min()
        >= energies[-1] - 1e-4
    )


@pytest.mark.parametrize("neighbor_count", [4, 8])
def test_annealing_reaches_the_optimum_that_icm_misses(neighbor_count):
    valid, missed = np.ones((3, 3), bool), 0
    all_labelings = np.indices((3,) * 9).reshape(3, 3, -1)
    for seed in range(8):
        probabilities = make_probabilities((3, 3), seed=seed)
        min_energy = compute_energy(all_labelings, probabilities, valid, 0.6, neighbor_count).min()
        options = {"beta": 0.6, "neighbor_count": neighbor_count}
        annealed = solve_labels(probabilities, solver="annealing", sweep_count=300, **options)[0]
        assert compute_energy(annealed, probabilities, valid, 0.6, neighbor_count) == pytest.approx(
            min_energy, abs=1e-4
        )
        greedy = solve_labels(probabilities, solver="icm", **options)[0]
        missed += (
            compute_energy(greedy, probabilities, valid, 0.6, neighbor_count) > min_energy + 1e-3
        )
    assert missed


@pytest.mark.parametrize(
    ("solver", "pixel_count"),
    [("meanfield", 0), ("meanfield", COMPILED_PIXEL_COUNT), ("icm", 0), ("annealing", 0)],
)
@pytest.mark.parametrize("neighbor_count", [4, 8, 24])
def test_a_window_with_its_halo_matches_the_full_grid(solver, pixel_count, neighbor_count):
    potts = PottsSolver(PottsOptions(2, solver, neighbor_count, sweep_count=3), 5, pixel_count)
    probabilities, valid = make_probabilities((101, 103), sharpness=0.3), np.ones((101, 103), bool)
    full_result, radius = potts.solve_labels(probabilities, valid), potts.influence_radius
    view = slice(47 - radius, 54 + radius), slice(49 - radius, 55 + radius)
    view_result = potts.solve_labels(
        probabilities[:, view[0], view[1]], valid[view], (47 - radius, 49 - radius)
    )
    for actual, expected in zip(view_result, full_result, strict=True):
        assert np.array_equal(
            actual[..., radius:-radius, radius:-radius], expected[..., 47:54, 49:55]
        )


@pytest.mark.parametrize("solver", ["meanfield", "icm", "annealing"])
def test_neighbours_overrule_a_probability_of_zero_unless_beta_is_zero(solver):
    probabilities = np.zeros((2, 9, 9), np.float32)
    probabilities[0], probabilities[:, 4, 4] = 1, (0, 1)
    assert not solve_labels(probabilities, solver=solver)[0].any()
    assert solve_labels(probabilities, solver=solver, beta=0)[0].sum() == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (37, 1), (2, 3), (45, 70)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sweep_count": 1},
        {"beta": 0},
        {"beta": 10, "min_probability": 1e-12, "sweep_count": 3},
        {"min_probability": 0.1},
    ],
)
def test_compiled_mean_field_agrees_with_numpys(shape, options):
    pytest.importorskip("thematica.core.kernels.compiled.mean_field")
    probabilities, valid = (
        make_probabilities(shape, 5),
        np.random.default_rng(2).random(shape) < 0.9,
    )
    probabilities[probabilities < 0.02], probabilities[:, ~valid] = 0, np.nan
    labels, beliefs = solve_labels(
        probabilities, valid, pixel_count=COMPILED_PIXEL_COUNT, **options
    )
    expected_labels, expected = solve_labels(probabilities, valid, **options)
    np.testing.assert_allclose(beliefs[:, valid], expected[:, valid], atol=1e-3)
    assert np.array_equal(labels[valid], expected_labels[valid])


def test_compiled_mean_field_agrees_with_numpys_across_edges(scene):
    pytest.importorskip("thematica.core.kernels.compiled.mean_field")
    stack, probabilities = open_band_stack(scene.raster), make_probabilities((48, 60), 3)
    affinity = EdgeWeights.from_stack(stack, 1).build_affinity(stack.grid.window)
    valid = np.random.default_rng(2).random((48, 60)) < 0.9
    expected, actual = (
        PottsSolver(PottsOptions(sweep_count=3), 0, pixel_count).solve_labels(
            probabilities, valid, (0, 0), affinity
        )[1]
        for pixel_count in (0, COMPILED_PIXEL_COUNT)
    )
    np.testing.assert_allclose(actual[:, valid], expected[:, valid], atol=1e-4)


@pytest.mark.parametrize("solver", ["meanfield", "icm", "annealing"])
def test_sparse_prediction_matches_the_full_block(scene, solver):
    stack, potts = (
        open_band_stack(scene.raster),
        PottsSolver(PottsOptions(solver=solver, sweep_count=2)),
    )
    base_predictor = ModelPredictor(train_scene_model(scene, "maximumlikelihood").predictor)
    smoothed, window = MrfPredictor(base_predictor, potts, stack.grid), Window(5, 3, 50, 40)
    block, index = (
        Block(window, stack.read_window(window, smoothed.halo)),
        np.array([0, 49, 1025, 1999]),
    )
    full_result, sparse_result = (
        smoothed.predict_block(block, indices, True) for indices in (None, index)
    )
    assert np.array_equal(sparse_result.labels, full_result.labels[index])
    np.testing.assert_allclose(
        sparse_result.probabilities, full_result.probabilities[:, index], rtol=1e-3
    )
