"""Features from a frozen, pretrained image network."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from lesionlab.core.errors import InputError, require, require_torch
from lesionlab.core.images import Image, Mask, Measurement
from lesionlab.core.options import Options
from lesionlab.curves.raster import resize
from lesionlab.imaging.view import best_slice, to_rgb, upright

# A scan is cut down to a square of this many times the lesion's longer side.
_CONTEXT = 2.0
_SMALLEST_CROP = 32


class EmbeddingSettings(Options):
    """`model` is a name on the Hugging Face hub, or a folder that holds such a model as safetensors."""

    model: str = "facebook/dinov2-small"
    size: Annotated[int, Field(ge=32, le=1024)] = 224


@dataclass(frozen=True, eq=False)
class _Network:
    module: Any
    mean: np.ndarray
    spread: np.ndarray


def measure_embedding(image: Image, mask: Mask, settings: EmbeddingSettings) -> Measurement:
    """`embedding_0000`...: a transformer's class token and the mean of its patches, or a CNN's mean maps.

    The network sees a photograph whole, and of a scan the surroundings of the lesion's largest slice.
    """
    network = _load(settings.model)
    torch = require_torch()
    from lesionlab.models.nets.training import seeded

    picture = resize(network_view(image, mask), (settings.size, settings.size))
    pixels = ((picture / 255 - network.mean) / network.spread).astype(np.float32).transpose(2, 0, 1)
    # On one thread, the sums are taken in the same order for any number of workers.
    with seeded(0), torch.inference_mode():
        hidden = network.module(pixel_values=torch.from_numpy(pixels)[None]).last_hidden_state[0].numpy()
    values = hidden.mean(axis=(1, 2)) if hidden.ndim == 3 else np.r_[hidden[0], hidden[1:].mean(axis=0)]
    return Measurement(
        tuple(f"embedding_{number:04d}" for number in range(len(values))), values.astype(float)
    )


def network_view(image: Image, mask: Mask) -> np.ndarray:
    where = best_slice(image.grid, mask)
    plane, steps = upright(image.data, image.grid, *where)
    picture = to_rgb(plane)
    if image.is_colour:
        return np.ascontiguousarray(picture)
    inside = np.argwhere(upright(mask.data, image.grid, *where)[0])
    low, high = inside.min(axis=0), inside.max(axis=0) + 1
    side = max(_CONTEXT * ((high - low) * steps).max(), _SMALLEST_CROP * min(steps))
    size = np.minimum(np.round(side / np.array(steps)).astype(int), plane.shape)
    top, left = np.clip((low + high - size) // 2, 0, plane.shape - size)
    return np.ascontiguousarray(picture[top : top + size[0], left : left + size[1]])


def fetch_model(settings: EmbeddingSettings) -> None:
    """Download and check the network once, before any worker starts. Only the model's name is sent."""
    _load(settings.model)


@cache
def _load(name: str) -> _Network:
    require_torch()
    transformers = require("transformers", extra="deep")
    transformers.logging.disable_progress_bar()
    try:
        module = transformers.AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, dtype="float32"
        )
        preparation, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
        mean, spread = np.array(preparation["image_mean"]), np.array(preparation["image_std"])
    except (OSError, ValueError, KeyError) as error:
        raise _unusable(name) from error
    if module.main_input_name != "pixel_values":
        raise _unusable(name)
    return _Network(module.eval(), mean, spread)


def _unusable(name: str) -> InputError:
    return InputError(
        "This folder holds no image network that can be read."
        if Path(name).is_dir()
        else "The pretrained image network could not be downloaded, and no folder has its name.",
        "Put its config.json, preprocessor_config.json and model.safetensors in a folder, and name that "
        "folder with --embedding-model.",
        name,
        "missing-model",
    )
