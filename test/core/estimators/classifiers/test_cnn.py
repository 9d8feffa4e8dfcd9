import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from thematica.core.errors import ThematicaError
from thematica.core.estimators.classifiers.cnn import ConvolutionalNetwork
from thematica.core.estimators.networks import cnn_compiled, cnn_forward
from thematica.core.estimators.networks.training_patches import Tiling, fill_nodata
from thematica.core.feedback import Feedback
from thematica.core.model.block_predictor import ModelPredictor
from thematica.core.pipeline.arguments import MapPaths
from thematica.core.pipeline.prediction import write_maps
from thematica.core.raster.stack import BandStack

from ....support.engine import (
    make_gaussian_blobs,
    open_band_stack,
    run_training_job,
    train_scene_model,
)
from ....support.files import (
    make_box_wkt,
    make_point_wkt,
    read_map,
    read_raster,
    write_raster,
    write_vector,
)


def predict_patchwise(classifier, image):
    """Return each window's probabilities from torch's layers, with true strides and pooling."""
    layout = classifier.layout
    stem, *layers = cnn_forward.unpack_layers(layout, torch.from_numpy(classifier.parameters_))
    window_size = 2 * layout.radius + 1
    windows = sliding_window_view(image, (window_size, window_size), (0, 1))
    values = torch.tensor(windows.reshape(-1, *windows.shape[2:]))
    values = nn.functional.conv2d(values, stem[0][..., None, None], stem[1]).relu()
    for _ in range(layout.depth):
        filters, mixing, *layers = layers
        filtered = nn.functional.conv2d(values, *filters, layout.stride, groups=layout.filter_count)
        interior = slice(layout.kernel_size // 2, -(layout.kernel_size // 2), layout.stride)
        filtered = nn.functional.conv2d(filtered, mixing[0][..., None, None], mixing[1])
        values = filtered.relu() + values[:, :, interior, interior]
    assert values.shape[2:] == (layout.pool_size, layout.pool_size)
    values = values.amax((2, 3)) if layout.uses_max_pooling else values.mean((2, 3))
    for index, layer in enumerate(layers):
        values = nn.functional.linear(values.relu() if index else values, *layer)
    return values.softmax(dim=1).numpy().T.reshape(-1, *windows.shape[:2])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"STRIDE": 2, "DEPTH": 2, "POOLING": "max", "POOL_SIZE": 3, "HIDDEN_LAYERS": "9,7"},
        {"FILTER_SIZE": 5, "DEPTH": 1, "POOLING": "none", "HIDDEN_LAYERS": "none"},
    ],
    ids=str,
)
@pytest.mark.parametrize("backend", ["numba", "numpy"])
def test_dense_mapping_equals_patch_by_patch_in_any_blocks(scene, force_backend, settings, backend):
    force_backend(backend)
    scene.values[:, 20:30, 12:19] = 0
    write_raster(scene.raster, scene.values, nodata=0)
    predictor = train_scene_model(scene, "cnn", EPOCHS=20, FILTERS=8, **settings).predictor
    halo, nodata_mask = predictor.halo, scene.values[0] == 0
    values = np.pad(scene.values, [(0, 0), (halo, halo), (halo, halo)])
    features = predictor.scaler.transform_image(
        values, np.pad(nodata_mask, halo, constant_values=True)
    )
    expected = predict_patchwise(
        predictor.classifier, predictor.classifier.project_image(*features)
    )
    paths = MapPaths(probabilities=scene.get_path("p.tif"))
    for thread_count, shape in ((1, None), (3, (17, 11))):
        stack = open_band_stack(scene.raster)
        write_maps(
            ModelPredictor(predictor),
            stack,
            paths,
            thread_count=thread_count,
            feedback=Feedback(),
            block_shape=shape,
        )
        mapped = read_raster(scene.get_path("p.tif"))
        assert np.array_equal(mapped.mask[0], nodata_mask)
        np.testing.assert_allclose(mapped[:, ~nodata_mask], expected[:, ~nodata_mask], atol=2e-5)


