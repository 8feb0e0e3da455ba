"""A segmenter learnt from the user's own masks, and its file."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import safetensors.numpy
from pydantic import Field, ValidationError

from lesionlab.core.errors import InputError, newer_format
from lesionlab.core.options import Options
from lesionlab.io.write import atomic
from lesionlab.models.nets.training import load_weights, weights_of
from lesionlab.segmentation.plausible import require_lesion_at
from lesionlab.segmentation.regions import fill_holes, grow
from lesionlab.segmentation.result import RIVAL_SHARE, Found, no_lesion
from lesionlab.segmentation.unet import STRIDE, UNet, probabilities
from lesionlab.segmentation.view import shrink_picture

FORMAT = 1
_KEY = "lesionlab-segmenter"
_INPUT_PIXELS = 160 * 128


class NetFacts(Options):
    """The net's input size; whether it learnt from colour; and whether its lesions lay on skin."""

    format: int = FORMAT
    width: int = Field(ge=STRIDE, le=1024, multiple_of=STRIDE)
    height: int = Field(ge=STRIDE, le=1024, multiple_of=STRIDE)
    colour: bool
    on_skin: bool


def input_size(aspect: float) -> tuple[int, int]:
    """The (width, height) for pictures whose longer side is `aspect` times their shorter."""
    height = np.sqrt(_INPUT_PIXELS / aspect)
    return STRIDE * round(height * aspect / STRIDE), STRIDE * max(round(height / STRIDE), 1)


def lying_down(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A picture at the net's size. An upright one is laid on its side."""
    if pixels.shape[0] > pixels.shape[1]:
        return np.ascontiguousarray(shrink_picture(pixels, size[::-1]).swapaxes(0, 1))
    return shrink_picture(pixels, size)


@dataclass(frozen=True, eq=False)
class TrainedSegmenter:
    net: UNet
    facts: NetFacts

    def segment(self, rgb: np.ndarray) -> Found:
        small = lying_down(rgb, (self.facts.width, self.facts.height))
        if np.ptp(small, axis=(0, 1)).max() < 2:
            raise no_lesion("the picture is all one colour")
        if self.facts.colour == np.array_equal(small[..., 0], small[..., 1]):
            kinds = ("grey", "colour") if self.facts.colour else ("colour", "grey")
            raise no_lesion(f"this is a {kinds[0]} picture, and the segmenter learnt from {kinds[1]} ones")
        votes = probabilities(self.net, small)
        mean = votes.mean(axis=0)
        piece, has_rival = _main_piece(mean > 0.5)
        kept = np.where(piece, np.maximum(mean, 0.51), np.minimum(mean, 0.49) * grow(piece, 2))
        upright = kept.T if rgb.shape[0] > rgb.shape[1] else kept
        region = cv2.resize(np.rint(255 * upright).astype(np.uint8), rgb.shape[1::-1]) > 127
        if not region.any():
            raise no_lesion("the trained segmenter sees none")
        if self.facts.on_skin:
            require_lesion_at(rgb, region)
        agreement = votes.min(axis=0).sum() / votes.max(axis=0).sum()
        stages = {"Original": rgb, "Probability": upright, "Mask": region}
        return Found(region, float(agreement), stages, has_rival)

    def save(self, path: Path) -> None:
        content = safetensors.numpy.save(weights_of(self.net), {_KEY: self.facts.model_dump_json()})
        with atomic(path) as temporary:
            temporary.write_bytes(content)

    @classmethod
    def load(cls, path: Path) -> Self:
        damaged = InputError(
            "This is not a segmenter's file, or it is damaged.",
            "Give a file that `lesionlab train-segmenter` wrote.",
            path,
        )
        try:
            with safetensors.safe_open(path, "numpy") as file:
                stated = json.loads((file.metadata() or {})[_KEY])
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            is_newer = stated["format"] > FORMAT
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
            raise damaged from None
        if is_newer:
            raise newer_format(path)
        net = UNet()
        shapes = {name: array.shape for name, array in weights_of(net).items()}
        if shapes != {name: array.shape for name, array in weights.items() if np.isfinite(array).all()}:
            raise damaged
        load_weights(net, weights)
        try:
            return cls(net, NetFacts.model_validate(stated))
        except ValidationError:
            raise damaged from None


def _main_piece(region: np.ndarray) -> tuple[np.ndarray, bool]:
    count, pieces, boxes, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    if count == 1:
        raise no_lesion("the trained segmenter sees none")
    areas = boxes[1:, cv2.CC_STAT_AREA]
    return fill_holes(pieces == 1 + areas.argmax()), sum(areas > RIVAL_SHARE * areas.max()) > 1
