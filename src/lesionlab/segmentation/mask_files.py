"""Masks as PNG files that say who made them.

A made mask carries its segmenter's name and a digest of its pixels. An edit breaks the digest, or drops the
note altogether, so a person's work is always told from ours, wherever the file has been copied.
"""

from __future__ import annotations

import hashlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

_SEGMENTER, _PIXELS = "lesionlab-1-segmenter", "lesionlab-1-pixels"


def encode_mask(region: np.ndarray, segmenter: str) -> bytes:
    """A PNG of white on black."""
    picture = Image.fromarray(region * np.uint8(255))
    note = PngImagePlugin.PngInfo()
    note.add_text(_SEGMENTER, segmenter)
    note.add_text(_PIXELS, _digest(picture))
    content = BytesIO()
    picture.save(content, "PNG", pnginfo=note, compress_level=3)
    return content.getvalue()


def made_by(path: Path) -> str | None:
    """The segmenter whose untouched work this file is, if any."""
    # These are Pillow's errors for a file that is absent, damaged or no PNG.
    with suppress(OSError, SyntaxError), PngImagePlugin.PngImageFile(path) as picture:
        if _PIXELS in picture.info and picture.info[_PIXELS] == _digest(picture):
            return picture.info.get(_SEGMENTER)
    return None


def _digest(picture: Image.Image) -> str:
    return hashlib.sha256(f"{picture.mode}{picture.size}".encode() + picture.tobytes()).hexdigest()
