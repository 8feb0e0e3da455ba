"""PNG, JPEG, TIFF and BMP, turned as a viewer shows them."""

from __future__ import annotations

import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import Image as Pillow
from PIL import ImageOps, ImageSequence

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.files import damaged, reading
from lesionlab.io.limits import MAX_PIXELS, check_limit, check_volume
from lesionlab.io.voxels import Stored, drop_equal_channels, unplaced_grid

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_BITS_PER_SAMPLE, _SAMPLE_FORMAT = 258, 339
_CROP_FIX = "If the file is damaged, export it again. Otherwise crop or shrink the picture."


def read_picture(path: Path, *, as_mask: bool = False) -> Stored:
    """A picture's pixels. The pages of a TIFF are the slices of a volume."""
    with reading(path, SyntaxError, ValueError, TypeError, struct.error), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of odd EXIF data, and of sizes within our limit.
        with _open(path) as picture:
            check_limit(picture.width * picture.height, MAX_PIXELS, "pixels", _CROP_FIX, path)
            pages = _read_pages(picture, path, as_mask)
            is_lossy = picture.format in ("JPEG", "MPO")
    pixels = pages[0][None] if len(pages) == 1 else np.stack(pages)
    if pixels.ndim == 4:
        pixels = drop_equal_channels(pixels, is_lossy=is_lossy)
    findings: tuple[Finding, ...] = ()
    if pixels.ndim == 4 and pixels.dtype == np.uint16:
        pixels = np.rint(pixels / 257).astype(np.uint8)
        findings = (
            Finding("note", "deep-colour", "Its 16-bit colours are measured on a scale of 0 to 255."),
        )
    return Stored(pixels[None], unplaced_grid(pixels.shape[:3]), {"lossy": is_lossy}, findings)


def _open(path: Path) -> Pillow.Image:
    try:
        return Pillow.open(path, formats=_FORMATS)
    except Pillow.DecompressionBombError:
        raise InputError(
            f"It holds over {MAX_PIXELS:,} pixels, the limit.", _CROP_FIX, path, "too-large"
        ) from None
    except Pillow.UnidentifiedImageError:
        fix = "Export it again, as an 8-bit or 16-bit PNG or TIFF."
        raise InputError(
            "The picture is damaged, or of an unusual kind.", fix, path, "damaged-file"
        ) from None


def _read_pages(picture: Pillow.Image, path: Path, as_mask: bool) -> list[np.ndarray]:
    if picture.format == "TIFF":
        check_volume((getattr(picture, "n_frames", 1), picture.height, picture.width), 4, path)
    if _pillow_would_lose_values(picture):
        pages = _read_with_opencv(path)
    elif picture.format == "TIFF":
        size = picture.size
        pages = [_pixels(page, as_mask) for page in ImageSequence.Iterator(picture) if page.size == size]
    else:
        pages = [_pixels(picture, as_mask)]
    # Pages of another size are thumbnails.
    return [page for page in pages if page.shape == pages[0].shape]


def _pillow_would_lose_values(picture: Pillow.Image) -> bool:
    """Pillow cuts 16-bit channels to 8 bits, and mistakes the sign of some TIFF types."""
    if picture.format == "PNG":
        return picture.mode in ("RGB", "RGBA", "LA") and ";16" in str(picture.tile[0].args)  # type: ignore[attr-defined]
    tags = getattr(picture, "tag_v2", {})
    bits, sample_format = tags.get(_BITS_PER_SAMPLE, (8,)), tags.get(_SAMPLE_FORMAT, (1,))
    return (len(bits) > 1 and bits[0] > 8) or (bits[0], sample_format[0]) in ((8, 2), (32, 1))


def _read_with_opencv(path: Path) -> list[np.ndarray]:
    import cv2

    with reading(path, cv2.error):
        is_read, pages = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if not is_read:
        raise damaged(path)
    return [page[..., 2::-1] if page.ndim == 3 else page for page in pages]


def _pixels(page: Pillow.Image, as_mask: bool) -> np.ndarray:
    page.load()
    ImageOps.exif_transpose(page, in_place=True)
    if as_mask and page.has_transparency_data and not page.mode.startswith(("I", "F")):
        return _painted(np.array(page.convert("RGBA")))
    if page.mode in ("1", "LA") or (page.mode == "P" and _has_grey_palette(page)):
        page = page.convert("L")
    elif page.mode not in ("L", "RGB", "F") and not page.mode.startswith("I"):
        page = page.convert("RGB")
    return np.array(page)


def _has_grey_palette(page: Pillow.Image) -> bool:
    palette = page.getpalette() or []
    return palette[0::3] == palette[1::3] == palette[2::3]


def _painted(pixels: np.ndarray) -> np.ndarray:
    """What was painted on a clear layer. With one colour of paint, even black, the opacity is the mask."""
    colours, opacity = pixels[..., :3], pixels[..., 3]
    if opacity.min() == opacity.max():
        return colours
    paint = colours[opacity > opacity.max() // 2]
    if (paint == paint[0]).all():
        return opacity
    return colours * (opacity > opacity.max() // 2)[..., None]
