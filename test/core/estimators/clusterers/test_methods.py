"""Each clustering method against a library, a formula or a known mixture."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from thematica.core.errors import ThematicaError
from thematica.core.estimators.clusterers import FuzzyArt, FuzzyCMeans, Isodata, KMeans, KohonenMap
from thematica.core.feedback import Feedback
from thematica.core.raster.blocks import BlockLoop
from thematica.core.samples.grid_sampling import sample_unlabeled_pixels

from ....support.engine import make_gaussian_blobs, open_band_stack, predict_probabilities
from ....support.files import write_raster


def make_mixture(count, bands, seed=0):
    """Gaussians of unequal sizes and shapes, whose means are at least 7 apart."""
    rng, means = np.random.default_rng(seed), np.zeros((count, bands))
    while pdist(means).min() < 7:
        means = rng.uniform(0, 14 * count ** (1 / bands), (count, bands))
    y = rng.choice(count, 2500, p=rng.dirichlet([8] * count))
    return means[y] + rng.normal(size=(len(y), bands)) * rng.uniform(0.6, 1.2, means.shape)[y], y


@pytest.mark.parametrize("start", [2, 20])
@pytest.mark.parametrize(("count", "bands"), [(3, 1), (4, 2), (7, 2), (5, 4), (9, 6), (4, 30)])
def test_isodata_finds_the_true_number_from_too_few_and_too_many(count, bands, start):
    X, y = make_mixture(count, bands)
    labels = Isodata(cluster_count=start).fit_features(X)
    assert labels.max() + 1 == count and adjusted_rand_score(y, labels) > 0.99


@pytest.mark.parametrize("start", [2, 20])
def test_isodata_obeys_the_classic_thresholds(start):
    X, y = make_mixture(5, 3)
    labels = Isodata(cluster_count=start, split_std=1.5, merge_distance=4).fit_features(X)
    assert labels.max() == 4 and adjusted_rand_score(y, labels) > 0.99
    assert Isodata(cluster_count=start, split_std=0.1, max_clusters=8).fit_features(X).max() == 7
    assert Isodata(cluster_count=start, split_std=99, min_clusters=3).fit_features(X).max() == 2


def test_isodata_discards_a_cluster_that_is_too_small():
    X = np.vstack([make_mixture(3, 2)[0], np.full((10, 2), -15)])
    assert np.bincount(Isodata().fit_features(X)).min() == 10
    assert np.bincount(Isodata(min_fraction=0.01).fit_features(X)).min() >= 26


@pytest.mark.parametrize(("separation", "count"), [(2, 5), (6, 8), (12, 20)])
def test_kmeans_matches_the_inertia_of_scikit_learn(separation, count):
    X = make_gaussian_blobs([300] * 20, 5, separation)[0].astype(float)
    clusterer = KMeans(cluster_count=count)
    labels, distances = clusterer.fit_features(X), cdist(X, clusterer.centers_, "sqeuclidean")
    reference = cluster.KMeans(count, n_init=10, random_state=0).fit(X)
    assert distances.min(axis=1).sum() < 1.01 * reference.inertia_
    assert (labels == distances.argmin(axis=1)).mean() > 0.999
    assert (np.diff(clusterer.centers_.sum(axis=1)) > -0.01).all()


def test_kmeans_gives_an_isolated_pixel_a_cluster():
    X = np.zeros((50_000, 2))
    X[123], X[456] = 1, 5
    assert np.bincount(KMeans(init_count=1).fit_features(X)).tolist() == [49_998, 1, 1]


@pytest.mark.parametrize("m", [1.3, 2, 3])
def test_fuzzy_c_means_satisfies_both_of_bezdeks_equations(m):
    X, clusterer = make_mixture(4, 3)[0], FuzzyCMeans(cluster_count=4, fuzziness=m)
    clusterer.fit_features(X)
    distances = cdist(X, clusterer.centers_)
    memberships = 1 / ((distances[:, :, None] / distances[:, None]) ** (2 / (m - 1))).sum(axis=2)
    assert np.abs(predict_probabilities(clusterer, X) - memberships).max() < 1e-3
    means = (memberships**m).T @ X / (memberships**m).sum(axis=0)[:, None]
    assert np.abs(means - clusterer.centers_).max() < 0.01


@pytest.mark.parametrize(("units", "shape"), [(36, (6, 6)), (24, (4, 6))])
def test_kohonen_map_preserves_topology_in_its_units_and_colors(units, shape):
    u, v = np.random.default_rng(0).uniform(-1, 1, (2, 4000))
    X, som = np.column_stack([1.3 * u, v, 0.5 * u**2]), KohonenMap(cluster_count=units)
    som.fit_features(X)
    coordinates = np.column_stack(np.unravel_index(som.unit_indices_, shape))
    first, second = coordinates[cdist(X, som.centers_).argsort(axis=1)[:, :2].T]
    assert (np.abs(first - second).max(axis=1) > 1).mean() < 0.01
    assert np.corrcoef(pdist(coordinates), pdist(som.centers_))[0, 1] > 0.9
    assert (
        np.corrcoef(pdist([map_class.rgb for map_class in som.build_legend()]), pdist(coordinates))[
            0, 1
        ]
        > 0.9
    )


def test_u_matrix_contains_the_distances_between_adjacent_units():
    som = KohonenMap(cluster_count=6)
    som.fit_features(make_mixture(2, 3)[0])
    units, matrix = som.units_, som.compute_u_matrix()
    right, down = (np.linalg.norm(units[0, 0] - other) for other in (units[0, 1], units[1, 0]))
    assert matrix.shape == (3, 5)
    assert matrix[[0, 1, 0], [1, 0, 0]] == pytest.approx([right, down, (right + down) / 2])


def test_art_has_more_and_smaller_boxes_as_vigilance_grows():
    X, counts = make_mixture(5, 3)[0], []
    for vigilance in (0.5, 0.7, 0.85, 0.93):
        art = FuzzyArt(vigilance=vigilance)
        counts.append(art.fit_features(X).max() + 1)
        assert art.weights_.sum(axis=1).min() >= 3 * vigilance - 1e-4
    assert counts == sorted(set(counts))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (FuzzyArt(vigilance=0), "only one cluster; raise VIGILANCE"),
        (FuzzyArt(vigilance=1), "limit of 500 clusters"),
        (KohonenMap(cluster_count=10, row_count=3), "does not divide"),
        (Isodata(min_clusters=9, max_clusters=4), "over MAX_CLUSTERS"),
    ],
)
def test_infeasible_parameters_raise(method, message):
    with pytest.raises(ThematicaError, match=message):
        method.fit_features(make_mixture(3, 3)[0])


@pytest.mark.parametrize("valid", [400, 30])
def test_sample_is_uniform_over_valid_pixels_for_any_block_shape(tmp_path, valid):
    coordinates = np.indices((400, 300)).astype(np.int16)
    coordinates[0, valid:] = -1
    stack = open_band_stack(write_raster(tmp_path / "places.tif", coordinates, nodata=-1))
    first, second = (
        sample_unlabeled_pixels(BlockLoop(stack, threads, shape=shape), None, 1000, 0, Feedback())
        for threads, shape in ((1, None), (2, (70, 53)))
    )
    assert np.array_equal(first, second) and 500 <= len(np.unique(first, axis=0)) <= 1000
    cells = np.histogram2d(*first.T, 3, [(0, valid), (0, 300)])[0]
    assert cells.sum() == len(first) and cells.min() > 0.8 * cells.mean()
