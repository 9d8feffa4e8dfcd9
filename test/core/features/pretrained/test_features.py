"""Encoder features against plain transformers, scikit-learn's PCA and torch's interpolation."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.decomposition import PCA

from thematica.core.features.pretrained import reader as reader_module
from thematica.core.features.pretrained import sampling, tokens
from thematica.core.features.pretrained.features import EncoderFeatures
from thematica.core.features.pretrained.lattice import TokenLattice
from thematica.core.raster.grid import Window

from ....support.encoder import TINY_CONFIG, require_default_encoder, save_tiny_encoder
from ....support.engine import open_band_stack
from ....support.files import write_raster


def make_image(height, width):
    noise = np.random.default_rng(0).normal(0, 1, (3, height, width))
    return (gaussian_filter(noise, (0, 3, 3)) * 5000 + 5000).astype(np.uint16)


def open_image(directory, values, name="image", **options):
    return open_band_stack(write_raster(directory / f"{name}.tif", values, **options))


def compute_expected_features(directory, values, token_size, component_count, **call_options):
    """Encode an image of one window plainly, and return its upsampled principal components."""
    import torch
    from transformers import AutoModel

    low, high = np.percentile(values, [1, 99], axis=(1, 2), keepdims=True)
    image = ((values - low) / (high - low)).clip(0, 1).T
    image = torch.tensor(((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).T[None]).float()
    model = AutoModel.from_pretrained(directory, local_files_only=True)
    shape = [size // token_size for size in values.shape[1:]]
    interpolate = torch.nn.functional.interpolate
    image = interpolate(image, [size * model.config.patch_size for size in shape], mode="bilinear")
    first_patch = 1 + getattr(model.config, "num_register_tokens", 0)
    patches = model(image, **call_options).last_hidden_state[0, first_patch:].detach().numpy()
    components = PCA(component_count, svd_solver="full").fit_transform(patches)
    components = torch.tensor(components.T.reshape(1, -1, *shape) / components[:, 0].std())
    return interpolate(components, values.shape[1:], mode="bilinear")[0].numpy()


def read_all_features(stack, **options):
    features = EncoderFeatures.fit(stack, **options)
    return features.bind(stack).read_features(stack.grid.window)


@pytest.fixture
def encoded_images(monkeypatch, encoder):
    """The contents of each image that the encoder is run on."""
    from thematica.core.features.pretrained.network import Encoder

    images, encode_image = [], Encoder.encode_image

    def record_image(self, image, token_size):
        images.extend([image.tobytes()] * (token_size > 1))  # Loading runs a trial of size 1.
        return encode_image(self, image, token_size)

    monkeypatch.setattr(Encoder, "encode_image", record_image)
    return images


@pytest.mark.parametrize("model_type", ["dinov2", "dinov2_with_registers", "dinov3_vit", "vit"])
def test_features_match_plain_transformers(tmp_path, model_type):
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=8,
        intermediate_size=16, image_size=16, initializer_range=0.2,
    )  # fmt: skip
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "encoder")
    values, directory = make_image(40, 60), str(tmp_path / "encoder")
    actual = read_all_features(
        open_image(tmp_path, values), encoder=directory, token_sizes=[4], feature_count=5,
        precision="float32",
    )  # fmt: skip
    call_options = {"interpolate_pos_encoding": True} if model_type == "vit" else {}
    expected = compute_expected_features(directory, values, 4, 5, **call_options)
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_default_encoder_matches_plain_transformers_in_both_precisions(tmp_path):
    directory, values = require_default_encoder().directory, make_image(70, 84)
    stack = open_image(tmp_path, values)
    options = {"token_sizes": [7], "feature_count": 8}
    expected = compute_expected_features(directory, values, 7, 8)
    actual = read_all_features(stack, precision="float32", **options)
    np.testing.assert_allclose(actual, expected, atol=0.01)
    # Components of similar variance may rotate, so their spans are compared.
    quantized = read_all_features(stack, **options).reshape(8, -1).T
    leading = expected[:3].reshape(3, -1).T
    assert np.linalg.lstsq(quantized, leading, rcond=None)[1].sum() < 0.1 * (leading**2).sum()


def test_features_are_independent_of_blocks_threads_and_eviction(tmp_path, encoder, monkeypatch):
    stack = open_image(tmp_path, make_image(150, 205))
    options = {"encoder": encoder, "token_sizes": [3, 8], "feature_count": 7}
    area = stack.grid.window.pad(10)
    expected = EncoderFeatures.fit(stack, **options).bind(stack).read_features(area)
    assert expected.shape == (7, 170, 225) and np.isfinite(expected).all()

    for module in (tokens, reader_module):
        monkeypatch.setattr(module, "CACHE_BYTES", 30_000)
    features = EncoderFeatures.fit(stack, thread_count=3, **options)
    reader = pickle.loads(pickle.dumps(features.bind(stack, thread_count=2)))
    windows = [window.intersect(area) for window in area.get_covering_tiles(61, 47)]
    with ThreadPoolExecutor(3) as executor:
        for window, actual in zip(
            windows, executor.map(reader.read_features, windows), strict=True
        ):
            assert np.array_equal(actual, expected[(slice(None), *window.to_slices(area))])
    cols, rows = np.random.default_rng(0).integers(0, [[205], [150]], (2, 40))
    assert np.array_equal(reader.read_samples(cols, rows), expected[:, rows + 10, cols + 10].T)
    assert sum(entry.nbytes for entry in features.cache._entries.values()) <= 30_000


def test_each_window_is_encoded_once_and_only_when_needed(
    tmp_path, encoder, encoded_images, monkeypatch
):
    monkeypatch.setattr(sampling, "_MAX_SAMPLE_WINDOWS", 2)
    values = make_image(136, 180)
    values[:, :48, :48] = 0
    stack = open_image(tmp_path, values, nodata=0)
    features = EncoderFeatures.fit(stack, encoder=encoder, token_sizes=[2], thread_count=4)
    assert len(encoded_images) == 2
    features.bind(stack).read_samples(np.array([170]), np.array([130]))
    assert len(encoded_images) <= 3
    reader = features.bind(open_band_stack(tmp_path / "image.tif"), thread_count=4)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(reader.read_features, stack.grid.list_tiles(30, 30)))
    # 3 x 4 windows, of which the first is nodata.
    assert len(encoded_images) == len(set(encoded_images)) == 11


def test_values_of_nodata_pixels_have_no_effect(tmp_path, encoder):
    values, results = make_image(70, 130).astype(np.float32), []
    for index, nodata in enumerate([-9999, np.nan]):
        values[:, :, :70] = values[1, 20:23] = nodata
        stack = open_image(tmp_path, values, f"image{index}", nodata=nodata)
        results.append(read_all_features(stack, encoder=encoder, token_sizes=[2]))
    assert np.array_equal(*results) and results[0][:, :, 70:].std() > 0.1


@pytest.mark.parametrize("token_count", [1, 2, 3, 24, 25, 46, 47, 129, 1000])
def test_windows_cover_the_grid_and_overlap(token_count):
    lattice = TokenLattice(Window(0, 0, 7 * token_count - 3, 1), 7)
    windows = lattice.list_windows(lattice.extent)
    starts, width = np.array([window.col for window in windows]), windows[0].width
    assert starts[0] == 0 and starts[-1] + width == token_count and width <= 24
    assert (np.diff(starts) <= width - 2).all()


def test_remote_code_and_kernel_entries_of_the_config_are_ignored(tmp_path, encoder):
    directory, stack = tmp_path / "encoder", open_image(tmp_path, make_image(20, 20))
    save_tiny_encoder(directory)
    (directory / "custom.py").write_text("raise SystemExit('remote code ran')")
    entries = {
        "auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"},
        "_attn_implementation_internal": "unknown",
        "transformers_weights": "custom.py",
    }
    (directory / "config.json").write_text(json.dumps(TINY_CONFIG | entries))
    assert np.array_equal(
        read_all_features(stack, encoder=str(directory)), read_all_features(stack, encoder=encoder)
    )
