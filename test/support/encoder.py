"""Encoders for tests: a tiny one with random weights, and the real default."""

import json

import numpy as np
import pytest

TINY_CONFIG = {
    "model_type": "dinov2",
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "mlp_ratio": 1,
    "patch_size": 4,
    "image_size": 16,
}


def save_tiny_encoder(directory, seed=0):
    """Write a one-layer DINOv2 without importing torch, and return its path as ENCODER takes it."""
    save_file = pytest.importorskip("safetensors.numpy").save_file
    generator, width = np.random.default_rng(seed), TINY_CONFIG["hidden_size"]
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, 17, width),
        "embeddings.patch_embeddings.projection.weight": (width, 3, 4, 4),
        "embeddings.patch_embeddings.projection.bias": (width,),
    }
    layer = "encoder.layer.0."
    attention = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    for name in (*attention, "attention.output.dense", "mlp.fc1", "mlp.fc2"):
        shapes |= {f"{layer}{name}.weight": (width, width), f"{layer}{name}.bias": (width,)}
    weights = {name: generator.normal(0, 0.2, shape) for name, shape in shapes.items()}
    for name in (f"{layer}norm1", f"{layer}norm2", "layernorm"):
        weights |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    weights |= {f"{layer}layer_scale{number}.lambda1": np.ones(width) for number in (1, 2)}
    directory.mkdir(parents=True, exist_ok=True)
    arrays = {name: array.astype(np.float32) for name, array in weights.items()}
    save_file(arrays, directory / "model.safetensors", {"format": "pt"})
    (directory / "config.json").write_text(json.dumps(TINY_CONFIG))
    return str(directory)


def require_default_encoder():
    """Return the default encoder's files, downloaded if necessary; skip the test if that fails."""
    from thematica.core.errors import ThematicaError
    from thematica.core.features.pretrained.files import download_encoder
    from thematica.core.feedback import Feedback

    try:
        return download_encoder(None, Feedback())
    except ThematicaError as error:
        pytest.skip(str(error))
