"""Find one image under two names, also when it was resized, recompressed or saved in another format."""

from __future__ import annotations

import base64
import hashlib
from collections import defaultdict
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
_ROWS_AT_ONCE = 512


def signature(image: Image) -> str:
    """Text that stands for an image's fine detail. It holds too little to show the image.

    Each cell of a small copy counts alike, whatever its contrast, so two lesions do not match by their
    outlines alone. An image with no texture has nothing else, so only its exact values can identify it.
    """
    import cv2

    small = cv2.resize(_flattened(image), (_SIDE + 2, _SIDE + 2), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.blur(small, (3, 3)))[1:-1, 1:-1].ravel()
    faintest = _FAINTEST * float(np.ptp(small))
    strengths = np.abs(detail[np.abs(detail) > faintest])
    if len(strengths) < _LEAST_TEXTURE * len(detail):
        return "#" + hashlib.sha256(np.ascontiguousarray(image.data).data).hexdigest()
    levels = np.clip(detail / np.median(strengths), -1, 1) * 127
    return ("P" if 1 in image.grid.shape else "S") + base64.b64encode(
        levels.astype(np.int8).tobytes()
    ).decode("ascii")


def _flattened(image: Image) -> np.ndarray:
    """A picture's green channel, or a volume's middle axial slices, whatever the order of its axes."""
    data = image.data[..., 1] if image.is_colour else image.data
    axis = data.shape.index(1) if 1 in data.shape else image.grid.axial_axis
    length = data.shape[axis]
    middle = np.take(data, sorted({(length - 1) // 2, length // 2}), axis=axis).astype(np.float32)
    summed = np.nan_to_num(middle, posinf=0, neginf=0).sum(axis=axis, keepdims=True)
    return np.ascontiguousarray(upright(summed, image.grid, axis, 0)[0])


def alike_pairs(signatures: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The positions of signatures that stand for one image. An empty one matches none."""
    exact = defaultdict(list)
    for index, text in enumerate(signatures):
        exact[text].append(index)
    yield from ((same[0], other) for text, same in exact.items() if text for other in same[1:])
    textured = [same[0] for text, same in exact.items() if text and not text.startswith("#")]
    if not textured:
        return
    vectors = np.array(
        [np.frombuffer(base64.b64decode(signatures[i][1:]), np.int8) for i in textured], np.float32
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    needed = np.array([_SAME_PICTURE if signatures[i][0] == "P" else _SAME_SCAN for i in textured])
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        likeness = vectors[start : start + _ROWS_AT_ONCE] @ vectors[start:].T
        for row, column in np.argwhere(np.triu(likeness >= needed[start:], 1)):
            yield textured[start + row], textured[start + column]
