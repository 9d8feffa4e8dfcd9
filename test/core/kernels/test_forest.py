import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from thematica.core import kernels
from thematica.core.kernels import forest as forest_module
from thematica.core.kernels.forest import FlatForest, VoteCounter

ensemble = pytest.importorskip("sklearn.ensemble")


@pytest.fixture(params=["numpy", "sliced", "sorted", "traversal"])
def each_kernel(request, monkeypatch, force_backend):
    """Make every VoteCounter use one kernel, regardless of the estimated costs."""
    if request.param == "numpy":
        force_backend("numpy")
        return
    force_backend("numba")
    from thematica.core.kernels.compiled import forest_bitslice

    monkeypatch.setattr(
        forest_bitslice, "_should_bit_slice", lambda *_: request.param != "traversal"
    )
    monkeypatch.setattr(
        forest_bitslice,
        "_should_sort_pixels",
        lambda trees, _: request.param == "sorted" and trees.weight is None,
    )
    monkeypatch.setattr(forest_bitslice, "_MIN_SORT_PIXELS", 1)


def fit_forest(
    bands=4, classes=5, trees=9, samples=300, method="RandomForestClassifier", **settings
):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(samples, bands)).astype(np.float32)
    labels = rng.permutation(samples) % classes
    return getattr(ensemble, method)(trees, random_state=0, **settings).fit(values, labels)


def make_pixels(bands, pixel_count):
    return np.random.default_rng(pixel_count).normal(size=(bands, pixel_count)).astype(np.float32)


def build_vote_counter(forest):
    return VoteCounter(
        FlatForest.from_sklearn(forest.estimators_), forest.n_features_in_, forest.n_classes_
    )


def assert_votes_match_sklearn(forest, pixels):
    expected = np.zeros((forest.n_classes_, pixels.shape[1]), int)
    for tree in forest.estimators_:
        expected[tree.predict(pixels.T).astype(int), np.arange(pixels.shape[1])] += 1
    counter = build_vote_counter(forest)
    votes, labels = counter.count_votes(pixels), counter.predict_labels(pixels)
    assert votes.dtype == labels.dtype == np.uint16
    np.testing.assert_array_equal(votes, expected)
    np.testing.assert_array_equal(labels, expected.argmax(axis=0))


def build_flat_forest(roots, band, threshold, right, label):
    roots, band, right, label = (np.array(a, np.int32) for a in (roots, band, right, label))
    return FlatForest(roots, band, np.array(threshold, np.float32), right, label)


def count_reference_votes(trees, class_count, pixels):
    votes = np.zeros((class_count, pixels.shape[1]), int)
    for i, pixel in enumerate(pixels.T):
        for node in trees.roots:
            while trees.band[node] >= 0:
                left = pixel[trees.band[node]] <= trees.threshold[node]
                node = node + 1 if left else trees.right[node]
            votes[trees.label[node], i] += 1
    return votes


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"method": "ExtraTreesClassifier"},
        {"max_depth": 3},
        {"trees": 1},
        {"trees": 64, "samples": 40},
        {"bands": 1},
        {"bands": 300},
        {"classes": 500, "samples": 1500, "trees": 3},
    ],
    ids=str,
)
def test_votes_match_sklearn_trees(each_kernel, settings):
    forest = fit_forest(**settings)
    assert_votes_match_sklearn(forest, make_pixels(forest.n_features_in_, 5001))


def test_labels_match_sklearn_including_ties(each_kernel):
    forest, pixels = fit_forest(trees=4), make_pixels(4, 3000)
    counter = build_vote_counter(forest)
    ordered = np.sort(counter.count_votes(pixels), axis=0)
    assert np.any(ordered[-1] == ordered[-2])
    np.testing.assert_array_equal(counter.predict_labels(pixels), forest.predict(pixels.T))


@pytest.mark.parametrize("pixel_count", [1, 127, 4095, 4096, 4097, 12_289])
def test_votes_are_correct_at_any_pixel_count(each_kernel, pixel_count):
    assert_votes_match_sklearn(fit_forest(), make_pixels(4, pixel_count))


def test_empty_input_gives_empty_output(each_kernel):
    counter = build_vote_counter(fit_forest())
    assert counter.count_votes(make_pixels(4, 0)).shape == (5, 0)
    assert counter.predict_labels(make_pixels(4, 0)).shape == (0,)


