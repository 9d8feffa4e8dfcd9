"""Loading an encoder through transformers, and running it on one image."""

from __future__ import annotations

import threading
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from transformers import CONFIG_MAPPING, MODEL_MAPPING, PretrainedConfig
from transformers.utils import logging

from ...errors import ThematicaError, format_list
from .files import (
    CONFIG_FILE,
    PREPROCESSOR_FILE,
    WEIGHTS_FILE,
    EncoderFiles,
    read_config,
    read_json_object,
)

# ImageNet's statistics, for an encoder without a preprocessor configuration.
_DEFAULT_NORMALIZATION = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
# transformers changes global state of torch while it builds a model.
_LOAD_LOCK = threading.Lock()


@dataclass(frozen=True)
class Encoder:
    """A vision transformer on one device. Any thread may call `encode_image`.

    Attributes:
        mean: (3, 1, 1) channel means of the images that it was trained on.
        std: (3, 1, 1) standard deviations of the same.
    """

    model: Any
    mean: torch.Tensor
    std: torch.Tensor

    @property
    def token_width(self) -> int:
        """The number of values in a token."""
        return int(self.model.config.hidden_size)

    def encode_image(self, image: np.ndarray, token_size: int) -> np.ndarray:
        """Return the last layer's (rows, columns, token_width) patch tokens.

        `image` is (3, rows × token_size, columns × token_size) float32, from 0 to 1. Images are
        never batched, since int8 activations are scaled by the range of the whole batch.
        """
        row_count, column_count = (size // token_size for size in image.shape[1:])
        config = self.model.config
        options = {"interpolate_pos_encoding": True} if config.model_type == "vit" else {}
        with torch.inference_mode():
            pixels = torch.nn.functional.interpolate(
                torch.from_numpy(image)[None].to(self.mean.device),
                (row_count * config.patch_size, column_count * config.patch_size),
                mode="bilinear",
                antialias=True,
            )
            output = self.model((pixels - self.mean) / self.std, **options)
            # The class token and any register tokens come first.
            tokens = output.last_hidden_state[0, -row_count * column_count :].cpu().numpy()
        if not np.isfinite(tokens).all():
            raise ThematicaError("The encoder's output is not finite; its weights are damaged.")
        return np.asarray(tokens.reshape(row_count, column_count, -1))


def load_encoder(files: EncoderFiles, device: str, precision: str) -> Encoder:
    """Return the encoder on "cpu" or "cuda". A `precision` of "auto" is int8 where that is fast."""
    # FBGEMM needs an x86 processor with AVX2, and torch has deprecated this quantization API.
    is_quantized = (
        (precision, device) == ("auto", "cpu")
        and "fbgemm" in torch.backends.quantized.supported_engines
        and hasattr(getattr(torch.ao, "quantization", None), "quantize_dynamic")
    )
    with _LOAD_LOCK:
        return _build_encoder(files, device, is_quantized)


@lru_cache(maxsize=1)
def _build_encoder(files: EncoderFiles, device: str, is_quantized: bool) -> Encoder:
    try:
        model = _load_model(files.directory).to(device)
        mean, std = (statistic.to(device) for statistic in _read_normalization(files.directory))
        if is_quantized:
            _quantize_model(model)
        encoder = Encoder(model, mean, std)
        encoder.encode_image(np.zeros((3, 1, 2), np.float32), 1)
    except (ThematicaError, MemoryError):
        raise
    except Exception as error:  # safetensors, transformers and torch each have their own errors.
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise ThematicaError(
            f"The encoder in '{files.directory}' cannot be loaded: {cause}."
        ) from None
    return encoder


def _load_model(directory: Path) -> Any:
    """Build the model from values alone, so that transformers resolves no name or path."""
    entries = read_config(directory / CONFIG_FILE)
    config_class: Any = CONFIG_MAPPING[entries["model_type"]]
    # Other entries can name remote code, attention kernels to download, or further files.
    architecture_keys = vars(config_class()).keys() - vars(PretrainedConfig()).keys()
    config = config_class(
        **{key: entries[key] for key in architecture_keys & entries.keys() if key[0] != "_"}
    )
    model_class: Any = MODEL_MAPPING[config_class]
    logging.disable_progress_bar()
    model, loading_info = model_class.from_pretrained(
        None,
        config=config,
        state_dict=load_file(directory / WEIGHTS_FILE),
        attn_implementation="sdpa",
        local_files_only=True,
        output_loading_info=True,
        **({"add_pooling_layer": False} if config.model_type == "vit" else {}),
    )
    if missing_keys := sorted(loading_info["missing_keys"]):
        raise ValueError(f"{WEIGHTS_FILE} lacks {format_list(missing_keys, 2)}")
    return model.float().eval()


def _read_normalization(directory: Path) -> list[torch.Tensor]:
    path = directory / PREPROCESSOR_FILE
    entries = _DEFAULT_NORMALIZATION | (read_json_object(path) if path.is_file() else {})
    return [torch.tensor(entries[key]).float().reshape(3, 1, 1) for key in _DEFAULT_NORMALIZATION]


def _quantize_model(model: Any) -> None:
    """Replace each linear layer with one that has int8 weights, scaled by output channel."""
    quantization = torch.ao.quantization
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The deprecation is not the user's to act on.
        quantization.quantize_dynamic(
            model, {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}, inplace=True
        )
