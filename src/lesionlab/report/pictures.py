"""A mask drawn on its image."""

from __future__ import annotations

from io import BytesIO

import cv2
import numpy as np

from lesionlab.core.images import Image, Mask
from lesionlab.curves.raster import resize
from lesionlab.imaging.view import best_slice, to_rgb, upright

OUTLINE_COLOUR = (255, 214, 0)


def overlay(image: Image | None, mask: Mask | None, side: int = 260) -> bytes:
    """A JPEG, `side` pixels on its longer side, of the slice on which the mask is largest."""
    shown = image or mask
    assert shown is not None
    axis, index = best_slice(shown.grid, mask)
    plane, steps = upright(shown.data, shown.grid, axis, index)
    extent = np.multiply(plane.shape[:2], steps)
    height, width = np.maximum(np.round(extent * side / extent.max()), 1).astype(int).tolist()
    picture = resize(np.ascontiguousarray(to_rgb(plane)), (height, width))
    if mask is not None:
        region = resize(
            upright(mask.data, shown.grid, axis, index)[0].astype(np.float32, order="C"), (height, width)
        )
        # A region smaller than a pixel of the picture must still show.
        inside = (region >= 0.5 * region.max()) & (region > 0)
        borders, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(picture, borders, -1, OUTLINE_COLOUR, 1, cv2.LINE_AA)
    return _jpeg(picture)


def _jpeg(picture: np.ndarray) -> bytes:
    """Thousands of pictures wait in memory for their page, so they wait compressed."""
    from PIL.Image import fromarray

    packed = BytesIO()
    fromarray(picture).convert("RGB").save(packed, "JPEG", quality=85, subsampling=0)
    return packed.getvalue()
