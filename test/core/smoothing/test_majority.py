"""The window mode and the minimum mapping unit, against slow loops and SciPy."""

from collections import Counter
from importlib import import_module

import numpy as np
import pytest
from scipy import ndimage

from thematica.core import limits
from thematica.core.errors import ThematicaError
from thematica.core.kernels import connected_components
from thematica.core.kernels.hashing import hash_positions
from thematica.core.operations.majority import filter_map
from thematica.core.options.majority import MajorityOptions
from thematica.core.raster.source import RasterSource
from thematica.core.smoothing import map_filter
from thematica.core.smoothing.majority import apply_majority_filter
from thematica.core.smoothing.sieve import Sieve

from ...support.files import read_map, write_raster


def make_noisy_map(shape, classes, seed=0, noise=0.4):
    random = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(random.normal(size=(classes, *shape)), (0, 2, 2)).argmax(0)
    return np.where(random.random(shape) < noise, random.integers(0, classes, shape), fields)


def compute_tie_break_keys(shape):
    return hash_positions(*np.indices(shape)).astype(np.int64)


def compute_reference_mode(labels, target_count, source_count, radius, circular):
    result, tie_break_keys = labels.copy(), compute_tie_break_keys(labels.shape)
    span = range(-radius, radius + 1)
    offsets = [(y, x) for y in span for x in span if not circular or y * y + x * x <= radius**2]
    inner = np.s_[radius:-radius, radius:-radius]
    for row, col in np.indices(labels.shape)[(slice(None), *inner)].reshape(2, -1).T:
        neighbors = [
            (labels[row + y, col + x], y * y + x * x, tie_break_keys[row + y, col + x])
            for y, x in offsets
        ]
        neighbors = [item for item in neighbors if item[0] < target_count]
        votes = Counter(item[0] for item in neighbors)
        if neighbors and labels[row, col] < source_count:
            result[row, col] = max(neighbors, key=lambda item: (votes[item[0]], -item[1], item[2]))[
                0
            ]
    return result[inner]


def compute_reference_sieve(labels, min_size, target_count, source_count, diagonal):
    """Sieve a map that has a border of nodata, item component at a time."""
    labels, tie_break_keys = labels.copy(), compute_tie_break_keys(labels.shape)
    structure, first_round = ndimage.generate_binary_structure(2, 1 + diagonal), True
    while True:
        component_keys, rank, pixels = {}, {}, {}
        for label in range(source_count):
            components, count = ndimage.label(labels == label, structure)
            for number in range(1, count + 1):
                coordinates = [tuple(item) for item in np.argwhere(components == number)]
                key = (label, number if len(coordinates) < min_size else 0)
                component_keys |= dict.fromkeys(coordinates, key)
                pixels[key] = coordinates if key[1] else []
                tie_break_key = (
                    tie_break_keys[coordinates[0]]
                    if first_round
                    else max(tie_break_keys[item] for item in coordinates)
                )
                tie_break_keys[components == number] = tie_break_key
                if not key[1]:
                    tie_break_key = compute_tie_break_keys((9, 9))[label, label]
                rank[key] = (
                    label < target_count,
                    min(len(coordinates), min_size),
                    int(tie_break_key),
                )
        target, first_round = {}, False
        for key, coordinates in pixels.items():
            border = Counter()
            for y, x in (np.argwhere(structure) - 1).tolist():
                for neighbor in ((row + y, col + x) for row, col in coordinates):
                    other = component_keys.get(neighbor)
                    if other and other[0] < target_count and rank[other] > rank[key]:
                        border[other] += 1
            if border:
                tie_break_key = {
                    to: (rank[key][2] ^ rank[to][2]) * 0x9E3779B1 % 2**32 for to in border
                }
                target[key] = max((border[to], not to[1], tie_break_key[to], to) for to in border)[
                    3
                ]
        if not target:
            return labels
        for key, end in target.items():
            while end in target:
                end = target[end]
            labels[tuple(np.transpose(pixels[key]))] = end[0]


@pytest.mark.parametrize(
    ("label_count", "target_count", "source_count", "radius", "circular"),
    [(4, 4, 4, 1, False), (5, 3, 4, 1, True), (6, 4, 4, 2, True), (300, 298, 299, 1, False),
     (3, 2, 2, 12, False)],
)  # fmt: skip
def test_majority_filter_matches_a_reference_loop(
    label_count, target_count, source_count, radius, circular
):
    labels = make_noisy_map((36, 41), label_count).astype(np.min_scalar_type(label_count))
    arguments = (target_count, source_count, radius, circular)
    assert np.array_equal(
        apply_majority_filter(labels, *arguments), compute_reference_mode(labels, *arguments)
    )


def test_majority_filter_of_two_classes_matches_scipy_median():
    labels = make_noisy_map((500, 600), 2).astype(np.uint8)
    median = ndimage.median_filter(labels, 5)[2:-2, 2:-2]
    assert np.array_equal(apply_majority_filter(labels, 2, 2, 2), median)


