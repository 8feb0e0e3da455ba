"""Find one image under two names, also when it was resized, recompressed or saved in another format."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from lesionlab.core.images import Image
from lesionlab.imaging.view import upright

_SIDE = 40
# Detail fainter than this share of the image's range does not survive 8 bits and JPEG.
_FAINTEST = 0.4 / 255
_LEAST_TEXTURE = 0.25
# Other patients' pictures reach about 0.55, and copies at a third of the size about 0.8. Scans that were
# registered to one atlas share much more, and are not saved as JPEG, so they must agree more closely.
_SAME_PICTURE, _SAME_SCAN = 0.8, 0.95
_ROWS_AT_ONCE = 1024
# A cell has 15 levels, so that two fit in a byte.
_REACH = 7


def signature(image: Image) -> bytes:
    """What stands for an image's fine detail. It holds too little to show the image.

    Each cell of a small copy counts alike, whatever its contrast, so two lesions do not match by their
    outlines alone. An image with no texture has nothing else, so only its exact values can identify it.
    """
    import cv2

    small = cv2.resize(_flattened(image), (_SIDE + 2, _SIDE + 2), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.blur(small, (3, 3)))[1:-1, 1:-1].ravel()
    faintest = _FAINTEST * float(np.ptp(small))
    strengths = np.abs(detail[np.abs(detail) > faintest])
    if len(strengths) < _LEAST_TEXTURE * len(detail):
        return b"#" + hashlib.sha256(np.ascontiguousarray(image.data).data).digest()
    levels = np.rint(_REACH * (1 + np.clip(detail / np.median(strengths), -1, 1))).astype(np.uint8)
    return (b"P" if 1 in image.grid.shape else b"S") + (levels[::2] << 4 | levels[1::2]).tobytes()


def _flattened(image: Image) -> np.ndarray:
    """A picture's green channel, or a volume's middle axial slices, whatever the order of its axes."""
    data = image.data[..., 1] if image.is_colour else image.data
    axis = data.shape.index(1) if 1 in data.shape else image.grid.axial_axis
    length = data.shape[axis]
    middle = np.take(data, sorted({(length - 1) // 2, length // 2}), axis=axis).astype(np.float32)
    summed = np.nan_to_num(middle, posinf=0, neginf=0).sum(axis=axis, keepdims=True)
    return np.ascontiguousarray(upright(summed, image.grid, axis, 0)[0])


def alike_pairs(signatures: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """The positions of signatures that stand for one image. An empty one matches none."""
    firsts: dict[bytes, int] = {}
    for index, each in enumerate(signatures):
        if each and firsts.setdefault(each, index) != index:
            yield firsts[each], index
    textured = [index for each, index in firsts.items() if not each.startswith(b"#")]
    # All pairs are compared, a tile at a time, so that memory does not grow with the cohort.
    blocks = [textured[start : start + _ROWS_AT_ONCE] for start in range(0, len(textured), _ROWS_AT_ONCE)]
    for number, later in enumerate(blocks):
        columns = _directions([signatures[index] for index in later])
        is_picture = [signatures[index].startswith(b"P") for index in later]
        needed = np.where(is_picture, _SAME_PICTURE, _SAME_SCAN).astype(np.float32)
        for earlier in blocks[: number + 1]:
            is_alike = _directions([signatures[index] for index in earlier]) @ columns.T >= needed
            pairs = ((earlier[row], later[column]) for row, column in np.argwhere(is_alike))
            yield from (pair for pair in pairs if pair[0] < pair[1])


def _directions(signatures: Sequence[bytes]) -> np.ndarray:
    """Rows of unit length, whose products say how alike two images are."""
    packed = np.frombuffer(b"".join(signatures), np.uint8).reshape(len(signatures), -1)[:, 1:]
    vectors = np.subtract(np.hstack([packed >> 4, packed & 15]), _REACH, dtype=np.float32)
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return vectors