def test_labels_do_not_depend_on_chunk_size(each_kernel, monkeypatch):
    monkeypatch.setattr(forest_module, "_CHUNK_VOTES", 1 << 14)
    assert_votes_match_sklearn(fit_forest(), make_pixels(4, 5001))


@pytest.mark.parametrize("method", ["RandomForestClassifier", "ExtraTreesClassifier"])
def test_votes_are_correct_at_and_next_to_thresholds(each_kernel, method):
    forest = fit_forest(bands=1, method=method)
    thresholds = np.concatenate(
        [tree.tree_.threshold for tree in forest.estimators_], dtype=np.float32
    )
    adjacent_values = [
        np.nextafter(thresholds, np.float32(direction)) for direction in (-np.inf, np.inf)
    ]
    assert_votes_match_sklearn(forest, np.concatenate([thresholds, *adjacent_values])[None])


def test_votes_are_correct_at_extreme_magnitudes(each_kernel):
    largest = np.finfo(np.float32).max
    wide = np.array([-largest, -1e30, -0.0, 0.0, 1e-45, *np.linspace(1, 2, 50), largest], "f4")
    narrow = np.array([0, 1e-45, 3e-45], np.float32)
    for thresholds in (wide, narrow):
        roots = 3 * np.arange(len(thresholds))
        stumps = build_flat_forest(
            roots,
            np.tile([0, -1, -1], len(roots)),
            thresholds.repeat(3),
            roots.repeat(3) + 2,
            np.tile([0, 0, 1], len(roots)),
        )
        values = np.concatenate([wide, narrow])
        votes = VoteCounter(stumps, 1, 2).count_votes(values[None])
        np.testing.assert_array_equal(votes[0], (values <= thresholds[:, None]).sum(axis=0))


def test_single_leaf_trees_vote_for_their_label(each_kernel):
    mixed = build_flat_forest(
        [0, 1, 4], [-1, 0, -1, -1, -1], [0] * 5, [0, 3, 0, 0, 0], [2, 0, 0, 1, 1]
    )
    pixels = np.array([[-1, 1]], np.float32)
    assert VoteCounter(mixed, 1, 3).count_votes(pixels).tolist() == [[1, 0], [1, 2], [1, 1]]
    leaves_only = build_flat_forest(range(5000), [-1] * 5000, [0] * 5000, [0] * 5000, [1] * 5000)
    assert VoteCounter(leaves_only, 1, 2).count_votes(pixels).tolist() == [[0, 0], [5000, 5000]]


@pytest.mark.parametrize("depth", [2000, 70_000])
def test_votes_are_correct_in_a_very_deep_tree(each_kernel, depth):
    # Split i sends values above depth - i to a leaf on its right, and the rest one level down.
    level = np.arange(depth)
    chain = build_flat_forest(
        [0],
        [0] * depth + [-1] * (depth + 1),
        [*(depth - level), *[0] * (depth + 1)],
        [*(2 * depth - level), *[0] * (depth + 1)],
        np.arange(2 * depth + 1) % 3,
    )
    pixels = np.array([[0, depth - 7.5, depth + 1]], np.float32)
    np.testing.assert_array_equal(
        VoteCounter(chain, 1, 3).count_votes(pixels), count_reference_votes(chain, 3, pixels)
    )


def test_extra_rows_are_ignored_and_missing_rows_raise(each_kernel):
    counter, pixels = build_vote_counter(fit_forest()), make_pixels(6, 100)
    np.testing.assert_array_equal(
        counter.count_votes(pixels), counter.count_votes(pixels[:4].copy())
    )
    with pytest.raises(ValueError, match="4 bands"):
        counter.predict_labels(pixels[:3])