def test_majority_ties_have_no_directional_bias():
    labels = np.tile(np.array([[4, 0, 4], [1, 4, 2], [4, 3, 4]], np.uint8), (60, 60))
    winners = apply_majority_filter(labels, 4, 5, 1)[::3, ::3]
    np.testing.assert_allclose(np.bincount(winners.ravel()) / winners.size, 0.25, atol=0.03)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("min_size", "target_count", "source_count", "diagonal"),
    [(2, 5, 5, False), (9, 4, 4, True), (12, 3, 4, False), (150, 5, 5, False), (5000, 5, 5, True)],
)
def test_sieve_matches_a_reference_loop(compiled, min_size, target_count, source_count, diagonal):
    labels = np.pad(make_noisy_map((40, 45), 5, min_size), 1, constant_values=5)
    backend = (
        import_module("thematica.core.kernels.compiled.connected_components")
        if compiled
        else connected_components
    )
    sieve = Sieve(min_size, 6, target_count, source_count, diagonal, backend)
    expected = compute_reference_sieve(labels, min_size, target_count, source_count, diagonal)
    assert np.array_equal(sieve(labels, (0, 0)), expected)


@pytest.mark.parametrize("seed", range(30))
def test_resolved_pixels_of_a_view_match_the_full_map(seed):
    labels = np.pad(make_noisy_map((90, 90), 4, seed, seed / 40), 1, constant_values=4)
    backend = (
        import_module("thematica.core.kernels.compiled.connected_components")
        if seed % 5
        else connected_components
    )
    sieve = Sieve(3 + seed, 5, 3 + seed % 2, 4, seed % 3 == 0, backend)
    expected, view = sieve(labels, (0, 0))[15:75, 20:80], sieve(labels[15:75, 20:80], (15, 20))
    assert (view < 5).mean() > 0.2 and np.array_equal(view[view < 5], expected[view < 5])


def run_filter(directory, codes, block_shape=None, grid=(), **options):
    result = filter_map(
        RasterSource(write_raster(directory / "in.tif", codes, *grid)),
        output_path=directory / "out.tif",
        options=MajorityOptions(**options),
        block_shape=block_shape,
    )
    return read_map(result.output_path)


@pytest.mark.parametrize(
    "options",
    [
        {"window_size": 7},
        {"window_size": 3, "min_size": 30, "diagonal": True},
        {"window_size": 1, "min_size": 25},
        {
            "window_size": 1,
            "min_size": 1e6,
            "units": "hectares",
            "grid": ((0, 0.3, 0, 70, 0, -0.3), 4326),
        },
    ],
)
def test_blocks_and_threads_do_not_change_the_result(tmp_path, options):
    codes, other_codes = (
        make_noisy_map((150, 170), 5).astype(np.uint8),
        np.array([-1, 0, 7, 300, 70000], "i4"),
    )
    expected = run_filter(tmp_path, codes, thread_count=1, **options)
    assert np.array_equal(
        run_filter(tmp_path, other_codes[codes], (48, 37), **options), other_codes[expected]
    )


@pytest.mark.parametrize("diagonal", [False, True])
def test_no_small_patch_remains_and_no_large_one_changes(tmp_path, diagonal):
    def measure_component_sizes(codes):
        structure = ndimage.generate_binary_structure(2, 1 + diagonal)
        components = [ndimage.label(codes == code, structure)[0] for code in range(6)]
        return sum(np.bincount(item.ravel())[item] * (item > 0) for item in components)

    codes = make_noisy_map((300, 280), 6).astype(np.uint8)
    result = run_filter(tmp_path, codes, (100, 100), window_size=1, min_size=20, diagonal=diagonal)
    assert measure_component_sizes(result).min() >= 20
    assert np.array_equal(
        result[measure_component_sizes(codes) >= 20], codes[measure_component_sizes(codes) >= 20]
    )


def test_sieve_measures_a_thin_line_across_many_blocks(tmp_path, monkeypatch):
    codes = np.zeros((9, 700), np.uint8)
    codes[2, 50:650], codes[6, 50:649] = 1, 2
    result = run_filter(tmp_path, codes, (64, 16), window_size=1, min_size=600)
    assert np.array_equal(result, codes % 2)
    monkeypatch.setattr(limits, "MAX_SIEVE_WINDOW_PIXELS", 1000)
    with pytest.raises(ThematicaError, match="lower MIN_SIZE"):
        run_filter(tmp_path, codes, (64, 16), window_size=1, min_size=600)


def test_sieve_ties_have_no_class_bias():
    labels = np.repeat([[0], [1]], 3, axis=0).repeat(9000, axis=1)
    labels[2:4, 1::3] = 2
    merged = Sieve(3, 4, 3, 3)(np.pad(labels, 1, constant_values=3), (0, 0))[1:-1, 1:-1]
    assert merged[labels == 2].mean() == pytest.approx(0.5, abs=0.03)


def test_memory_limits_do_not_change_the_map(tmp_path, monkeypatch):
    codes, options = (
        make_noisy_map((131, 141), 6, noise=1).astype("u1"),
        {"window_size": 1, "min_size": 40},
    )
    expected = run_filter(tmp_path, codes, **options)
    monkeypatch.setattr(map_filter, "_MAX_VIEW_BYTES", 1)
    monkeypatch.setattr(map_filter, "_MAX_TOTAL_BYTES", 700_000)
    assert np.array_equal(
        run_filter(tmp_path, codes, (65, 70), thread_count=3, **options), expected
    )