def test_spatial_network_learns_texture(scene):
    rows, cols = np.indices((48, 60))
    pattern = np.choose(cols // 20, [(rows + cols) % 2, (rows // 4 + cols // 4) % 2, rows % 2])
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 48, 60))
    write_raster(scene.raster, (pattern + noise).astype(np.float32))
    accuracies = {}
    for architecture in ("spectral", "spatial"):
        outputs = {"OUTPUT": scene.output}
        run_training_job(
            "cnn",
            [scene.raster],
            scene.training,
            "class",
            outputs,
            ARCHITECTURE=architecture,
            EPOCHS=200,
        )
        accuracies[architecture] = (read_map(scene.output) == cols // 20 + 1)[
            :, cols[0] % 20 < 14
        ].mean()
    assert accuracies["spectral"] < 0.45 and accuracies["spatial"] > 0.85


def test_smooth_band_does_not_dominate_the_components(scene):
    rows, cols = np.indices((48, 60))
    dem = write_raster(scene.get_path("dem.tif"), 800 + 300 * np.sin(rows / 30) + cols / 1000)
    outputs = {"OUTPUT": scene.output}
    run_training_job(
        "cnn", [scene.raster, dem], scene.training, "class", outputs, EPOCHS=60, FILTERS=16
    )
    assert (read_map(scene.output) == cols // 20 + 1).mean() > 0.85


def test_spectral_network_detects_a_narrow_peak_at_any_position():
    def draw_samples(seed):
        rng = np.random.default_rng(seed)
        y, centers = np.arange(600) % 2, rng.uniform(10, 90, (600, 1))
        bump = np.exp(-((np.arange(100) - centers) ** 2) / 4) * (6 * y[:, None] - 3)
        return rng.normal(size=(600, 100)) * 0.5 + bump, y

    classifier, (unseen, truth) = (
        ConvolutionalNetwork(pooling="max", epoch_count=30),
        draw_samples(1),
    )
    assert (
        classifier.fit_features(*draw_samples(0)).predict_indices(unseen) == truth
    ).mean() > 0.97


def test_training_reads_only_near_labels_and_has_the_inputs_of_prediction(scene, monkeypatch):
    from osgeo import gdal

    from thematica.core.estimators.networks import cnn_training

    options = ["SPARSE_OK=YES", "TILED=YES", "BIGTIFF=YES"]
    dataset = gdal.GetDriverByName("GTiff").Create(
        scene.raster, 60_000, 60_000, 4, gdal.GDT_UInt16, options
    )
    dataset.SetGeoTransform((500_000, 10, 0, 5_000_000, 0, -10))
    for corner in ((0, 0), (59_940, 59_952)):
        dataset.WriteArray(scene.values, *corner)
    dataset = None
    features = [
        (make_point_wkt(0, 0), {"class": 1}),
        (make_point_wkt(59_999, 59_990), {"class": 2}),
    ]
    write_vector(scene.training, features)
    read_sizes, training_inputs, real_read, real_train = (
        [],
        [],
        BandStack.read_window,
        cnn_training.train_cnn,
    )
    monkeypatch.setattr(
        BandStack, "read_window", lambda *a: read_sizes.append(a[1].size) or real_read(*a)
    )
    monkeypatch.setattr(
        cnn_training,
        "train_cnn",
        lambda *a, **k: training_inputs.append(a[1]) or real_train(*a, **k),
    )
    predictor = train_scene_model(scene, "cnn", EPOCHS=1, POOL_SIZE=5).predictor
    # Nearly all of these are the fixed sample of an image that is mostly fill.
    assert sum(read_sizes) < 700_000
    values = np.pad(scene.values[:, :13, :13], [(0, 0), (12, 0), (12, 0)])
    corner = predictor.classifier.project_image(
        *predictor.scaler.transform_image(values, values[0] == 0)
    )
    np.testing.assert_allclose(training_inputs[0][0], corner, atol=1e-5)


def test_cross_validation_skips_pixels_whose_window_holds_a_training_pixel(scene):
    columns = [(2, 1), (13, 1), (42, 2), (53, 2)]
    boxes = [(make_box_wkt(col, 4, 7, 5), {"class": label}) for col, label in columns]
    write_vector(scene.training, boxes)
    feedback, settings = Feedback(), {"FOLDS": 2, "EPOCHS": 5, "FILTERS": 4, "POOL_SIZE": 5}
    outputs = {"OUTPUT_MATRIX": ""}
    result = run_training_job(
        "cnn", [scene.raster], scene.training, "class", outputs, feedback, **settings
    )
    # Boxes are 4 pixels apart, so a radius of 6 reaches 2 of a neighbour's 7 columns.
    assert sum(sum(row[2:]) for row in result.tables["OUTPUT_MATRIX"].rows) == 4 * 5 * 5
    assert any("scores 100 of 140 pixels" in text for _, text in feedback.messages)
    write_vector(scene.training, [(make_point_wkt(col, 5), {"class": col % 2}) for col in range(8)])
    result = run_training_job("cnn", [scene.raster], scene.training, "class", outputs, **settings)
    assert "has a training pixel in its window" in result.values["ACCURACY_SOURCE"]


def test_fill_nodata_uses_the_mean_of_valid_neighbors():
    image, nodata_mask = np.arange(12, dtype=np.float32).reshape(3, 4, 1), np.zeros((3, 4), bool)
    nodata_mask[:, 1:] = True
    fill_nodata(image, nodata_mask, 2)
    assert image[..., 0].tolist() == [[0, 2, 3, 0], [4, 4, 4, 0], [8, 6, 5, 0]]


def test_tiling_uses_small_tiles_for_points_and_large_ones_for_polygons():
    points = np.random.default_rng(0).integers(0, 10_000, (300, 2))
    field = np.argwhere(np.ones((90, 90))) + 17
    for coordinates, core in ((points, 1), (field, 48)):
        tiling = Tiling.from_coordinates(coordinates, 6)
        offsets = np.column_stack(np.divmod(tiling.cell_indices, tiling.core_size))
        assert tiling.core_size == core and np.array_equal(
            tiling.corners[tiling.tile_indices] + offsets, coordinates
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"filter_size": 4}, "FILTER_SIZE must be odd"),
        ({"stride": 3, "depth": 6}, "the limit is 65"),
        ({"architecture": "spatial"}, "need each pixel's neighbours"),
    ],
)
def test_invalid_architectures_raise(settings, message):
    with pytest.raises(ThematicaError, match=message):
        ConvolutionalNetwork(**settings).fit_features(*make_gaussian_blobs())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"stride": 2, "depth": 2, "pool_size": 3, "filter_count": 70},
        {"filter_size": 5, "depth": 1, "pooling": "none", "filter_count": 3},
        {"filter_size": 1, "depth": 2, "filter_count": 64},
    ],
    ids=str,
)
@pytest.mark.parametrize(("core", "inputs"), [(1, 1), (6, 5)])
def test_compiled_gradients_match_torch(settings, core, inputs):
    pytest.importorskip("numba")
    layout = ConvolutionalNetwork(**settings).build_layout(True, inputs)
    rng, window_size = np.random.default_rng(0), core + 2 * layout.radius
    labeled_indices = torch.tensor(np.sort(rng.choice(3 * core**2, 2 * core, replace=False)))
    parameters, images, output_gradients = (
        torch.tensor(rng.normal(0, 0.2, shape), dtype=torch.float32)
        for shape in (
            layout.parameter_count,
            (3, window_size, window_size, inputs),
            (len(labeled_indices), layout.filter_count),
        )
    )
    layers = cnn_forward.unpack_layers(layout, parameters.requires_grad_())
    expected, actual = (
        (
            features.detach(),
            *torch.autograd.grad(features, parameters, output_gradients, retain_graph=True),
        )
        for features in (
            cnn_forward.compute_spatial_features(layout, layers, images).flatten(0, 2)[
                labeled_indices
            ],
            cnn_compiled.compute_labeled_features(layout, parameters, images, labeled_indices),
        )
    )
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        np.testing.assert_allclose(
            actual_tensor, expected_tensor, atol=1e-5 * float(expected_tensor.abs().max())
        )
