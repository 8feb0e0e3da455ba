"""A segmenter's steps, side by side in one picture."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_SIDE, _TITLE, _GAP, _COLUMNS = 400, 28, 8, 4


def draw_stages(stages: Mapping[str, np.ndarray]) -> Image.Image:
    """Colour pictures are shown as they are, and the others are stretched from black to white."""
    height, width = next(iter(stages.values())).shape[:2]
    scale = _SIDE / max(height, width)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    across, down = max(size[0], 260) + _GAP, size[1] + _TITLE + _GAP
    columns = min(len(stages), _COLUMNS)
    sheet = Image.new("RGB", (columns * across + _GAP, -(-len(stages) // columns) * down), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for number, (title, stage) in enumerate(stages.items()):
        left, top = _GAP + number % columns * across, number // columns * down
        if stage.ndim == 2:
            stage = cv2.normalize(stage.astype(np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        sheet.paste(Image.fromarray(stage).resize(size), (left, top + _TITLE))
        pen.text((left, top + 6), f"{number + 1}. {title}", "black", font)
    return sheet