def test_vote_counter_is_thread_safe(each_kernel):
    forest = fit_forest()
    counter, batches = build_vote_counter(forest), [make_pixels(4, 9000 + i) for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for pixels, labels in zip(batches, pool.map(counter.predict_labels, batches), strict=True):
            np.testing.assert_array_equal(labels, forest.predict(pixels.T))


def test_votes_are_counted_without_numba(monkeypatch, force_backend):
    force_backend("numba")
    monkeypatch.setitem(sys.modules, "numba", None)
    # Bypass the cache, which must neither supply a loaded module nor record this failure.
    uncached_import = kernels._import_compiled_module.__wrapped__
    monkeypatch.setattr(kernels, "_import_compiled_module", uncached_import)
    assert_votes_match_sklearn(fit_forest(), make_pixels(4, 100))


def test_a_small_call_does_not_load_numba():
    script = f"""
import sys
sys.path[:] = {sys.path!r}
import numpy as np
from {forest_module.__name__} import FlatForest, VoteCounter
zero = np.zeros(1, np.int32)
trees = FlatForest(zero, zero - 1, zero.astype("f4"), zero, zero)
VoteCounter(trees, 1, 1).predict_labels(np.zeros((1, 1000), "f4"))
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_from_sklearn_rejects_best_first_trees():
    with pytest.raises(ValueError, match="depth first"):
        FlatForest.from_sklearn(fit_forest(max_leaf_nodes=20).estimators_)


VALID = {
    "roots": [0, 5],
    "band": [0, 1, -1, -1, -1, -1],
    "threshold": [0, 0, 0, 0, 0, 0],
    "right": [4, 3, -1, -1, -1, -1],
    "label": [-1, -1, 0, 1, 2, 0],
}


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("roots", [], "from 1 to"),
        ("roots", [0], "complete trees"),
        ("roots", [5, 0], "complete trees"),
        ("roots", [0, 4], "complete trees"),
        ("roots", [0, 5, 6], "complete trees"),
        ("band", [0, 2, -1, -1, -1, -1], "band"),
        ("band", [0, 1, -2, -1, -1, -1], "band"),
        ("band", [0, 1, -1, -1, -1, 0], "complete trees"),
        ("threshold", [0, np.nan, 0, 0, 0, 0], "finite"),
        ("threshold", [0], "length"),
        ("right", [0, 3, -1, -1, -1, -1], "right child"),
        ("right", [3, 3, -1, -1, -1, -1], "right child"),
        ("right", [5, 3, -1, -1, -1, -1], "right child"),
        ("label", [-1, -1, 0, 1, 3, 0], "class"),
        ("label", [-1, -1, -1, 1, 2, 0], "class"),
        ("label", [VALID["label"]], "one-dimensional"),
    ],
)
def test_validation_rejects_a_malformed_forest(name, values, reason):
    build_flat_forest(**VALID).validate_structure(2, 3)
    with pytest.raises(ValueError, match=reason):
        build_flat_forest(**{**VALID, name: values}).validate_structure(2, 3)


def test_validation_rejects_wrong_dtypes_and_empty_arrays():
    with pytest.raises(ValueError, match="int32"):
        replace(
            build_flat_forest(**VALID), right=np.array(VALID["right"], np.int64)
        ).validate_structure(2, 3)
    with pytest.raises(ValueError, match="complete trees"):
        build_flat_forest([0], [], [], [], []).validate_structure(2, 3)


def test_mutated_forest_is_rejected_or_matches_the_reference(each_kernel):
    original = FlatForest.from_sklearn(fit_forest(trees=3, samples=12).estimators_)
    rng, pixels = np.random.default_rng(1), make_pixels(4, 20)
    accepted_count = 0
    for _ in range(600):
        arrays = {name: array.copy() for name, array in vars(original).items() if array is not None}
        for name in rng.choice(list(arrays), rng.integers(1, 4)):
            index = rng.integers(len(arrays[name]))
            arrays[name][index] = rng.choice([*range(-2, 6), index, index + 2, -(2**31), 2**31 - 1])
        mutant = FlatForest(**arrays)
        try:
            counter = VoteCounter(mutant, 4, 5)
        except ValueError:
            continue
        accepted_count += 1
        np.testing.assert_array_equal(
            counter.count_votes(pixels), count_reference_votes(mutant, 5, pixels)
        )
    assert 50 < accepted_count < 550


@pytest.mark.parametrize("trees", [1, 300])
def test_weighted_votes_are_summed_exactly(each_kernel, trees):
    forest, pixels = fit_forest(trees=trees, samples=40), make_pixels(4, 5000)
    unweighted = FlatForest.from_sklearn(forest.estimators_)
    tree_labels, sizes = (
        np.arange(trees) % 3,
        np.diff(unweighted.roots, append=len(unweighted.band)),
    )
    weight = np.random.default_rng(0).choice([0, 1, 777, 40_000, 65_535], len(unweighted.band))
    weighted = replace(
        unweighted, label=tree_labels.repeat(sizes).astype("i4"), weight=weight.astype("u2")
    )
    expected = np.zeros((4, 5000), int)
    for tree, root, label in zip(forest.estimators_, unweighted.roots, tree_labels, strict=True):
        expected[label] += weight[root + tree.apply(pixels.T)]
    assert np.array_equal(VoteCounter(weighted, 4, 4).count_votes(pixels), expected)
