"""Masks as PNG files that say who made them.

A made mask carries its segmenter's name and a digest of its pixels. An edit breaks the digest, or drops the
note altogether, so a person's work is always told from ours, wherever the file has been copied.
"""

from __future__ import annotations

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from lesionlab.io.write import atomic

_SEGMENTER, _PIXELS = "lesionlab-1-segmenter", "lesionlab-1-pixels"


def save_mask(region: np.ndarray, path: Path, segmenter: str) -> None:
    """Write white on black. An identical file is left alone, so that work cached on it stays good."""
    picture = Image.fromarray(region * np.uint8(255))
    note = {_SEGMENTER: segmenter, _PIXELS: _digest(picture)}
    if _intact_note(path) == note:
        return
    text = PngImagePlugin.PngInfo()
    for key, value in note.items():
        text.add_text(key, value)
    with atomic(path) as temporary:
        picture.save(temporary, "PNG", pnginfo=text, compress_level=3)


def made_by(path: Path) -> str | None:
    """The segmenter whose untouched work this file is, if any."""
    return _intact_note(path).get(_SEGMENTER)


def _intact_note(path: Path) -> dict[str, str]:
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            if _PIXELS in picture.info and picture.info[_PIXELS] == _digest(picture):
                return {key: picture.info.get(key, "") for key in (_SEGMENTER, _PIXELS)}
    except (OSError, SyntaxError):  # Pillow's words for a file that is absent, damaged or no PNG
        pass
    return {}


def _digest(picture: Image.Image) -> str:
    return hashlib.sha256(f"{picture.mode}{picture.size}".encode() + picture.tobytes()).hexdigest()
