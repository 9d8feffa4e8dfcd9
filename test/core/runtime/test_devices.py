"""The GPU code paths, on a fake CUDA device and, if available, on a GPU."""

import numpy as np
import pytest
import torch

from thematica.core.errors import ThematicaError
from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.parameters import parse_parameters
from thematica.core.patches import PatchSource
from thematica.core.runtime import devices

from ...support.gpu import FakeCudaMode

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
GPU_METHODS = [
    ("svm", {"C": 1000, "GAMMA": 0.05}),
    ("svm", {"KERNEL": "linear", "C": 1}),
    ("svm", {"KERNEL": "polynomial", "C": 1, "GAMMA": 0.2}),
    ("pnn", {}),
    ("pnn", {"UNIT_LENGTH": True}),
    ("rbfnetwork", {}),
    ("mlp", {"EPOCHS": 20, "ACTIVATION": "sigmoid"}),
    ("mlp", {"EPOCHS": 20}),
    ("cnn", {"EPOCHS": 20}),
]


@pytest.fixture(params=["fake", pytest.param("real", marks=needs_gpu)])
def device(request, monkeypatch):
    if request.param == "real":
        yield "cuda"
        return
    generator = torch.Generator
    monkeypatch.setattr(torch, "Generator", lambda device=None: generator())
    with FakeCudaMode():
        yield "cuda"


def make_samples(sample_count, seed):
    y = np.arange(sample_count) % 4
    return np.random.default_rng(seed).normal(size=(sample_count, 5)) + 2 * np.eye(5)[y], y


def test_mixing_host_and_device_arrays_raises(device):
    device_tensor = torch.ones(3).to(device) * 2
    for host_operation in (np.asarray, torch.ones(3).add, torch.ones(3, 3).matmul):
        with pytest.raises((TypeError, RuntimeError)):
            host_operation(device_tensor)
    assert device_tensor.cpu().numpy().tolist() == [2, 2, 2]


@pytest.mark.parametrize(("method", "settings"), GPU_METHODS, ids=str)
def test_device_labels_and_probabilities_match_numpy(method, settings, device):
    classifier = parse_parameters(CLASSIFIERS[method], settings).fit_features(*make_samples(400, 0))
    values = make_samples(20_000, 1)[0].T
    assert classifier.estimate_flops() > 0
    for weights in (None, np.array([1, 0.2, 0.5, 0.1])):
        expected, actual = (
            estimator.classify_pixels(values, weights, True)
            for estimator in (classifier, classifier.to_device(device))
        )
        # An SVM's votes are corrected for float32 rounding, but labels from probabilities are not.
        assert (actual.labels == expected.labels).mean() >= (0.9999 if weights is None else 0.9995)
        np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=5e-3)
        assert (actual.reliability is None) == (method != "pnn")


def test_the_spatial_network_trains_and_maps_on_a_device(device):
    truth = np.broadcast_to(np.arange(140) // 35, (140, 140))
    image = (np.eye(4)[:, truth] + np.random.default_rng(0).normal(size=(4, 140, 140))).astype("f4")
    nodata_mask, coordinates = (
        np.zeros((140, 140), bool),
        np.random.default_rng(0).integers(45, 95, (150, 2)),
    )

    def read_patches(corners, size, function):
        return (
            function(image[:, i : i + size, j : j + size], nodata_mask[:size, :size])
            for i, j in corners
        )

    fit_context = FitContext(patch_source=PatchSource(coordinates, read_patches), device=device)
    X, y = image[:, coordinates[:, 0], coordinates[:, 1]].T, truth[tuple(coordinates.T)] - 1
    classifier = CLASSIFIERS["cnn"](epoch_count=40, filter_count=8, depth=2).fit_features(
        X, y, fit_context
    )
    output_mask = np.ones((140 - 2 * classifier.halo,) * 2, bool)
    expected, actual = (
        estimator.compute_image_scores(
            lambda rows, cols: (image[:, rows, cols], nodata_mask[rows, cols]), output_mask
        )
        for estimator in (classifier, classifier.to_device(device))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert (actual.argmax(axis=0)[:, 30:94] == (np.arange(38, 102) >= 70)).mean() > 0.9


@needs_gpu
def test_the_mlp_trains_on_a_gpu_and_batches_shrink_to_its_free_memory():
    (X, y), (test_samples, truth) = make_samples(400, 0), make_samples(2_000_000, 1)
    classifier = (
        CLASSIFIERS["mlp"]("512", epoch_count=20)
        .fit_features(X, y, FitContext(device="cuda"))
        .to_device("cuda")
    )
    expected = classifier.predict_indices(test_samples)
    assert (expected == truth).mean() > 0.78
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((80 << 20) / torch.cuda.mem_get_info()[1])
    try:
        memory_limited = CLASSIFIERS["mlp"].to_device(classifier, "cuda")
        assert (memory_limited.predict_indices(test_samples) == expected).mean() > 0.9999
        assert memory_limited._device_batch_size < classifier._device_batch_size
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_retry_halves_the_batch_size_until_it_fits():
    def run_batch(batch_size):
        if batch_size > 300:
            raise RuntimeError("CUDA out of memory.")
        return -batch_size

    assert devices.retry_on_out_of_memory(run_batch, 2000, 32) == (-250, 250)
    with pytest.raises(ThematicaError, match="too little free memory"):
        devices.retry_on_out_of_memory(run_batch, 2000, 400)


def test_auto_selects_the_gpu_only_for_large_jobs(monkeypatch):
    monkeypatch.setattr(devices, "_get_cuda_unavailable_reason", lambda: "")
    cases = [
        ("auto", 1e10, 2),
        ("auto", 1e13, 2),
        ("auto", 1e13, 64),
        ("cpu", 1e15, 1),
        ("cuda", 1, 2),
    ]
    assert [devices.uses_cuda(*case) for case in cases] == [False, True, False, False, True]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA GPU")
def test_without_a_gpu_cuda_raises_and_auto_selects_the_cpu():
    with pytest.raises(ThematicaError, match="DEVICE is cuda, but"):
        devices.DeviceOptions("cuda")
    assert not devices.uses_cuda("auto", 1e15, 1)
